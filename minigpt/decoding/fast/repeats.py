"""The lengths of repeats, in time that does not grow with them. The plain form is quadratic in a text that loops."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from minigpt.decoding import penalties
from minigpt.support.fast_paths import replaces


@replaces(penalties.repeat_lengths)
def repeat_lengths(history: Tensor, enough: float = math.inf) -> Tensor:
    """Hashes the 1, 2, 4, ... tokens before each place, and adds up the sizes whose hashes match, largest first."""
    T = history.shape[-1]
    # hashes[k][..., j] is of the 2^k tokens before place j. A 0 stands for what is before the start.
    hashes = [F.pad(history + 1, (1, 0))]
    while 2 ** len(hashes) <= min(enough, T) and (hashes[-1][..., :-1] == hashes[-1][..., -1:]).any():
        earlier_half = F.pad(hashes[-1], (2 ** (len(hashes) - 1), 0))[..., : T + 1]
        mixed = hashes[-1] * 0x2545F4914F6CDD1D + earlier_half
        hashes.append(mixed ^ (mixed >> 29))
    places = torch.arange(T, device=history.device)
    lengths = torch.zeros_like(history)
    for k, level in reversed(list(enumerate(hashes))):
        lengths.add_(level.gather(-1, places - lengths) == level.gather(-1, T - lengths), alpha=2**k)
    return lengths
