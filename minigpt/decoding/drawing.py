"""Drawing a token: random numbers, and how one of them picks from the probabilities."""

from collections.abc import Iterator

import torch
from torch import Tensor

from minigpt import limits
from minigpt.support.fast_paths import replaceable
from minigpt.support.streams import Purpose, stream

_OWN_GENERATOR = torch.Generator()  # sampling never touches the global random state
_OWN_GENERATOR.seed()


def uniforms(seed: int, sample: int = 0) -> Iterator[float]:
    """Yields a seed's random numbers in [0, 1), one per token. Each sample has its own, whatever the sampler is."""
    limits.check_whole("seed", seed, least=0)
    random = stream(Purpose.SAMPLE, seed, sample)
    while True:
        yield from random.random(64).tolist()


def pick(probs: Tensor, uniform: float) -> int:
    """Returns the first token at which the probabilities (V,) add up to more than `uniform`.

    With probabilities of 0.6 and 0.4, a number under 0.6 picks the first token, and any other picks the second.
    """
    if probs.ndim != 1 or not 0 <= uniform < 1:
        raise limits.InputError("pick takes one row of probabilities (V,), and a number from 0 to just under 1.")
    return int(pick_rows(probs[None].cpu(), torch.tensor([[uniform]], dtype=torch.float64)))


@replaceable
def pick_rows(probs: Tensor, uniforms: Tensor) -> Tensor:
    """This is `pick` for rows of probabilities (B, V) and of random numbers (B, n). It returns ids (B, n)."""
    mass = probs.cumsum(-1, dtype=torch.float64)  # float32 is too coarse to reach every token of a large vocabulary
    return torch.searchsorted(mass, uniforms * mass[:, -1:], right=True)


def draw(probs: Tensor, generator: torch.Generator | None = None) -> Tensor:
    """Returns a token id (...) for each row of probabilities (..., V), with random numbers from a generator."""
    generator = generator or _OWN_GENERATOR
    rows = probs.reshape(-1, probs.shape[-1])
    rows = rows.cpu() if rows.is_mps else rows  # it has no float64
    numbers = torch.rand(len(rows), 1, dtype=torch.float64, generator=generator, device=generator.device)
    return pick_rows(rows, numbers.to(rows.device)).view(probs.shape[:-1]).to(probs.device)
