"""The stages that sort, without sorting a whole vocabulary. Each returns the ids that one row keeps, ascending.

They are in NumPy, which compares and sorts plain numbers many times faster than PyTorch does on a CPU.
"""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from minigpt.decoding import stages

Row = NDArray[Any]
FOLD = 64


def top_k(logits: Tensor, k: int) -> list[Row]:
    return [_highest(row, k) for row in logits.numpy()]


def top_p(logits: Tensor, p: float) -> list[Row]:
    return [_by_mass(row, probs, p) for row, probs in zip(logits.numpy(), logits.softmax(-1).numpy(), strict=True)]


def typical_p(logits: Tensor, p: float) -> list[Row]:
    scores = stages.typicality(logits).numpy()
    return [_by_score(row, probs, p) for row, probs in zip(scores, logits.softmax(-1).numpy(), strict=True)]


def top_h(logits: Tensor, share: float) -> list[Row]:
    ids = np.stack(top_k(logits, stages.TOP_H_TOKENS))
    kept = stages.top_h(logits.gather(-1, torch.from_numpy(ids)), share) > -np.inf
    return [row[marks] for row, marks in zip(ids, kept.numpy(), strict=True)]


SHORTLISTS: dict[Callable[..., Tensor], Callable[[Tensor, Any], list[Row]]] = {
    stages.top_k: top_k,
    stages.top_p: top_p,
    stages.typical_p: typical_p,
    stages.top_h: top_h,
}


def draw_top_p(row: Row, probs: Row, p: float, uniform: Callable[[], float]) -> int:
    """Top-p with no shortlist at all: draw from the whole row until top-p would have kept the token."""
    mass = (p - stages.TOLERANCE) * float(_fold_sums(probs).sum(dtype=np.float64))
    while True:
        token = passing(probs, uniform(), share=True)
        ahead = np.concatenate((row[:token] >= row[token], row[token:] > row[token]))
        if _fold_sums(probs * ahead).sum(dtype=np.float64) < mass:
            return token


def _highest(row: Row, k: int) -> Row:
    if k == 1:
        return np.array([row.argmax()])
    if k >= len(row):
        return np.arange(len(row))
    if 2 * k * FOLD > len(row):
        return _down_to(row, np.partition(row, -k)[-k], k)
    # Fold the row. The k-th best of its columns' maxima is a floor that k tokens reach, and few more.
    maxima = row[: len(row) // FOLD * FOLD].reshape(FOLD, -1).max(0)
    maxima.partition(-k)
    ids = (row >= maxima[-k]).nonzero()[0]
    if len(ids) > 4 * k and np.count_nonzero(row > maxima[-k]) < k:  # a plateau, which partitions slowly
        return _down_to(row, maxima[-k], k)
    return ids if len(ids) == k else ids[_down_to(row[ids], np.partition(row[ids], -k)[-k], k)]


def _by_mass(row: Row, probs: Row, p: float) -> Row:
    # The tokens under this floor hold less than 1 − p between them, so top-p never reaches them.
    total = float(_fold_sums(probs).sum(dtype=np.float64))
    likely = probs >= (1 - p) * total / len(probs)
    ranked = np.negative(row if np.count_nonzero(likely) > len(row) // 2 else row.take(likely.nonzero()[0]))
    ranked.sort()
    leader = probs[row.argmax()]
    count = 1 + passing(np.exp(ranked[0] - ranked), (p - stages.TOLERANCE) * total / leader, "left")
    return _down_to(row, -ranked[count - 1], count)


def _by_score(scores: Row, probs: Row, p: float) -> Row:
    """Tries a few of the best scores, and eight times as many for as long as they hold too little."""
    mass, size = (p - stages.TOLERANCE) * float(probs.sum()), 256
    while probs[ids := _highest(scores, size)].sum() < mass and size < len(scores):
        size *= 8
    ranking = np.argsort(-scores[ids])
    count = 1 + passing(probs[ids[ranking]], mass, "left")
    return ids[_down_to(scores[ids], scores[ids[ranking[count - 1]]], count)]


def passing(weights: Row, mass: float, side: Literal["left", "right"] = "right", share: bool = False) -> int:
    """`searchsorted(cumsum(weights), mass)`, but whole folds are summed first. It never lands on a weight of 0."""
    sums = _fold_sums(weights).cumsum(dtype=np.float64)
    mass = min(mass * sums[-1] if share else mass, sums[-1] * (1 - 1e-15))
    fold = int(sums.searchsorted(mass, side))
    inside = weights[fold * FOLD : (fold + 1) * FOLD].cumsum(dtype=np.float64)
    rest = min(mass - sums[fold - 1] if fold else mass, inside[-1] * (1 - 1e-15))
    return fold * FOLD + int(inside.searchsorted(rest, side))


def _fold_sums(weights: Row) -> Row:
    whole = len(weights) // FOLD * FOLD
    return np.append(np.einsum("ij->i", weights[:whole].reshape(-1, FOLD)), weights[whole:].sum())


def _down_to(row: Row, edge: float, count: int) -> Row:
    """The places of the `count` highest values, of which `edge` is the last. Ties go to the lower id."""
    kept = row >= edge
    if extra := np.count_nonzero(kept) - count:
        first_cut = (row == edge).nonzero()[0][-extra]
        kept[first_cut:] = row[first_cut:] > edge
    return kept.nonzero()[0]
