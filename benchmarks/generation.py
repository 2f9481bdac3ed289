"""`run.generate` beside transformers' `generate`, on the same weights."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import torch
import transformers

import minigpt
from benchmarks.corpora import write_text
from benchmarks.measure import TRAIN, duration, heading, row, time_calls
from minigpt.runs.export import export


def compare(folder: Path, preset: str) -> None:
    flags = ["--text", write_text(folder / "text.txt", 100_000), "--preset", preset, "--trainer.max_steps", "20"]
    subprocess.run([*TRAIN, *flags, "--run_dir", folder / "run"], check=True, stdout=subprocess.DEVNULL)
    run = minigpt.load(folder / "run")
    export(run, folder / "export")
    theirs = transformers.AutoModelForCausalLM.from_pretrained(folder / "export")
    ids, sampler = torch.tensor([run.tokenizer.encode("a")]), minigpt.Sampler(temperature=0.8)
    # Past the context, MiniGPT rebuilds its cache. transformers goes on to positions that were never trained.
    for length in (run.model.context - 1, 500):
        cells = []
        for batch in (1, 16):
            ours, peer = time_calls(
                partial(run.generate, "a", length, batch, sampler),
                partial(theirs.generate, ids.expand(batch, -1), max_new_tokens=length, temperature=0.8),
                rounds=5,
            )
            cells += [duration(ours / length), f"**{peer / ours:.1f}×**"]
        row(f"`{preset}`", length, *cells)


def main() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    heading(
        "run.generate against transformers", "Preset", "Length", "A step, batch 1", "Faster by", "Batch 16", "Faster by"
    )
    for preset in ("quick", "default", "long"):
        with tempfile.TemporaryDirectory() as folder:
            compare(Path(folder), preset)


if __name__ == "__main__":
    main()
