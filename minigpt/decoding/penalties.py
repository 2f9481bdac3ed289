"""The formula of each stage that reads the history (..., T): the ids that were typed, and those written since."""

import math
from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

from minigpt.decoding.stages import or_top_token
from minigpt.support.fast_paths import replaceable

HUGE = 1e30  # no penalty is larger, so a penalised token stays finite and is never taken for a cut one

Breakers = Mapping[tuple[int, ...], Tensor]
"""DRY's breakers in tokens. For each tail of ids, this has the ids (N,) that make a breaker when that tail follows.

A token that holds a whole breaker has the empty tail.
"""


def repetition_penalty(logits: Tensor, history: Tensor, penalty: float) -> Tensor:
    """For each token in the history, divides a positive logit by the penalty, and multiplies a negative one."""
    penalty = max(penalty, 1 / HUGE)
    seen = logits.gather(-1, history)
    return logits.scatter(-1, history, torch.where(seen > 0, seen / penalty, seen * penalty))


def frequency_penalty(logits: Tensor, history: Tensor, penalty: float) -> Tensor:
    """Subtracts the penalty from a token's logit for each time that it is in the history."""
    counts = torch.zeros_like(logits).scatter_add(-1, history, logits.new_ones(history.shape))
    return logits - penalty * counts


def presence_penalty(logits: Tensor, history: Tensor, penalty: float) -> Tensor:
    """Subtracts the penalty, once, from the logit of each token in the history."""
    return logits.scatter(-1, history, logits.gather(-1, history) - penalty)


def dry(
    logits: Tensor, history: Tensor, multiplier: float, base: float, allowed: int, breakers: Breakers | None = None
) -> Tensor:
    """DRY, "don't repeat yourself", penalises a token that would extend a repeat of n ≥ allowed tokens.

    The penalty is multiplier × base^(n − allowed). A token's longest repeat counts.
    """
    excess = (unbroken_repeat_lengths(history, breakers) - allowed).to(logits.dtype)
    log_penalties = (math.log(multiplier) + excess * math.log(base)).clamp(max=math.log(HUGE))
    penalties = torch.where(excess >= 0, log_penalties.exp(), 0)
    return logits.scatter_reduce(-1, history, logits.gather(-1, history) - penalties, "amin")


def no_repeat_ngram(logits: Tensor, history: Tensor, n: int) -> Tensor:
    """Cuts each token that would complete an n-gram which the history has already."""
    n = min(n, history.shape[-1] + 1)
    would_repeat = repeat_lengths(history, enough=n - 1) >= n - 1
    seen = logits.gather(-1, history).masked_fill(would_repeat, -math.inf)
    return or_top_token(logits, logits.scatter_reduce(-1, history, seen, "amin"))


@replaceable
def repeat_lengths(history: Tensor, enough: float = math.inf) -> Tensor:
    """Returns, for each place (..., T), how many of the tokens just before it equal the history's last tokens.

    In `a b c a b`, the place of `c` gets 2, because writing `c` next would extend that repeat.
    Counting may stop at any length from `enough` on.
    """
    lengths = torch.zeros_like(history)
    still_matches = torch.ones_like(history, dtype=torch.bool)
    for back in range(1, int(min(history.shape[-1], enough + 1))):
        still_matches[..., :back] = False
        still_matches[..., back:] &= history[..., :-back] == history[..., -back, None]
        if not still_matches.any():
            break
        lengths += still_matches
    return lengths


def unbroken_repeat_lengths(history: Tensor, breakers: Breakers | None) -> Tensor:
    """Returns `repeat_lengths`, where no repeat reaches back past the last breaker, and a breaker extends none."""
    lengths = repeat_lengths(history)
    if not breakers or not history.shape[-1]:
        return lengths
    if () in breakers:
        lengths = lengths.masked_fill(torch.isin(history, breakers[()].to(history.device)), 0)
    return lengths.minimum(tokens_since_breaker(history, breakers))


def tokens_since_breaker(history: Tensor, breakers: Breakers) -> Tensor:
    """Returns how many tokens (..., 1) follow the breaker that starts last, or all of them if there is none."""
    T = history.shape[-1]
    sizes = torch.zeros_like(history)  # of the longest breaker that starts at each place
    for tail, heads in breakers.items():
        starts_here = torch.isin(history, heads.to(history.device))
        for ahead, token in enumerate(tail, 1):
            starts_here &= F.pad(history, (0, ahead), value=-1)[..., ahead:] == token
        sizes = sizes.maximum(starts_here * (1 + len(tail)))
    start = (torch.arange(T, device=history.device) * (sizes > 0)).amax(-1, keepdim=True)
    return T - start - sizes.gather(-1, start)


def last_n(history: Tensor, count: int | None) -> Tensor:
    """Returns the last tokens of the history. None and -1 stand for all of them."""
    return history if count is None or count == -1 else history[..., max(0, history.shape[-1] - count) :]
