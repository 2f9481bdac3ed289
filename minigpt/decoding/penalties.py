"""The formula of each stage that reads the history (..., T): the ids that were typed, and those written since."""

import math

import torch
from torch import Tensor

from minigpt.decoding.stages import or_top_token
from minigpt.support.fast_paths import replaceable

HUGE = 1e30  # no penalty is larger, so a penalised token stays finite and is never taken for a cut one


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


def dry(logits: Tensor, history: Tensor, multiplier: float, base: float, allowed: int) -> Tensor:
    """DRY, "don't repeat yourself", penalises a token that would extend a repeat of n ≥ allowed tokens.

    The penalty is multiplier × base^(n − allowed). A token's longest repeat counts.
    """
    excess = (repeat_lengths(history) - allowed).to(logits.dtype)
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


def last_n(history: Tensor, count: int | None) -> Tensor:
    """Returns the last tokens of the history. None stands for all of them."""
    return history if count is None else history[..., max(0, history.shape[-1] - count) :]
