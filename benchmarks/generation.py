"""`run.generate` beside transformers' `generate`, on the same weights and for as many tokens."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path
from unittest.mock import patch

import torch
import transformers

import minigpt
from benchmarks.corpora import write_text
from benchmarks.measure import TRAIN, duration, heading, row, time_calls
from minigpt.decoding.window import Window
from minigpt.runs.export import export


def compare(name: str, run: minigpt.Run, theirs: object, length: int, setting: dict[str, float], rounds: int) -> None:
    """Ours writes `length` characters, which takes some number of steps. transformers then takes as many."""
    ids, sampler, cells = torch.tensor([run.tokenizer.encode("a")]), minigpt.Sampler(**setting), []
    for batch in (1, 12):
        write = partial(run.generate, "a", length, batch, sampler)
        with patch.object(Window, "feed", autospec=True, side_effect=Window.feed) as feed:
            write()
        steps, prompts = feed.call_count + 1, ids.expand(batch, -1)
        options = {"do_sample": True, "top_k": 0, "max_new_tokens": steps, "eos_token_id": None, **setting}
        ours, peer = time_calls(
            write, partial(theirs.generate, prompts, attention_mask=torch.ones_like(prompts), **options), rounds=rounds
        )
        cells += [steps, duration(ours / steps), f"**{peer / ours:.1f}×**"]
    row(name, *cells)


def trained(folder: Path, preset: str, vocabulary: str) -> None:
    flags = ["--text", write_text(folder / "text.txt", 1_000_000), "--preset", preset, "--data.vocabulary", vocabulary]
    subprocess.run(
        [*TRAIN, *flags, "--trainer.max_steps", "20", "--run_dir", folder / "run"],
        check=True,
        stdout=subprocess.DEVNULL,
    )
    run = minigpt.load(folder / "run")
    export(run, folder / "export")
    theirs = transformers.AutoModelForCausalLM.from_pretrained(folder / "export")
    # Past the context, MiniGPT rebuilds its cache. transformers goes on to positions that were never trained.
    for length in (run.model.context - 1, 500):
        compare(f"`{preset}`, {len(run.tokenizer):,} tokens", run, theirs, length, {"temperature": 0.8}, rounds=7)


def ending_apart(run: minigpt.Run) -> None:
    """Counts the rows that the model computes, against the tokens of samples that end at different times."""
    with patch.object(Window, "feed", autospec=True, side_effect=Window.feed) as feed:
        samples = run.write("The old house", 400, 16, stop=".")
    computed = len(samples) + sum(len(call.args[1]) for call in feed.call_args_list)
    lengths = [len(sample.ids) for sample in samples]
    heading("16 samples that end at different times", "Shortest", "Longest", "Tokens computed, per token needed")
    row(min(lengths), max(lengths), f"**{computed / sum(lengths):.2f}**")


def main() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    columns = [what for size in (1, 12) for what in (f"Steps, batch {size}", "A step", "Faster by")]
    heading("run.generate against transformers", "Model", *columns)
    for preset, vocabulary in (("quick", "auto"), ("default", "auto"), ("default", "characters")):
        with tempfile.TemporaryDirectory() as folder:
            trained(Path(folder), preset, vocabulary)
    for name in ("distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"):
        theirs = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        run = minigpt.load(f"hf:{name}")
        run.ends = ()  # both write to the full length
        compare(f"{name.partition('/')[2]}, `top_p=0.9`", run, theirs, 50, {"top_p": 0.9}, rounds=3)
    ending_apart(minigpt.load("hf:distilbert/distilgpt2"))


if __name__ == "__main__":
    main()
