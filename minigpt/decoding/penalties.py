"""The stages that read the history (..., T): the prompt's ids and those written, however long that is.

They run first in every order, because the repetition penalty depends on the raw logits' sign.
"""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from minigpt.decoding.declaring import Option, Seen, Values, stage
from minigpt.decoding.stages import keep

HUGE = 1e30  # no penalty is larger, so that a penalised token stays finite and is never taken for a cut one
SHOWN_HITS = 6
LAST_N = Option(
    "penalty_last_n",
    None,
    Values(0, math.inf, (0, 256), whole=True, off=(-1,)),
    "How many of the last tokens the penalties and DRY see. Off or -1 is all, and 0 is none.",
)


def _hits(seen: Seen, reason: Callable[[int], str]) -> str:
    """The tokens that a penalty changed, likeliest first."""
    changed = (seen.after != seen.logits).nonzero()[:, 0]
    hit = changed[seen.logits[changed].argsort(descending=True, stable=True)].tolist()
    named = [f"{seen.name(i)} ({reason(i)}, {seen.logits[i]:.2f} → {seen.after[i]:.3g})" for i in hit[:SHOWN_HITS]]
    more = f" and {len(hit) - SHOWN_HITS:,} more" if len(hit) > SHOWN_HITS else ""
    return f"hits {', '.join(named)}{more}" if hit else "hits no token"


def _why_seen(seen: Seen, value: float) -> str:
    history = _last(seen.given["history"], seen.given["penalty_last_n"])
    return _hits(seen, lambda token: f"seen {int((history == token).sum())}×")


def _why_repeat(seen: Seen, value: float) -> str:
    history = _last(seen.given["history"], seen.given.get("penalty_last_n"))
    lengths = repeat_lengths(history)
    return _hits(seen, lambda token: f"would extend a repeat of {int(lengths[history == token].max())}")


@stage(
    1.0, Values(0, 1e6, (0.5, 2), above=True), _why_seen, "penalty", sweep=(1.05, 1.2, 1.5), also=[LAST_N], common=True
)
def repetition_penalty(logits: Tensor, penalty: float, history: Tensor, penalty_last_n: int | None) -> Tensor:
    """For a token in the history, divides a positive logit by this, and multiplies a negative one."""
    seen = _last(history, penalty_last_n)
    own = logits.gather(-1, seen)
    return logits.scatter(-1, seen, torch.where(own > 0, own / max(penalty, 1 / HUGE), own * max(penalty, 1 / HUGE)))


@stage(0.0, Values(-1e6, 1e6, (-2, 2)), _why_seen, "penalty")
def frequency_penalty(logits: Tensor, penalty: float, history: Tensor, penalty_last_n: int | None) -> Tensor:
    """Subtracts this from a token's logit for each time that it is in the history."""
    seen = _last(history, penalty_last_n)
    counts = torch.zeros_like(logits).scatter_add_(-1, seen, logits.new_ones(seen.shape))
    return logits.sub(counts, alpha=penalty)


@stage(0.0, Values(-1e6, 1e6, (-2, 2)), _why_seen, "penalty")
def presence_penalty(logits: Tensor, penalty: float, history: Tensor, penalty_last_n: int | None) -> Tensor:
    """Subtracts this from the logit of each token in the history, once."""
    seen = _last(history, penalty_last_n)
    return logits.scatter(-1, seen, logits.gather(-1, seen) - penalty)


@stage(
    0.0,
    Values(0, math.inf, (0, 3)),
    _why_repeat,
    "penalty",
    sweep=(0.2, 0.8, 3),
    also=[
        Option("dry_base", 1.75, Values(1, math.inf, (1, 4)), "How fast DRY's penalty grows with a repeat's length."),
        Option("dry_allowed_length", 2, Values(1, 10**6, (1, 16), whole=True), "The shortest repeat that DRY minds."),
    ],
)
def dry_multiplier(
    logits: Tensor,
    multiplier: float,
    history: Tensor,
    dry_base: float,
    dry_allowed_length: int,
    penalty_last_n: int | None,
) -> Tensor:
    """DRY: where a token would extend a repeat of n ≥ allowed tokens, subtracts multiplier × base^(n − allowed)."""
    seen = _last(history, penalty_last_n)
    excess = repeat_lengths(seen) - dry_allowed_length
    penalties = (excess.to(logits.dtype) * math.log(dry_base) + math.log(multiplier)).clamp_(max=math.log(HUGE)).exp_()
    penalties = torch.where(excess >= 0, penalties, 0)
    return logits.scatter_reduce(-1, seen, logits.gather(-1, seen) - penalties, "amin")  # its longest repeat counts


@stage(0, Values(0, math.inf, (0, 10), whole=True), _why_repeat, "penalty", sweep=(2, 4))
def no_repeat_ngram_size(logits: Tensor, n: int, history: Tensor) -> Tensor:
    """Cuts a token that would complete an n-gram which the history has already."""
    n = min(n, history.shape[-1] + 1)
    own = logits.gather(-1, history).masked_fill_(repeat_lengths(history, n - 1) >= n - 1, -math.inf)
    cut = logits.scatter_reduce(-1, history, own, "amin")
    return cut if (cut.amax(-1) > -math.inf).all() else keep(logits, cut > -math.inf)


def repeat_lengths(history: Tensor, enough: float = math.inf) -> Tensor:
    """For each place (..., T): how many of the tokens just before it equal the history's last tokens.

    In `a b c a b`, the place of `c` gets 2. Writing `c` next would extend that repeat. Lengths past `enough`
    may be given as less than they are, but not as less than that.

    Comparing token by token is quadratic in a loop. So the stretches of 1, 2, 4, ... tokens before each place get
    64-bit fingerprints, and a length is built up from those that match, longest first.
    """
    T = history.shape[-1]
    prints = [
        F.pad(history + 1, (1, 0))
    ]  # prints[k][..., j] is of the 2^k tokens before place j. Before the start are 0s
    while 2 ** len(prints) <= min(enough, T) and (prints[-1][..., :-1] == prints[-1][..., -1:]).any():
        earlier = F.pad(prints[-1], (2 ** (len(prints) - 1), 0))[..., : T + 1]
        mixed = prints[-1] * 0x2545F4914F6CDD1D + earlier
        prints.append(mixed ^ (mixed >> 29))
    places, lengths = torch.arange(T, device=history.device), torch.zeros_like(history)
    for k, level in reversed(list(enumerate(prints))):
        lengths.add_(level.gather(-1, places - lengths) == level.gather(-1, T - lengths), alpha=2**k)
    return lengths


def _last(history: Tensor, count: int | None) -> Tensor:
    return history if count is None else history[..., max(0, history.shape[-1] - count) :]
