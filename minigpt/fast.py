"""The fast path of `Sampler.sample`. It draws from `Sampler.probs` without sorting a large vocabulary.

- Top-k goes first, since it commutes with what any order puts before it, and shrinks the rest of the work.
- A draw picks a block of tokens by its mass, then a token in that block: two short inverse CDFs.
- Top-p and typical sampling draw first, and then ask whether the token would have been kept.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from minigpt import stages

if TYPE_CHECKING:
    from minigpt.sampler import Stage

SMALL = 1024  # a row this short is cheaper to sort or sum than to be clever about
BLOCK = 128
CHUNK = 2**20  # logits in one pass, so that temporaries stay in the CPU's cache


def draw(steps: Sequence["Stage"], logits: Tensor, generator: Generator) -> Tensor:
    """One token id (B,) for each row of logits (B, V)."""
    B, V = logits.shape
    if B > 1 and B * V > CHUNK and logits.is_cpu:
        return torch.cat([draw(steps, rows, generator) for rows in logits.split(max(1, CHUNK // V))])
    values = {function: value for _, function, value in steps}
    if values.get(stages.temperature) == 0 and steps[0].function is stages.temperature:
        return _leaders(logits, 1).squeeze(-1)
    k = min(int(values.pop(stages.top_k, V)), V)
    if V <= SMALL and stages.top_p in values and list(values)[:-1] in ([], [stages.temperature]):
        if list(values)[-1] is stages.top_p:
            return _draw_sorted(logits, values.get(stages.temperature, 1), k, values[stages.top_p], generator)
    if k < V:
        ids = _leaders(logits, k)
        rest = [step for step in steps if step.function is not stages.top_k]
        return ids.gather(-1, draw(rest, logits.gather(-1, ids), generator).unsqueeze(-1)).squeeze(-1)

    require_finite(logits.amax(-1))
    while values:
        function = next(iter(values))
        value = values.pop(function)
        # Min-p and temperature only look at the leader, which top-p keeps, so they may shape the proposal.
        if V > SMALL and function is stages.top_p and values.keys() <= {stages.min_p, stages.temperature}:
            proposal = logits
            for later, later_value in values.items():
                proposal = later(proposal, later_value)
            return _draw_until_kept(logits, logits, proposal, value, generator)
        if V > SMALL and function is stages.typical_p and not values:
            return _draw_until_kept(logits, stages.typicality(logits), logits, value, generator)
        logits = function(logits, value)
    return _draw_by_blocks(logits.softmax(-1), generator).squeeze(-1)


def pick(weights: Tensor, uniform: Tensor) -> Tensor:
    """The inverse CDF: the ids (B, n) at which weights (B, V) have summed past uniform (B, n) of their total.

    A token of weight 0 adds nothing to the sum, so it is never picked.
    """
    mass = weights.cumsum(-1, dtype=uniform.dtype)
    return torch.searchsorted(mass, uniform * mass[:, -1:], right=True)


def require_finite(maxima: Tensor) -> None:
    """A row's largest logit is NaN if any is, and -inf if the row allows no token."""
    if not math.isfinite(maxima.sum().item()) and not maxima.isfinite().all():
        raise ValueError("The logits hold NaN or +inf, or are all -inf in a row, so no token can be drawn.")


def _uniform(like: Tensor, generator: Generator) -> Tensor:
    dtype = torch.float32 if like.is_mps else torch.float64
    return torch.rand(like.shape[0], 1, dtype=dtype, generator=generator, device=generator.device).to(like.device)


def _draw_sorted(logits: Tensor, temperature: float, k: int, p: float, generator: Generator) -> Tensor:
    """On a short row, top-k and top-p are both a prefix of one sort."""
    logits, ranking = logits.sort(dim=-1, descending=True, stable=True)  # NaN sorts first
    require_finite(logits[:, 0])
    mass = stages.temperature(logits[:, :k], temperature).softmax(-1, dtype=torch.float64).cumsum(-1)
    last = torch.searchsorted(mass, mass.new_full((mass.shape[0], 1), p - stages.TOLERANCE))
    place = torch.searchsorted(mass, _uniform(mass, generator).mul_(mass.gather(-1, last)), right=True)
    return ranking.gather(-1, place).squeeze(-1)


