"""The fast path: what `steps.run` and `pick` give, without sorting or summing all of a large vocabulary.

A stage that sorts is replaced by its shortlist, and the stages after it work on those few tokens alone.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Generator, Tensor

from minigpt.decoding import stages
from minigpt.decoding.declaring import STAGES
from minigpt.decoding.shortlists import SHORTLISTS, Row, draw_top_p, passing
from minigpt.decoding.steps import Step, all_listed, run
from minigpt.limits import InputError

SHORT = 256  # a row this short is cheaper to sort than to be clever about
LONG = 4096  # and one this long is worth summing in two stages
CHUNK = 2**20  # logits in one pass, so that temporaries stay in the CPU's cache
_PREFIX = (stages.temperature, stages.top_k, stages.top_p)


class Shortlist(NamedTuple):
    logits: Tensor
    """(B, n). Padding is -inf."""
    ids: Tensor | None = None
    """(B, n), ascending but for the padding. None stands for the whole vocabulary."""

    def tokens(self, places: Tensor) -> Tensor:
        return places if self.ids is None else self.ids.gather(-1, places)

    def log_probs(self, tokens: Tensor) -> Tensor:
        """Of one token (B, 1) in each row. It is -inf for what is cut, and never for what is only unlikely."""
        log_probs = self.logits.log_softmax(-1)
        if self.ids is None:
            return log_probs.gather(-1, tokens)
        return torch.where(self.ids == tokens, log_probs, -math.inf).amax(-1, keepdim=True)

    def whole(self, vocabulary: int) -> Tensor:
        """The logits (B, V)."""
        if self.ids is None:
            return self.logits
        cut = self.logits.new_full((len(self.logits), vocabulary), -math.inf)
        return cut.scatter_reduce_(-1, self.ids, self.logits, "amax")


def shortlist(steps: Sequence[Step], logits: Tensor, history: Tensor | None) -> Shortlist:
    """`run(steps, logits, history)`, for logits (B, V) that have passed `require_finite`."""
    V = logits.shape[1]
    if V <= SHORT or not logits.is_cpu:
        return Shortlist(run(steps, logits, history))
    found, steps, listed = Shortlist(logits.detach()), _top_k_first(steps), all_listed(steps, logits)
    # Penalties come first, so they get the whole row.
    while steps and found.logits.shape[1] > SHORT and not steps[0].is_users and not steps[0].stage.by_chance:
        step, before = steps.pop(0), found.logits
        if step.stage.function in SHORTLISTS:
            found = _narrowed(found, SHORTLISTS[step.stage.function](before, step.value))
        else:
            found = Shortlist(step(before, history, listed), found.ids)
        listed = step.relist(listed, before, found.logits)
    if any(step.is_users for step in steps):  # it may care which token is which
        found = Shortlist(found.whole(V))
    return Shortlist(run(steps, found.logits, history, listed), found.ids)


def additive_scores(steps: Sequence[Step], scores: Tensor, history: Tensor | None) -> Tensor:
    """Runs the steps so that beam search can add up the result: only penalties change a row's total probability."""
    penalties = [step for step in steps if step.stage.kind == "penalty"]
    scores = shortlist(penalties, scores, history).logits
    if others := steps[len(penalties) :]:
        shares = shortlist(others, scores, history).whole(scores.shape[1]).log_softmax(-1)
        return shares + scores.logsumexp(-1, keepdim=True)
    return scores


