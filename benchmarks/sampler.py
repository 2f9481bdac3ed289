"""`Sampler.sample` beside transformers' logits processors with `multinomial`, on distilgpt2's logits."""

from functools import partial
from pathlib import Path

import torch
import transformers
from torch import Tensor

from benchmarks.measure import duration, heading, row, time_calls
from minigpt import Sampler

WARPERS = {
    "temperature": transformers.TemperatureLogitsWarper,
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
    Sampler(top_p=0.9, eta_cutoff=3e-4),
]


def real_logits() -> Tensor:
    """64 positions of the project's licence."""
    transformers.logging.disable_progress_bar()
    name = "distilbert/distilgpt2"
    text = " ".join((Path(__file__).parent.parent / "LICENSE").read_text(encoding="utf-8").split())
    ids = transformers.AutoTokenizer.from_pretrained(name)(text, return_tensors="pt").input_ids[:, :72]
    with torch.no_grad():
        return transformers.AutoModelForCausalLM.from_pretrained(name)(ids).logits[0, 8:].clone()


def compare(name: str, sampler: Sampler, logits: Tensor) -> None:
    processors = transformers.LogitsProcessorList(WARPERS[stage.name](stage.value) for stage in sampler.steps)

    def theirs(rows: Tensor) -> Tensor:
        return torch.multinomial(processors(None, rows).softmax(-1), 1)

    def over(batches: list[Tensor], call: object) -> None:
        for rows in batches:
            call(rows)

    cells = []
    for batches in (list(logits[::8].split(1)), [logits]):  # batch 1 is the mean over 8 different rows
        calls = (sampler.sample, theirs, partial(torch.softmax, dim=-1))
        ours, peer, softmax = time_calls(*(partial(over, batches, call) for call in calls), rounds=5)
        cells += [duration(ours / len(batches)), f"**{peer / ours:.1f}×**", f"{ours / softmax:.1f}"]
    row(name, f"`{sampler.label}`", *cells)


def main() -> None:
    columns = [f"{what}" for size in (1, 64) for what in (f"Batch {size}", "Faster by", "Softmaxes")]
    heading("Sampler.sample against transformers", "Logits", "Setting", *columns)
    logits = real_logits()
    for sampler in SETTINGS:
        compare("real", sampler, logits)
    noise = torch.randn(logits.shape, generator=torch.Generator().manual_seed(0))
    for sampler in SETTINGS:
        compare("65 tokens", sampler, logits[:, 200:265].contiguous())
    for name, flat in (("nearly flat", noise / 100), ("flat", noise * 0)):
        for sampler in (Sampler(top_p=0.9), Sampler(top_p=0.01), USUAL, Sampler(top_k=50), Sampler(typical_p=0.2)):
            compare(name, sampler, flat)


if __name__ == "__main__":
    main()
