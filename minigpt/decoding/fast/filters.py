"""Fast forms of top-k, top-p, typical-p, top-h and the draw. They avoid sorting or summing a large vocabulary.

Each takes and returns whole rows of logits, as its plain form does. They work in NumPy, which compares and sorts plain
numbers many times faster than PyTorch does on a CPU.
"""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from minigpt.decoding import drawing, stages
from minigpt.support.fast_paths import replaces

Row = NDArray[Any]
SHORT = 256  # a row this short is cheaper to sort than to be clever about
LONG = 4096  # a row this long is worth summing block by block
BLOCK = 64


@replaces(stages.top_k)
def top_k(logits: Tensor, k: int) -> Tensor | None:
    if _is_one_short_row(logits):
        row = logits.numpy().ravel()
        return _without(logits, (-row).argsort(kind="stable")[k:])
    return _keep_only(logits, (_highest(row, k) for row in _rows(logits))) if _suits(logits) else None


@replaces(stages.top_p)
def top_p(logits: Tensor, p: float) -> Tensor | None:
    if _is_one_short_row(logits):
        row = logits.numpy().ravel()
        ranking = (-row).argsort(kind="stable")
        mass = np.exp(row[ranking] - row[ranking[0]]).cumsum(dtype=np.float64)
        return _without(logits, ranking[1 + mass.searchsorted((p - stages.TOLERANCE) * mass[-1]) :])
    if not _suits(logits):
        return None
    return _keep_only(logits, (_likeliest(row, p) for row in _rows(logits)))


@replaces(stages.typical_p)
def typical_p(logits: Tensor, p: float) -> Tensor | None:
    if not _suits(logits):
        return None
    rows = zip(_rows(-stages.distance_from_entropy(logits)), _rows(logits.softmax(-1)), strict=True)
    return _keep_only(logits, (_best_by_score(scores, probs, p) for scores, probs in rows))


@replaces(stages.top_h)
def top_h(logits: Tensor, share: float) -> Tensor | None:
    if not _suits(logits):
        return None
    rows = _rows(logits)
    ids = np.stack([_highest(row, stages.TOP_H_TOKENS) for row in rows])
    is_kept = stages.top_h(torch.from_numpy(np.take_along_axis(rows, ids, 1)), share).numpy() > -np.inf
    return _keep_only(logits, (row[marks] for row, marks in zip(ids, is_kept, strict=True)))


@replaces(drawing.pick_rows)
def pick_rows(probs: Tensor, uniforms: Tensor) -> Tensor | None:
    if probs.shape[1] <= LONG or uniforms.shape[1] != 1 or not probs.is_cpu:
        return None
    rows = zip(_rows(probs), uniforms.tolist(), strict=True)
    return torch.tensor([[_place_of(row, share, is_share=True)] for row, (share,) in rows])


def _suits(logits: Tensor) -> bool:
    return logits.shape[-1] > SHORT and logits.is_cpu and not logits.requires_grad


def _is_one_short_row(logits: Tensor) -> bool:
    """For such a row, all the time goes into calls, and NumPy's cost less."""
    return logits.numel() == logits.shape[-1] <= SHORT and logits.is_cpu and not logits.requires_grad


def _without(one_row: Tensor, cut: Row) -> Tensor:
    result = one_row.numpy().copy()
    result.put(cut, -np.inf)
    return torch.from_numpy(result)


def _rows(values: Tensor) -> Row:
    return values.detach().numpy().reshape(-1, values.shape[-1])


def _keep_only(logits: Tensor, kept: Iterable[Row]) -> Tensor:
    rows = _rows(logits)
    result = np.full(rows.shape, -np.inf, rows.dtype)
    for row, target, ids in zip(rows, result, kept, strict=True):
        target[ids] = row[ids]
    return torch.from_numpy(result.reshape(logits.shape))


