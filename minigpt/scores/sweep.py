"""A table of scores as a figure, with a curve for each method."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from minigpt.decoding.options import SEARCHES, stage_label
from minigpt.decoding.sampler import Sampler
from minigpt.decoding.steering import TEXT_FIELDS
from minigpt.decoding.user_stages import name_of
from minigpt.limits import InputError
from minigpt.plots.curves import Point, draw_curves
from minigpt.scores.names import MEANINGS, of_the_truth


def draw_sweep(
    title: str, samplers: Sequence[Sampler], result: Mapping[str, Any], axes: Sequence[str] | None = None
) -> Figure:
    """`result` is `run.score(samplers)`."""
    rows = result["samplers"]
    is_all_valid = all(row["valid"] == 1 and not row["valid_se"] for row in rows if row["diversity"] is not None)
    x, y = axes or ("diversity", "surprise" if is_all_valid else "valid")
    pairs = list(zip(samplers, rows, strict=True))
    curves = _curves(pairs, x, y)
    # A search has no diversity, so its panel shows what its cost buys.
    by_cost = _curves([(sampler, row) for sampler, row in pairs if row[x] is None], "tokens", "surprise")
    if not curves and not by_cost:
        raise InputError(f"No setting has both {x} and {y}. Choose other --axes.")
    truth = (of_the_truth(x, result["entropy"]), of_the_truth(y, result["entropy"]))
    if not curves:
        x, y, curves, by_cost, truth = "tokens", "surprise", by_cost, {}, (math.nan, result["entropy"])
    return draw_curves(title, curves, truth, f"{x}: {MEANINGS[x]}", f"{y}: {MEANINGS[y]}", by_cost)


def _curves(pairs: Sequence[tuple[Sampler, Mapping[str, Any]]], x: str, y: str) -> dict[str, list[Point]]:
    """Returns each method's points, in the order of its values. Bans and patterns are in its name."""
    curves: dict[str, list[tuple[list[float], Point]]] = {}
    for sampler, row in pairs:
        if row[x] is None or row[y] is None:
            continue
        stages = [stage for stage in sampler.stages if stage not in ("constraint", "logit_bias")]
        methods = [*stages, *(name for name in SEARCHES if name in sampler.setting)] or ["temperature"]
        values = [getattr(sampler, each) if isinstance(each, str) else sampler.custom[each] for each in methods]
        names = [each if isinstance(each, str) else name_of(each) for each in methods]
        names += [stage_label(sampler, name) for name in TEXT_FIELDS if name in sampler.setting]
        point = Point(row[x], row[y], row[f"{x}_se"], row[f"{y}_se"], ", ".join(f"{value:g}" for value in values))
        curves.setdefault(" + ".join(names), []).append((values, point))
    return {name: [point for _, point in sorted(points, key=lambda each: each[0])] for name, points in curves.items()}
