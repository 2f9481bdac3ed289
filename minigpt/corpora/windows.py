"""The fixed windows that a model is measured on."""

import torch
from torch import Tensor

BATCH_TOKENS = 4096  # so that a batch's activations stay in the CPU's cache


class Validation:
    """Not a tuple or a dataclass, in which Lightning would round the truth to the precision of training."""

    def __init__(self, inputs: Tensor, targets: Tensor, weights: Tensor) -> None:
        self.inputs = inputs
        """Token ids (N, T)."""
        self.targets = targets
        """For a language, the truth (N, T, V). For text, the next token ids (N, T)."""
        self.weights = weights
        """How much each position (N, T) counts: a window drawn twice has 2, and padding has 0."""

    @property
    def has_truth(self) -> bool:
        return self.targets.is_floating_point()

    def __getitem__(self, rows: slice) -> "Validation":
        return Validation(self.inputs[rows], self.targets[rows], self.weights[rows])

    def to(self, device: torch.device, non_blocking: bool = False) -> "Validation":
        return Validation(self.inputs.to(device), self.targets.to(device), self.weights.to(device))

    def first(self, batches: int | float | None, ranks: int = 1) -> "Validation":
        """What Lightning's `limit_val_batches` leaves: that many batches for each rank, or that share of them."""
        if not isinstance(batches, int):
            batches = int(len(self.batches(0, ranks)) * (batches or 1))
        return self[: batches * self._batch_size * ranks]

    def batches(self, rank: int = 0, ranks: int = 1) -> list["Validation"]:
        """One rank's share, as views. Every rank gets as many batches, of which the last may be empty."""
        size = self._batch_size * ranks
        return [self[start + rank : start + size : ranks] for start in range(0, len(self.inputs), size)]

    @property
    def _batch_size(self) -> int:
        return max(1, BATCH_TOKENS // self.inputs.shape[1])
