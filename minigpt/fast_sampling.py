"""The fast path of `Sampler.sample`. It draws from `Sampler.probs` without sorting a large vocabulary.

- Top-k goes first, since it commutes with what any order puts before it, and shrinks the rest of the work.
- A draw picks a block of tokens by its mass, then a token in that block: two short inverse CDFs.
- Top-p and typical sampling draw first, and then ask whether the token would have been kept.
"""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from minigpt import stages

if TYPE_CHECKING:
    from minigpt.sampler import Stage

SMALL = 1024  # a row this short is cheaper to sort or sum than to be clever about
BLOCK = 64
CHUNK = 2**20  # logits in one pass, so that temporaries stay in the CPU's cache
_BUILT_IN = {function for function in vars(stages).values() if callable(function)}
_PREFIXES = {(), (stages.temperature,), (stages.top_p,), (stages.temperature, stages.top_p)}


def draw(steps: Sequence["Stage"], logits: Tensor, generator: Generator) -> Tensor:
    """One token id (B,) for each row of logits (B, V)."""
    B, V = logits.shape
    if logits.is_mps:  # it has no float64
        return draw(steps, logits.cpu(), generator).to(logits.device)
    if B > 1 and B * V > CHUNK and logits.is_cpu:
        return torch.cat([draw(steps, rows, generator) for rows in logits.split(max(1, CHUNK // V))])
    values: dict[Callable[..., Tensor], float] = {function: value for _, function, value in steps}
    if values.get(stages.temperature) == 0 and steps[0].function is stages.temperature:
        return _leaders(logits, 1).squeeze(-1)
    # A user's stage may care which token is which, so it gets whole rows.
    k = min(int(values.pop(stages.top_k, V)), V) if values.keys() <= _BUILT_IN else V
    if V <= SMALL and (k < V or stages.top_p in values) and tuple(values) in _PREFIXES:
        return _draw_sorted(logits, values.get(stages.temperature), k, values.get(stages.top_p), generator)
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
    return torch.searchsorted(mass, uniform * mass.narrow(1, -1, 1), right=True)


def require_finite(maxima: Tensor) -> None:
    """A row's largest logit is NaN if any is, and -inf if the row allows no token."""
    total = maxima if maxima.numel() == 1 else maxima.sum()
    if not math.isfinite(total.item()) and not maxima.isfinite().all():
        raise ValueError("The logits hold NaN or +inf, or are all -inf in a row, so no token can be drawn.")


def _uniform(like: Tensor, generator: Generator) -> Tensor:
    """(B, 1) in float64, because float32 is too coarse to reach every token of a large vocabulary."""
    uniform = torch.rand(like.shape[0], 1, dtype=torch.float64, generator=generator, device=generator.device)
    return uniform if uniform.is_cpu and like.is_cpu else uniform.to(like.device)


def _draw_sorted(logits: Tensor, temperature: float | None, k: int, p: float | None, generator: Generator) -> Tensor:
    """On a short row, top-k and top-p are both a prefix of one sort."""
    logits, ranking = logits.sort(dim=-1, descending=True, stable=True)  # NaN sorts first
    require_finite(logits.select(1, 0))
    logits = logits.narrow(1, 0, k)
    if temperature is not None:
        logits = stages.temperature(logits, temperature)
    mass = logits.softmax(-1, dtype=torch.float64).cumsum(-1)
    if p is None:
        kept = mass.narrow(1, k - 1, 1)
    else:
        kept = mass.gather(-1, torch.searchsorted(mass, mass.new_full((mass.shape[0], 1), p - stages.TOLERANCE)))
    place = torch.searchsorted(mass, _uniform(mass, generator).mul_(kept), right=True)
    return ranking.gather(-1, place).squeeze(-1)


def _leaders(logits: Tensor, k: int) -> Tensor:
    """The ids (B, k) of the k likeliest tokens, ascending, so that later ties still go to the lower id."""
    B, V = logits.shape
    if max(SMALL, 2 * k * BLOCK) < V:
        # The best k tokens lie in the k blocks with the best maxima.
        blocks = _blocks(logits, -math.inf)
        best = _leaders(blocks.amax(-1), k)
        inside = _leaders(_take(blocks, best), k)
        return best.gather(-1, inside // BLOCK) * BLOCK + inside % BLOCK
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


def _blocks(rows: Tensor, padding: float) -> Tensor:
    """(B, V) as (B, blocks, BLOCK)."""
    return F.pad(rows, (0, -rows.shape[-1] % BLOCK), value=padding).unflatten(-1, (-1, BLOCK))


def _take(blocks: Tensor, chosen: Tensor) -> Tensor:
    """The chosen blocks (B, n) of each row, end to end."""
    return blocks.gather(1, chosen.unsqueeze(-1).expand(-1, -1, BLOCK)).flatten(1)


def _draw_by_blocks(weights: Tensor, generator: Generator) -> Tensor:
    """Ids (B, 1) drawn in proportion to weights (B, V)."""
    if weights.shape[1] <= SMALL:
        return pick(weights, _uniform(weights, generator))
    blocks = _blocks(weights, 0.0)
    block = pick(blocks.sum(-1), _uniform(weights, generator))
    return pick(_take(blocks, block), _uniform(weights, generator)).add_(block, alpha=BLOCK)


def _draw_until_kept(logits: Tensor, score: Tensor, proposal: Tensor, p: float, generator: Generator) -> Tensor:
    """Rejection sampling: a token is kept if the tokens that score ahead of it hold less mass than p.

    A rejected token rules out everything behind it too, so the rounds grow only with log(1 / p).
    """
    probs = logits.softmax(-1)
    weights = probs if proposal is logits else proposal.softmax(-1)
    limit = (probs.sum(-1) * (p - stages.TOLERANCE)).clamp_(min=1e-37)  # the first token has 0 ahead of it
    tokens = logits.new_empty(len(logits), dtype=torch.long)
    rows = torch.arange(len(logits), device=logits.device)
    while True:
        drawn = _draw_by_blocks(weights, generator)
        ahead = _ahead(score, drawn)
        again = ((ahead * probs).sum(-1) >= limit).nonzero().squeeze(-1)
        tokens.index_copy_(0, rows, drawn.squeeze(-1))
        if len(again) == 0:
            return tokens
        if len(again) < len(limit):
            pending = (rows, score, probs, weights, ahead, limit)
            rows, score, probs, weights, ahead, limit = (x.index_select(0, again) for x in pending)
        weights = ahead.mul_(weights)


def _ahead(score: Tensor, token: Tensor) -> Tensor:
    """1.0 for the tokens that outscore `token` or tie with a lower id, else 0.0. Floats compare faster than bools."""
    pivot = score.gather(-1, token)
    ids = torch.arange(score.shape[-1], dtype=score.dtype, device=score.device)
    bar = torch.lt(ids, token.to(score.dtype), out=torch.empty_like(score))
    step = pivot - pivot.nextafter(pivot.new_tensor(-math.inf))
    torch.addcmul(pivot, bar, step, value=-1, out=bar)
    return torch.gt(score, bar, out=bar)
