"""The stages that adapt: temperature to the entropy, Mirostat to what has been written, and beam search's width."""

import math

import torch
from torch import Tensor

from minigpt import limits
from minigpt.decoding.declaring import Option, Seen, Values, stage
from minigpt.decoding.stages import entropy, keep, leader


def _why_dynatemp(seen: Seen, width: float) -> str:
    t = _moved_temperature(seen.logits, width, **seen.given).item()
    most = seen.given["listed"].log().item()
    return f"divides the logits by {t:.3g}, as the entropy is {seen.entropy:.3f} of at most {most:.3f}"


@stage(
    0.0,
    Values(0, 1e6, (0, 2)),
    _why_dynatemp,
    "reshaping",
    sweep=(0.25, 0.5, 1),
    replaces="temperature",
    also=[Option("dynatemp_exponent", 1.0, Values(0, 1e6, (0, 4)), "The power of the entropy's share in dynatemp.")],
)
def dynatemp_range(
    logits: Tensor, width: float, temperature: float, dynatemp_exponent: float, listed: Tensor
) -> Tensor:
    """Moves the temperature within ± this: down where the entropy is low, and up where it is high."""
    t = _moved_temperature(logits, width, temperature, dynatemp_exponent, listed)
    scaled = (logits - logits.amax(-1, keepdim=True)).div_(t.clamp(1e-30, 1e30))
    return scaled if t.all() else scaled.masked_fill((t == 0) & ~leader(logits), -math.inf)


def _moved_temperature(
    logits: Tensor, width: float, temperature: float, dynatemp_exponent: float, listed: Tensor
) -> Tensor:
    share = (entropy(logits) / listed.clamp(min=2).log()).clamp(0, 1)
    low, high = max(0, min(temperature, 1e30) - width), min(temperature, 1e30) + width
    return low + (high - low) * share**dynatemp_exponent


def still_listed(name: str, value: float, listed: Tensor, before: Tensor, after: Tensor) -> Tensor:
    """How many candidates (..., 1) llama.cpp has after a stage, which sets dynatemp's highest entropy.

    Most filters drop what they cut. Top-n-sigma only masks it, so it counts until a later filter drops it.
    """
    left = (after > -math.inf).sum(-1, keepdim=True)
    if name == "top_k":
        return listed.clamp(max=min(value, 2**62))
    if name == "xtc_probability":
        return listed - ((before > -math.inf).sum(-1, keepdim=True) - left)
    return listed if name == "top_n_sigma" else left


@stage(
    0.0,
    Values(0, 1e6, (0, 10)),
    lambda seen, tau: f"cuts at {float(seen.given.get('cut_off', 2 * tau)):.3g} bits, and moves that to aim at {tau:g}",
    "search",
    sweep=(1, 2, 3, 5),
    also=[Option("mirostat_eta", 0.1, Values(0, 1e6, (0, 1)), "How fast Mirostat moves its cut-off.")],
)
def mirostat_tau(logits: Tensor, tau: float, cut_off: Tensor | None = None) -> Tensor:
    """Mirostat 2: the surprise to aim for, in bits. Each sample moves its own cut-off as it goes."""
    return keep(logits, logits.log_softmax(-1) / -math.log(2) <= (2 * tau if cut_off is None else cut_off))


class Mirostat:
    """The cut-offs of N samples."""

    def __init__(self, tau: float, eta: float) -> None:
        self.tau, self.eta, self.cut_off = tau, eta, torch.tensor(2.0 * tau)

    def cut(self, logits: Tensor) -> Tensor:
        return mirostat_tau(logits, self.tau, self.cut_off)

    def accept(self, log_probs: Tensor) -> None:
        """Given the log-probabilities (N, 1) with which the tokens were drawn."""
        surprise = log_probs.nan_to_num(neginf=0) / -math.log(2)  # a scored text may hold a token that was cut
        self.cut_off = self.cut_off - self.eta * (surprise - self.tau)


@stage(
    1,
    Values(1, limits.MOST["num_beams"], (1, 16), whole=True),
    lambda seen, beams: f"keeps the {beams} likeliest texts at each step, and writes the best at the end",
    "search",
    sweep=(4,),
)
def num_beams(logits: Tensor, beams: int) -> Tensor:
    """Beam search: writes the likeliest whole text that this many beams find."""
    return logits  # it changes no single step. See beam_search.py
