"""What a sampler does to one set of logits, stage by stage."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from minigpt import limits, stages
from minigpt.fast_sampling import pick
from minigpt.sampler import Sampler, Stage
from minigpt.streams import Purpose, stream


@dataclass(frozen=True)
class Step:
    """One stage's work."""

    label: str
    probs: Tensor
    cut: Tensor
    """Marks the tokens that this stage removed."""
    why: str


def trace(sampler: Sampler, logits: Tensor) -> list[Step]:
    steps = []
    for stage in sampler.stages:
        after = stage.function(logits, stage.value)
        cut = (after == -math.inf) & (logits > -math.inf)
        steps.append(Step(stage.label, after.softmax(-1), cut, _why(stage, logits, after, cut)))
        logits = after
    return steps


def count_draws(probs: Tensor, draws: int, seed: int) -> Tensor:
    """How often each token (V,) comes up. Every setting gets the same random numbers."""
    limits.check("draws", draws, least=0)
    limits.check_whole("seed", seed, least=0)
    uniforms = torch.from_numpy(stream(Purpose.SAMPLE, seed, 0).random((1, draws)))
    return pick(probs.unsqueeze(0), uniforms)[0].bincount(minlength=len(probs))


def _why(stage: Stage, before: Tensor, after: Tensor, cut: Tensor) -> str:
    probs, value, entropy = before.softmax(-1), stage.value, stages.entropy(before).item()
    left, mass = int((after > -math.inf).sum()), probs[~cut].sum().item()
    if stage.name == "temperature" and value > 0:
        effect = "sharpens" if value < 1 else "flattens"
        return f"divides the logits by {value:g}, which {effect} the distribution"
    eta_floor = min(value, abs(value) ** 0.5 * math.exp(-entropy))
    rule = {
        "temperature": "takes the likeliest token",
        "top_k": f"keeps the {value:g} likeliest",
        "top_p": f"keeps the likeliest until their mass reaches {value:g}",
        "min_p": f"needs {value:g} × the leader's {probs.max():.4f} = {value * probs.max():.4f}",
        "typical_p": f"keeps those nearest in surprise to the entropy, {entropy:.3f}, up to a mass of {value:g}",
        "epsilon_cutoff": f"needs a probability of {value:g}",
        "eta_cutoff": f"needs min(η, √η · exp(−{entropy:.3f})) = {eta_floor:.4f}",
    }.get(stage.name, "is your own stage")
    return f"{rule}: {left} kept with a mass of {mass:.4f}, {int(cut.sum())} cut"
