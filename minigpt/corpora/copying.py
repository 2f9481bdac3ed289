"""Finds the parts of a sample that were copied from the training text."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

STRETCH = 32  # characters in a row that count as copying
HALF = STRETCH // 2
_FACTORS = np.cumprod(np.full(STRETCH, 0x9E3779B97F4A7C15, dtype=np.uint64))


class CopyFinder:
    """A finder indexes the text in aligned blocks of 16, since any stretch of 32 holds one such block whole."""

    def __init__(self, text: NDArray[Any]) -> None:
        self.text = text
        block_count = len(text) // HALF
        blocks = text[: block_count * HALF].reshape(-1, HALF)
        self.block_hashes = _hash(blocks)

    def copied(self, samples: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Returns a mask (N, T) of the samples' tokens that lie in a stretch which the text has too."""
        marks: NDArray[np.bool_] = np.zeros(samples.shape, dtype=bool)
        if min(samples.shape[1], len(self.text)) < STRETCH:
            return marks
        sample_hashes = _hash(sliding_window_view(samples, STRETCH, axis=1))
        halves = np.unique(_hash(sliding_window_view(samples, HALF, axis=1)))
        nearest = halves[np.searchsorted(halves[:-1], self.block_hashes)]
        hits = np.flatnonzero(nearest == self.block_hashes) * HALF
        stretches = sliding_window_view(self.text, STRETCH)
        is_copied: NDArray[np.bool_] = np.zeros(sample_hashes.shape, dtype=bool)
        for chunk in np.array_split(hits, len(hits) // 2**14 + 1):
            starts = (chunk[:, None] - np.arange(HALF)).clip(0, len(stretches) - 1)
            is_copied |= np.isin(sample_hashes, _hash(stretches[starts]))
        for offset in range(STRETCH):
            marks[:, offset : offset + is_copied.shape[1]] |= is_copied
        return marks


def _hash(stretches: NDArray[Any]) -> NDArray[np.uint64]:
    """Returns a polynomial hash, modulo 2**64, of each stretch along the last axis."""
    hashes: NDArray[np.uint64] = np.einsum(
        "...t,t->...", stretches, _FACTORS[: stretches.shape[-1]], dtype=np.uint64, casting="unsafe"
    )
    return hashes