def sample(steps: Sequence[Step], logits: Tensor, history: Tensor | None, generator: Generator) -> Tensor:
    """One token id (B,) for each row of logits (B, V)."""
    B, V = logits.shape
    if logits.is_mps:  # it has no float64
        return sample(steps, logits.cpu(), None if history is None else history.cpu(), generator).to(logits.device)
    if B > 1 and B * V > CHUNK and logits.is_cpu:
        parts = [slice(start, start + max(1, CHUNK // V)) for start in range(0, B, max(1, CHUNK // V))]
        return torch.cat([sample(steps, logits[s], None if history is None else history[s], generator) for s in parts])

    def uniforms(count: int) -> Tensor:  # float32 is too coarse to reach every token of a large vocabulary
        return torch.rand(count, 1, dtype=torch.float64, generator=generator, device=generator.device)

    values = {step.stage.function: step.value for step in steps}
    if V <= SHORT and tuple(values) in (_PREFIX, _PREFIX[1:], _PREFIX[::2], _PREFIX[:2], _PREFIX[1:2], _PREFIX[2:]):
        return _from_one_sort(logits, uniforms(B).to(logits.device), *map(values.get, _PREFIX))
    require_finite(logits.amax(-1))
    if V > LONG and logits.is_cpu and _ends_in_a_wide_top_p(steps):
        before = shortlist(steps[:-1], logits, history).logits
        rows = zip(before.numpy(), before.softmax(-1).numpy(), strict=True)
        return torch.tensor([draw_top_p(*row, steps[-1].value, lambda: uniforms(1).item()) for row in rows])
    found = shortlist(steps, logits.detach() if logits.requires_grad else logits, history)
    return found.tokens(pick(found.logits.softmax(-1), uniforms(B).to(logits.device))).squeeze(-1)


def pick(weights: Tensor, uniform: Tensor) -> Tensor:
    """The inverse CDF: the ids (B, n) at which weights (B, V) have summed past uniform (B, n) of their total.

    A token of weight 0 adds nothing to the sum, so it is never picked.
    """
    if weights.shape[1] > LONG and uniform.shape[1] == 1 and weights.is_cpu:
        rows = zip(weights.numpy(), uniform.tolist(), strict=True)
        return torch.tensor([[passing(row, share, share=True)] for row, (share,) in rows])
    mass = weights.cumsum(-1, dtype=uniform.dtype)
    return torch.searchsorted(mass, uniform * mass.narrow(1, -1, 1), right=True)


def require_finite(maxima: Tensor) -> None:
    """A row's largest logit is NaN if any is, and -inf if the row allows no token."""
    total = maxima if maxima.numel() == 1 else maxima.sum()
    if not math.isfinite(total.item()) and not maxima.isfinite().all():
        raise InputError("The logits hold NaN or +inf, or are all -inf in a row, so no token can be drawn.")


def _ends_in_a_wide_top_p(steps: Sequence[Step]) -> bool:
    """Then most draws are kept, and drawing again is quicker than finding all the tokens that would be."""
    narrowed = any(step.stage.function in SHORTLISTS for step in _top_k_first(steps[:-1]))
    return bool(steps) and steps[-1].stage.function is stages.top_p and steps[-1].value >= 0.7 and not narrowed


def _top_k_first(steps: Sequence[Step]) -> list[Step]:
    """Temperature keeps the ranking, so a top-k just after it can go first. Greedy and top-h start with a top-k."""
    found: list[Step] = []
    for step in steps:
        after_temperature = found and found[-1].stage.function is stages.temperature
        if step.stage.function is stages.top_k and after_temperature:
            found.insert(-1, step)
        elif step.stage.function is stages.top_h and after_temperature:
            found[-1:] = [Step(STAGES["top_k"], stages.TOP_H_TOKENS), found[-1], step]
        elif step.stage.function is stages.temperature and step.value == 0:
            found.append(Step(STAGES["top_k"], 1))
        else:
            found.append(step)
    return found


def _narrowed(found: Shortlist, kept: list[Row]) -> Shortlist:
    rows, width = found.logits.numpy(), max(map(len, kept))
    if len(kept) == 1:
        return Shortlist(torch.from_numpy(rows.take(kept[0], 1)), found.tokens(torch.from_numpy(kept[0][None])))
    logits, places = np.full((len(rows), width), -np.inf, rows.dtype), np.zeros((len(rows), width), np.int64)
    for i, ids in enumerate(kept):
        logits[i, : len(ids)], places[i, : len(ids)] = rows[i].take(ids), ids
    return Shortlist(torch.from_numpy(logits), found.tokens(torch.from_numpy(places)))


def _from_one_sort(logits: Tensor, uniform: Tensor, t: float | None, k: int | None, p: float | None) -> Tensor:
    """On a short row, top-k and top-p are both a prefix of one sort."""
    logits, ranking = logits.detach().sort(dim=-1, descending=True, stable=True)  # NaN sorts first
    require_finite(logits.select(1, 0))
    logits = logits[:, :k]
    if t is not None:
        logits = stages.temperature(logits, t)
    mass = logits.softmax(-1, dtype=torch.float64).cumsum(-1)
    if p is None:
        kept = mass.narrow(1, -1, 1)
    else:
        kept = mass.gather(-1, torch.searchsorted(mass, mass.new_full((len(mass), 1), p - stages.TOLERANCE)))
    return ranking.gather(-1, torch.searchsorted(mass, uniform.mul_(kept), right=True)).squeeze(-1)
