"""Builds the fixed validation windows that a model is measured on."""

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
    """This class holds N validation windows of T tokens.

    It is not a tuple or a dataclass, in which Lightning would round the truth to the precision of training.
    """

    def __init__(self, inputs: Tensor, targets: Tensor, weights: Tensor) -> None:
        self.inputs = inputs
        """The inputs are token ids (N, T)."""
        self.targets = targets
        """The targets are the true probabilities (N, T, V) for a language, and the next token ids (N, T) for text."""
        self.weights = weights
        """A position's weight (N, T) is how often its window was drawn, or for text its characters. Padding has 0."""

    @property
    def has_truth(self) -> bool:
        return self.targets.is_floating_point()

    def __getitem__(self, rows: slice) -> "Validation":
        return Validation(self.inputs[rows], self.targets[rows], self.weights[rows])

    def to(self, device: torch.device, non_blocking: bool = False) -> "Validation":
        return Validation(self.inputs.to(device), self.targets.to(device), self.weights.to(device))

    def spread(self, tokens: float) -> "Validation":
        """Returns evenly spaced windows that hold at most about this many tokens in all."""
        return self[:: max(1, math.ceil(self.inputs.numel() / tokens))]

    def first(self, batches: int | float | None, ranks: int = 1) -> "Validation":
        """Returns what Lightning's `limit_val_batches` leaves: that many batches per rank, or that share."""
        if not isinstance(batches, int):
            batches = int(len(self.batches(0, ranks)) * (batches or 1))
        return self[: batches * self._batch_size * ranks]

    def batches(self, rank: int = 0, ranks: int = 1, vocabulary: int = 1) -> list["Validation"]:
        """Returns one rank's batches, as views. Every rank gets the same number, and the last may be empty."""
        size = max(1, min(self._batch_size, 2**21 // (vocabulary * self.inputs.shape[1]))) * ranks
        return [self[start + rank : start + size : ranks] for start in range(0, len(self.inputs), size)]

    @property
    def _batch_size(self) -> int:
        return max(1, BATCH_TOKENS // self.inputs.shape[1])


def consecutive(ids: NDArray[Any], sizes: NDArray[Any], context: int, prefix: Sequence[int] = ()) -> Validation:
    """Cuts a text into windows of `context` tokens, and pads the last. `sizes` is each token's length in characters.

    Each window starts with the prefix. Every token is predicted once, except the first if there is no prefix.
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
        windows.targets = F.pad(windows.targets, (len(prefix), 0))
        windows.weights = F.pad(windows.weights, (len(prefix), 0))
        # The first window's prefix predicts the text's first token.
        windows.targets[0, len(prefix) - 1] = tokens[0]
        windows.weights[0, len(prefix) - 1] = weights[0]
    return windows


def by_items(ids: NDArray[Any], sizes: NDArray[np.int32], context: int, end: int) -> Validation:
    """Cuts a list or records at their end tokens, with as many items per window as fit."""
    ends = np.flatnonzero(ids == end)
    cuts = [0]
    while cuts[-1] < len(ids) - 1:
        last = int(ends[ends.searchsorted(cuts[-1] + context, "right") - 1])
        cuts.append(last if last > cuts[-1] else cuts[-1] + context)  # an item may be longer than the context
    positions = np.array(cuts[:-1])[:, None] + np.arange(context)
    inside = positions < np.array(cuts[1:])[:, None]
    inputs = ids[np.where(inside, positions, 0)].astype(np.int32)
    targets = ids[np.where(inside, positions + 1, 0)].astype(np.int32)
    weights = sizes[targets] * inside
    return Validation(torch.from_numpy(inputs), torch.from_numpy(targets), torch.from_numpy(weights))
