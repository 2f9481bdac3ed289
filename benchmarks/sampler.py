"""`Sampler.sample` beside transformers' logits processors with `multinomial`, on distilgpt2's logits."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import transformers
from torch import Tensor

from benchmarks.measure import duration, heading, row, time_calls
from minigpt import Sampler
from minigpt.decoding.drawing import draw
from minigpt.decoding.state import SamplerState

WARPERS = {
    "repetition_penalty": transformers.RepetitionPenaltyLogitsProcessor,
    "no_repeat_ngram_size": transformers.NoRepeatNGramLogitsProcessor,
    "temperature": transformers.TemperatureLogitsWarper,
    "top_h": transformers.TopHLogitsWarper,
    "top_k": transformers.TopKLogitsWarper,
    "top_p": transformers.TopPLogitsWarper,
    "min_p": transformers.MinPLogitsWarper,
    "typical_p": transformers.TypicalLogitsWarper,
    "epsilon_cutoff": transformers.EpsilonLogitsWarper,
    "eta_cutoff": transformers.EtaLogitsWarper,
}
USUAL = Sampler(temperature=0.8, top_k=50, top_p=0.9)
SETTINGS = [
    Sampler(top_p=0.9),
    Sampler(top_p=0.5),
    Sampler(top_p=0.1),
    USUAL,
    Sampler(temperature=0.8),
    Sampler(min_p=0.1),
    Sampler(),
    Sampler(top_k=1),
    Sampler(top_k=50),
    Sampler(top_k=5000),
    Sampler(typical_p=0.9),
    Sampler(epsilon_cutoff=3e-4),
    Sampler(eta_cutoff=3e-4),
    Sampler(top_p=0.9, min_p=0.05),
]


WITH_HISTORY = [
    Sampler(repetition_penalty=1.2, temperature=0.8, top_k=50, top_p=0.9),
    Sampler(no_repeat_ngram_size=3, top_p=0.9),
    Sampler(top_h=0.4),
    Sampler(top_p=0.9, eta_cutoff=3e-4),
]
NOT_IN_TRANSFORMERS = [
    Sampler(dry_multiplier=0.8),
    Sampler(xtc_probability=0.5),
    Sampler(top_n_sigma=1),
    Sampler(mirostat_tau=5),
]


def real_input() -> tuple[Tensor, Tensor]:
    """The logits at 64 positions of the project's licence, and 64 histories of 10,000 tokens from its docs."""
    transformers.logging.disable_progress_bar()
    name, root = "distilbert/distilgpt2", Path(__file__).parent.parent
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, model_max_length=10**6)
    ids = tokenizer(" ".join((root / "LICENSE").read_text(encoding="utf-8").split()), return_tensors="pt").input_ids
    docs = tokenizer("".join(page.read_text(encoding="utf-8") for page in sorted(root.glob("docs/*.md")))).input_ids
    with torch.no_grad():
        logits = transformers.AutoModelForCausalLM.from_pretrained(name)(ids[:, :72]).logits[0, 8:].clone()
    return logits, torch.tensor(docs).unfold(0, 10_000, 37)[:64].contiguous()


def in_batches(logits: Tensor, history: Tensor) -> list[list[tuple[Tensor, Tensor]]]:
    """Batch 1 is the mean over 8 different rows."""
    return [list(zip(logits[::8].split(1), history[::8].split(1), strict=True)), [(logits, history)]]


def over(batches: list[tuple[Tensor, Tensor]], call: Callable[[Tensor, Tensor], object]) -> None:
    for rows, history in batches:
        call(rows, history)


def softmax(rows: Tensor, history: Tensor) -> Tensor:
    return rows.softmax(-1)


def compare(name: str, sampler: Sampler, logits: Tensor, history: Tensor) -> None:
    processors = transformers.LogitsProcessorList(WARPERS[name](getattr(sampler, name)) for name in sampler.stages)
    calls = (
        lambda rows, ids: sampler.sample(rows, history=ids),
        lambda rows, ids: torch.multinomial(processors(ids, rows).softmax(-1), 1),
        softmax,
    )
    cells = []
    for batches in in_batches(logits, history):
        ours, peer, limit = time_calls(*(partial(over, batches, call) for call in calls), rounds=5)
        cells += [duration(ours / len(batches)), f"**{peer / ours:.1f}×**", f"{ours / limit:.1f}"]
    row(name, f"`{sampler.label}`", *cells)


def alone(sampler: Sampler, logits: Tensor, history: Tensor) -> None:
    """One step of a generation, which is the only place where Mirostat exists."""

    def step(rows: Tensor, ids: Tensor) -> None:
        draw(sampler.probs(rows, SamplerState(sampler, ids)))

    loop, cells = history[:, :7].repeat(1, 1430)[:, :10_000], []
    for size in (0, 1):
        inputs = [in_batches(logits, ids)[size] for ids in (history[:, -1000:], history, loop[:, -1000:], loop)]
        limit, *times = time_calls(
            partial(over, inputs[0], softmax), *(partial(over, x, step) for x in inputs), rounds=5
        )
        cells += [f"{times[0] / limit:.0f}", f"{times[1] / times[0]:.1f}×", f"{times[3] / times[2]:.1f}×"]
    row(f"`{sampler.label}`", *cells)


def main() -> None:
    columns = [what for size in (1, 64) for what in (f"Batch {size}", "Faster by", "Softmaxes")]
    heading("Sampler.sample against transformers", "Logits", "Setting", *columns)
    logits, history = real_input()
    recent = history[:, -1000:].contiguous()
    for sampler in SETTINGS + WITH_HISTORY:
        compare("real", sampler, logits, recent)
    for sampler in SETTINGS[:7]:
        compare("65 tokens", sampler, logits[:, 200:265].contiguous(), recent)
    noise = torch.randn(logits.shape, generator=torch.Generator().manual_seed(0))
    for name, flat in (("nearly flat", noise / 100), ("flat", noise * 0)):
        for sampler in (Sampler(top_p=0.9), Sampler(top_p=0.01), USUAL):
            compare(name, sampler, flat, recent)
    columns = [
        what for size in (1, 64) for what in (f"Softmaxes, batch {size}", "10× the history", "The same, in a loop")
    ]
    heading("Stages that transformers lacks", "Setting", *columns)
    for sampler in NOT_IN_TRANSFORMERS:
        alone(sampler, logits, history)


if __name__ == "__main__":
    main()
