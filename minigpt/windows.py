"""The fixed windows that a model is measured on."""

from typing import NamedTuple

from torch import Tensor

BATCH_TOKENS = 4096  # so that a batch's activations stay in the CPU's cache


class Windows(NamedTuple):
    inputs: Tensor
    """Token ids (N, T)."""
    targets: Tensor
    """For a language, the truth (N, T, V). For text, the next token ids (N, T)."""
    weights: Tensor
    """How much each position (N, T) counts: a window drawn twice has 2, and padding has 0."""

    def first(self, batches: int | float | None, ranks: int = 1) -> "Windows":
        """What Lightning's `limit_val_batches` leaves: that many batches for each rank, or that share of them."""
        size = max(1, BATCH_TOKENS // self.inputs.shape[1]) * ranks
        if not isinstance(batches, int):
            batches = int(-(-len(self.inputs) // size) * (batches or 1))
        return Windows(*(part[: batches * size] for part in self))

    def batches(self, rank: int = 0, ranks: int = 1) -> list["Windows"]:
        """One rank's share, as views. Every rank gets as many batches, of which the last may be empty."""
        size = max(1, BATCH_TOKENS // self.inputs.shape[1]) * ranks
        starts = range(0, len(self.inputs), size)
        return [Windows(*(part[start + rank : start + size : ranks] for part in self)) for start in starts]
