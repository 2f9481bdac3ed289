"""Finds the parts of a sample that were copied from the training text."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

STRETCH = 32  # characters in a row that count as copying
HALF = STRETCH // 2
_FACTORS = np.cumprod(np.full(STRETCH, 0x9E3779B97F4A7C15, dtype=np.uint64))


class CopyFinder:
    """Any stretch of the text holds one whole aligned half-stretch, so only those need an index."""

    def __init__(self, text: NDArray[Any]) -> None:
        self.text = text
        self.blocks = _hash(text[: len(text) // HALF * HALF].reshape(-1, HALF))

    def copied(self, samples: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Marks the tokens of samples (N, T) that lie in a stretch which the text has too."""
        marks: NDArray[np.bool_] = np.zeros(samples.shape, dtype=bool)
        if min(samples.shape[1], len(self.text)) < STRETCH:
            return marks
        wanted = _hash(sliding_window_view(samples, STRETCH, axis=1))
        halves = np.unique(_hash(sliding_window_view(samples, HALF, axis=1)))
        nearest = halves[np.searchsorted(halves[:-1], self.blocks)]
        hits = np.flatnonzero(nearest == self.blocks) * HALF
        stretches = sliding_window_view(self.text, STRETCH)
        found: NDArray[np.bool_] = np.zeros(wanted.shape, dtype=bool)
        for some in np.array_split(hits, len(hits) // 2**14 + 1):
            starts = (some[:, None] - np.arange(HALF)).clip(0, len(stretches) - 1)
            found |= np.isin(wanted, _hash(stretches[starts]))
        for offset in range(STRETCH):
            marks[:, offset : offset + found.shape[1]] |= found
        return marks


def _hash(stretches: NDArray[Any]) -> NDArray[np.uint64]:
    hashes: NDArray[np.uint64] = np.einsum(
        "...t,t->...", stretches, _FACTORS[: stretches.shape[-1]], dtype=np.uint64, casting="unsafe"
    )
    return hashes
