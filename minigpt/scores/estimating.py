"""Turns the means over sampled texts and over the truth's texts into scores, each with its standard error."""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from minigpt.scores.moments import Means, Moments, undefined
from minigpt.scores.names import MEANINGS, OF_TEXTS, PER_TOKEN

FEWEST_VALID = 5  # the spread of fewer texts says little about an error


def whole_text_scores(sampled: Moments, true: Moments | None, setting: int, length: int) -> Means:
    """Returns one setting's scores. `sampled` is over its own texts, and `true` over the truth's, if there is one."""
    scores = undefined(OF_TEXTS) | sampled.ratio(setting, "diversity", "tokens") | sampled.means(setting, "tokens")
    if true is None:
        return scores
    scores |= sampled.means(setting, "valid") | true.means(setting, "covered")
    scores |= sampled.ratio(setting, "surprise", "valid_tokens")
    if not sampled.mean(setting, "has_forked"):  # it writes one text, whose true probability is known
        p = sampled.mean(setting, "likeliest_p")
        return scores | {"covered": p, "covered_se": 0.0, "text_tv": 1 - p, "text_tv_se": 0.0}

    scores["text_tv"] = min(1, sampled.mean(setting, "half_tv") + true.mean(setting, "half_tv"))
    scores["text_tv_se"] = math.hypot(sampled.error(setting, "half_tv"), true.error(setting, "half_tv"))
    for name, side, cause in (("valid", sampled, "truth_forbids"), ("covered", true, "sampler_cuts")):
        if not sampled.mean(setting, cause) + true.mean(setting, cause):
            scores |= {name: 1.0, f"{name}_se": 0.0}
        elif length > 1:
            scores[f"{name}_se"] = error_of_a_share(side.error(setting, name), side.count)
    if length > 1 and _valid_texts(sampled, setting) < min(FEWEST_VALID, sampled.count - 0.5):
        scores["surprise_se"] = None
    return scores


def error_of_a_share(measured: float, texts: int) -> float:
    """If none of N texts counts towards a share, or all do, their spread is 0. The error is still about 1/N."""
    return max(measured, 1 / texts)


def _valid_texts(sampled: Moments, setting: int) -> float:
    """Returns the effective number of valid texts. A text can be partly valid, since its last token is not drawn."""
    squares = sampled.mean(setting, "valid_squared")
    return sampled.count * sampled.mean(setting, "valid") ** 2 / squares if squares else 0.0


def mean_of_results(results: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Returns the mean of several results of `run.score`, such as one per run or one per prompt."""
    if len(results) == 1:
        return dict(results[0])
    rows = [across_runs(each) for each in zip(*(result["samplers"] for result in results), strict=True)]
    return across_runs(results) | {"samplers": rows}


def across_runs(rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Returns the means of several runs' scores. An error is their spread, or the sampling error if larger."""
    merged = dict(rows[0])
    for name in merged.keys() & {*MEANINGS, "entropy", "loss", "floor", "kl"}:
        known = [row for row in rows if row[name] is not None]  # a run with no valid text has no surprise
        if len(known) < 2:
            merged |= {name: (known or rows)[0][name], f"{name}_se": None}
            continue
        values = [row[name] for row in known]
        errors = [row.get(f"{name}_se", 0.0) for row in known]
        merged[name] = statistics.fmean(values)
        if None in errors or len(known) < len(rows):
            merged[f"{name}_se"] = None
            continue
        # Each run draws its own texts, so those errors shrink in the mean. All runs share their windows.
        shares_windows = name in (*PER_TOKEN, "loss", "floor", "kl")
        sampling_error = statistics.fmean(errors) if shares_windows else math.hypot(*errors) / len(known)
        merged[f"{name}_se"] = max(statistics.stdev(values) / len(known) ** 0.5, sampling_error)
    return merged
