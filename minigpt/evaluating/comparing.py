"""Turns marks into scores. Samples of one question are not independent, so every error is over questions."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence

from minigpt.evaluating.marking import Mark, vote_key
from minigpt.scores.moments import Means

OF_ANSWERS = ("accuracy", "pass_at_k", "majority")
FALSE_ALARMS = 0.05  # how often settings that are equally good may be told apart


def of_one_question(marks: Sequence[Mark]) -> dict[str, float]:
    """Returns the scores of one question's samples. In a tied vote, the answer that came first wins."""
    voters = [mark for mark in marks if mark.answered is not None]
    votes = Counter(vote_key(mark.answered or "") for mark in voters)
    winner = max(voters, key=lambda mark: votes[vote_key(mark.answered or "")], default=None)
    return {
        "accuracy": statistics.fmean(mark.is_right for mark in marks),
        "pass_at_k": float(any(mark.is_right for mark in marks)),
        "majority": float(winner is not None and winner.is_right),
        "no_two_agree": float(max(votes.values(), default=0) < 2),
    }


def mean_over_questions(name: str, values: Sequence[float]) -> Means:
    error = statistics.stdev(values) / math.sqrt(len(values)) if len(values) > 1 else None
    return {name: statistics.fmean(values), f"{name}_se": error}


def is_worse(accuracies: Sequence[float], best: Sequence[float], settings: int) -> bool:
    """Whether a setting can be told apart from the best, by their differences question by question.

    If the two were equally good, each difference could as well have the other sign. This asks how often random signs
    would give so large a sum, by the normal approximation. More settings give more chances of a false alarm, so they
    raise the bar.
    """
    differences = [theirs - own for own, theirs in zip(accuracies, best, strict=True) if theirs != own]
    if not differences:
        return False
    z = sum(differences) / math.hypot(*differences)
    chance = max(2 * statistics.NormalDist().cdf(-z), 2 * 0.5 ** len(differences))  # all signs alike is the rarest case
    return chance < FALSE_ALARMS / math.comb(settings, 2)
