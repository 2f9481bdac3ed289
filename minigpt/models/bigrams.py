"""Starts a model's token embeddings from the training text's pairs of tokens, which saves about a fifth of the steps.

Two tokens get similar embeddings if they have similar neighbours. The matrix behind this is the pointwise mutual
information, log(P(next | token) / P(next)), as in Levy and Goldberg (2014).
Shape letters: V vocabulary, R rank.
"""

import math
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from minigpt.models.gpt import MiniGPT

MOST_PAIRS = 2_000_000
SMOOTHING = 30  # each token counts as if it had been seen this many more times, followed by average tokens
RANDOM_SHARE = 0.4  # this share of the random embedding stays, so that no two tokens are the same


@torch.no_grad()
def start_from_bigrams(model: MiniGPT, ids: NDArray[Any], seed: int) -> None:
    """Changes the embeddings in place. Half of each one describes the next tokens, and half the previous ones."""
    V, width = model.tokens.weight.shape
    left, values, right = singular_vectors(MutualInformation(ids, V), min(V, width // 2), seed)
    halves = [F.normalize(side * values.sqrt()) for side in (left, right)]  # each (V, R)
    vectors = F.pad(torch.cat(halves, dim=1), (0, width - 2 * len(values)))
    model.tokens.weight.mul_(RANDOM_SHARE).add_(F.normalize(vectors) * width**0.5)


class MutualInformation:
    """The matrix (V, V), with each row and column weighted by P(token)^¼, so that rare tokens count for less.

    With n counts and s = SMOOTHING, P(next | token) = (n(token, next) + s P(next)) / (n(token) + s). So an entry is
    log(1 + n(token, next) / (s P(next))), which is 0 for a pair that was not seen, plus log(s / (n(token) + s)).
    The first part is held as a sparse matrix, and the second as one number per row.
    """

    def __init__(self, ids: NDArray[Any], vocabulary: int) -> None:
        places = np.arange(0, len(ids) - 1, math.ceil(len(ids) / MOST_PAIRS))
        pairs, counts = np.unique(ids[places].astype(np.int64) * vocabulary + ids[places + 1], return_counts=True)
        where = torch.from_numpy(np.stack(np.divmod(pairs, vocabulary)))
        tokens, nexts = where
        totals = torch.from_numpy(np.bincount(ids[places], minlength=vocabulary)).float()
        shares = (totals + 1) / (totals + 1).sum()
        self.weights = shares**0.25
        seen = torch.log1p(torch.from_numpy(counts) / (SMOOTHING * shares[nexts]))
        seen = seen * self.weights[tokens] * self.weights[nexts]
        self.seen = torch.sparse_coo_tensor(where, seen, (vocabulary, vocabulary), check_invariants=False)
        self.unseen = torch.log(SMOOTHING / (totals + SMOOTHING)) * self.weights

    def times(self, x: Tensor) -> Tensor:
        return self.seen @ x + self.unseen.outer(self.weights @ x)

    def transposed_times(self, x: Tensor) -> Tensor:
        return self.seen.t() @ x + self.weights.outer(self.unseen @ x)


def singular_vectors(matrix: MutualInformation, rank: int, seed: int) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the first left vectors (V, R), singular values (R,) and right vectors (V, R), by subspace iteration.

    `torch.svd_lowrank` does the same, but draws from the global generator, which all threads share.
    """
    V = len(matrix.weights)
    basis = torch.randn(V, min(V, rank + 16), generator=torch.Generator().manual_seed(seed))
    for _ in range(2):
        basis = torch.linalg.qr(matrix.transposed_times(matrix.times(basis))).Q
    left, values, rotation = torch.linalg.svd(matrix.times(basis), full_matrices=False)
    return left[:, :rank], values[:rank], (basis @ rotation.T)[:, :rank]
