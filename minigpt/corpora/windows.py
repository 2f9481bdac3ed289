"""The fixed windows that a model is measured on."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

PART_OF_A_CHARACTER = 1e-6  # the weight of a token that ends none. Its loss counts, and its size does not
BATCH_TOKENS = 4096  # so that a batch's activations stay in the CPU's cache


class Validation:
    """Not a tuple or a dataclass, in which Lightning would round the truth to the precision of training."""

    def __init__(self, inputs: Tensor, targets: Tensor, weights: Tensor) -> None:
        self.inputs = inputs
        """Token ids (N, T)."""
        self.targets = targets
        """For a language, the truth (N, T, V). For text, the next token ids (N, T)."""
        self.weights = weights
        """How much each position (N, T) counts: a window drawn twice 2, a text's token its characters, padding 0."""

    @property
    def has_truth(self) -> bool:
        return self.targets.is_floating_point()

    def __getitem__(self, rows: slice) -> "Validation":
        return Validation(self.inputs[rows], self.targets[rows], self.weights[rows])

    def to(self, device: torch.device, non_blocking: bool = False) -> "Validation":
        return Validation(self.inputs.to(device), self.targets.to(device), self.weights.to(device))

    def spread(self, tokens: float) -> "Validation":
        """Windows from all through it, of about this many tokens at most."""
        return self[:: max(1, math.ceil(self.inputs.numel() / tokens))]

    def first(self, batches: int | float | None, ranks: int = 1) -> "Validation":
        """What Lightning's `limit_val_batches` leaves: that many batches for each rank, or that share of them."""
        if not isinstance(batches, int):
            batches = int(len(self.batches(0, ranks)) * (batches or 1))
        return self[: batches * self._batch_size * ranks]

    def batches(self, rank: int = 0, ranks: int = 1, vocabulary: int = 1) -> list["Validation"]:
        """One rank's share, as views. Every rank gets as many batches, of which the last may be empty."""
        size = max(1, min(self._batch_size, 2**21 // (vocabulary * self.inputs.shape[1]))) * ranks
        return [self[start + rank : start + size : ranks] for start in range(0, len(self.inputs), size)]

    @property
    def _batch_size(self) -> int:
        return max(1, BATCH_TOKENS // self.inputs.shape[1])


def consecutive(ids: NDArray[Any], sizes: NDArray[Any], context: int, prefix: Sequence[int] = ()) -> Validation:
    """Cuts a text into windows of `context` tokens, given each token's characters. The last window is padded.

    Each window starts with the prefix. Every token is predicted once, but for the first if no prefix comes before it.
    """
    tokens = torch.from_numpy(ids.astype(np.int32))
    weights = torch.from_numpy(sizes).float().clamp_(min=PART_OF_A_CHARACTER)
    step = context - len(prefix)
    count = max(math.ceil((len(ids) - 1) / step), 1 if prefix and len(ids) else 0)

    def cut(values: Tensor) -> Tensor:
        return F.pad(values, (0, count * step - len(values))).view(count, step)

    windows = Validation(cut(tokens[:-1]), cut(tokens[1:]), cut(weights[1:]))
    if prefix and count:
        windows.inputs = torch.cat((torch.tensor(prefix, dtype=torch.int32).expand(count, -1), windows.inputs), dim=1)
        windows.targets, windows.weights = (
            F.pad(each, (len(prefix), 0)) for each in (windows.targets, windows.weights)
        )
        windows.targets[0, len(prefix) - 1], windows.weights[0, len(prefix) - 1] = tokens[0], weights[0]
    return windows


def by_items(ids: NDArray[Any], sizes: NDArray[np.int32], context: int, end: int) -> Validation:
    """Cuts a list or records at their end tokens, with as many items in a window as fit."""
    ends, cuts = np.flatnonzero(ids == end), [0]
    while cuts[-1] < len(ids) - 1:
        last = int(ends[ends.searchsorted(cuts[-1] + context, "right") - 1])
        cuts.append(last if last > cuts[-1] else cuts[-1] + context)  # an item may be longer than the context
    places = np.array(cuts[:-1])[:, None] + np.arange(context)
    inside = places < np.array(cuts[1:])[:, None]
    inputs, targets = (ids[np.where(inside, places + shift, 0)].astype(np.int32) for shift in (0, 1))
    return Validation(*map(torch.from_numpy, (inputs, targets, sizes[targets] * inside)))