def _leaders(logits: Tensor, k: int) -> Tensor:
    """The ids (B, k) of the k likeliest tokens, ascending, so that later ties still go to the lower id."""
    B, V = logits.shape
    if V > SMALL and V > 4 * k * BLOCK // 2:
        # The best k tokens lie in the k blocks with the best maxima.
        blocks = _blocks(logits, BLOCK // 2, -math.inf)
        best = _leaders(blocks.amax(-1), k)
        inside = _leaders(blocks.gather(1, best.unsqueeze(-1).expand(B, k, BLOCK // 2)).flatten(1), k)
        return best.gather(-1, inside // (BLOCK // 2)) * (BLOCK // 2) + inside % (BLOCK // 2)
    if k == 1:
        top, ids = logits.max(-1, keepdim=True)
        require_finite(top)
        return ids
    top, ids = logits.topk(k + 1)  # NaN comes first
    require_finite(top[:, 0])
    edge = top[:, k - 1 : k]
    if (edge > top[:, k:]).all():
        return ids[:, :k].sort(-1).values
    above, tied = logits > edge, logits == edge
    kept = above | (tied & (tied.cumsum(-1) <= k - above.sum(-1, keepdim=True)))
    return kept.nonzero()[:, 1].view(B, k)


def _blocks(rows: Tensor, size: int, padding: float) -> Tensor:
    return F.pad(rows, (0, -rows.shape[-1] % size), value=padding).unflatten(-1, (-1, size))


def _draw_by_blocks(weights: Tensor, generator: Generator) -> Tensor:
    """Ids (B, 1) drawn in proportion to weights (B, V)."""
    B, V = weights.shape
    if V <= SMALL:
        return pick(weights, _uniform(weights, generator))
    blocks = _blocks(weights, BLOCK, 0.0)
    block = pick(blocks.sum(-1), _uniform(weights, generator))
    inside = blocks.gather(1, block.unsqueeze(-1).expand(B, 1, BLOCK)).squeeze(1)
    return pick(inside, _uniform(weights, generator)).add_(block, alpha=BLOCK)


def _draw_until_kept(logits: Tensor, score: Tensor, proposal: Tensor, p: float, generator: Generator) -> Tensor:
    """Rejection sampling: a token is kept if the tokens that score ahead of it hold less mass than p.

    A rejected token rules out everything behind it too, so the rounds grow only with log(1 / p).
    """
    probs = logits.softmax(-1)
    weights = probs if proposal is logits else proposal.softmax(-1)
    limit = (probs.sum(-1) * (p - stages.TOLERANCE)).clamp_(min=1e-37)  # the first token has 0 ahead of it
    tokens = rows = None
    while True:
        drawn = _draw_by_blocks(weights, generator)
        ahead = _ahead(score, drawn)
        again = ((ahead * probs).sum(-1) >= limit).nonzero().squeeze(-1)
        tokens = drawn.squeeze(-1) if tokens is None else tokens.index_copy_(0, rows, drawn.squeeze(-1))
        if len(again) == 0:
            return tokens
        rows = again if rows is None else rows[again]
        if len(again) < len(limit):
            score, probs, weights, ahead, limit = (
                x.index_select(0, again) for x in (score, probs, weights, ahead, limit)
            )
        weights = ahead.mul_(weights)


def _ahead(score: Tensor, token: Tensor) -> Tensor:
    """1.0 for the tokens that outscore `token` or tie with a lower id, else 0.0. Floats compare faster than bools."""
    pivot = score.gather(-1, token)
    ids = torch.arange(score.shape[-1], dtype=score.dtype, device=score.device)
    bar = torch.lt(ids, token.to(score.dtype), out=torch.empty_like(score))
    step = pivot - pivot.nextafter(pivot.new_tensor(-math.inf))
    torch.addcmul(pivot, bar, step, value=-1, out=bar)
    return torch.gt(score, bar, out=bar)