def _highest(row: Row, k: int) -> Row:
    """Returns the ids of the k highest values. The lowest id comes first."""
    if k == 1:
        return np.array([row.argmax()])
    if k >= len(row):
        return np.arange(len(row))
    if 2 * k * BLOCK > len(row):
        return _down_to(row, np.partition(row, -k)[-k], k)
    # Fold the row into columns. The k-th best of their maxima is a floor that k tokens reach, and few more.
    maxima = row[: len(row) // BLOCK * BLOCK].reshape(BLOCK, -1).max(0)
    maxima.partition(-k)
    ids = (row >= maxima[-k]).nonzero()[0]
    if len(ids) > 4 * k and np.count_nonzero(row > maxima[-k]) < k:  # a plateau, which partitions slowly
        return _down_to(row, maxima[-k], k)
    return ids if len(ids) == k else ids[_down_to(row[ids], np.partition(row[ids], -k)[-k], k)]


def _likeliest(row: Row, p: float) -> Row:
    """Returns the ids that top-p keeps. It sorts only the tokens that are likely enough to matter."""
    is_uncut = row > -np.inf
    if np.count_nonzero(is_uncut) <= len(row) // 8:  # an earlier filter has left few
        uncut = is_uncut.nonzero()[0]
        return uncut[_likeliest(row[uncut], p)]
    weights = np.exp(row - row.max())
    total = float(_block_sums(weights).sum(dtype=np.float64))
    # The tokens under this floor hold less than 1 − p between them, so top-p never reaches them.
    ids = (weights >= min(1.0, (1 - p) * total / len(row)) * (1 - 1e-6)).nonzero()[0]
    likely = row if len(ids) == len(row) else row.take(ids)
    ranked = np.sort(-likely)
    count = 1 + _place_of(np.exp(ranked[0] - ranked), (p - stages.TOLERANCE) * total, "left")
    return ids[_down_to(likely, -ranked[count - 1], count)]


def _best_by_score(scores: Row, probs: Row, p: float) -> Row:
    """Tries a few of the best scores, and eight times as many for as long as they hold too little mass."""
    mass = (p - stages.TOLERANCE) * float(probs.sum())
    size = 256
    while probs[ids := _highest(scores, size)].sum() < mass and size < len(scores):
        size *= 8
    ranking = np.argsort(-scores[ids])
    count = 1 + _place_of(probs[ids[ranking]], mass, "left")
    return ids[_down_to(scores[ids], scores[ids[ranking[count - 1]]], count)]


def _place_of(weights: Row, mass: float, side: Literal["left", "right"] = "right", is_share: bool = False) -> int:
    """Returns `searchsorted(cumsum(weights), mass)`, by summing whole blocks first. It never lands on a weight of 0.

    With `is_share`, the mass is given as a share of all the weights.
    """
    sums = _block_sums(weights).cumsum(dtype=np.float64)
    mass = min(mass * sums[-1] if is_share else mass, sums[-1] * (1 - 1e-15))
    block = int(sums.searchsorted(mass, side))
    inside = weights[block * BLOCK : (block + 1) * BLOCK].cumsum(dtype=np.float64)
    rest = min(mass - sums[block - 1] if block else mass, inside[-1] * (1 - 1e-15))
    return block * BLOCK + int(inside.searchsorted(rest, side))


def _block_sums(weights: Row) -> Row:
    whole = len(weights) // BLOCK * BLOCK
    return np.append(np.einsum("ij->i", weights[:whole].reshape(-1, BLOCK)), weights[whole:].sum())


def _down_to(row: Row, edge: float, count: int) -> Row:
    """Returns the places of the `count` highest values, of which `edge` is the last. A tie goes to the lower id."""
    is_kept = row >= edge
    if extra := np.count_nonzero(is_kept) - count:
        first_cut = (row == edge).nonzero()[0][-extra]
        is_kept[first_cut:] = row[first_cut:] > edge
    return is_kept.nonzero()[0]
