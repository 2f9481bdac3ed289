"""A table of scores as a figure, with a curve for each method."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from minigpt.decoding.options import SEARCHES
from minigpt.decoding.sampler import Sampler
from minigpt.decoding.user_stages import name_of
from minigpt.limits import InputError
from minigpt.plots.curves import Point, draw_curves
from minigpt.scores.names import MEANINGS, of_the_truth


def draw_sweep(
    title: str, samplers: Sequence[Sampler], result: Mapping[str, Any], axes: Sequence[str] | None = None
) -> Figure:
    """`result` is `run.score(samplers)`."""
    rows = result["samplers"]
    x, y = axes or (
        "diversity",
        "surprise" if all(row["valid"] == 1 and not row["valid_se"] for row in rows) else "valid",
    )
    curves: dict[str, list[tuple[list[float], Point]]] = {}
    for sampler, row in zip(samplers, rows, strict=True):
        methods = [*sampler.stages, *(name for name in SEARCHES if name in sampler.setting)] or ["temperature"]
        values = [getattr(sampler, each) if isinstance(each, str) else sampler.custom[each] for each in methods]
        names = [each if isinstance(each, str) else name_of(each) for each in methods]
        if row[x] is not None and row[y] is not None:
            point = Point(row[x], row[y], row[f"{x}_se"], row[f"{y}_se"], ", ".join(f"{value:g}" for value in values))
            curves.setdefault(" + ".join(names), []).append((values, point))
    if not curves:
        raise InputError(f"No setting has both {x} and {y}. Choose other --axes.")
    ordered = {
        method: [point for _, point in sorted(points, key=lambda each: each[0])] for method, points in curves.items()
    }
    truth = (of_the_truth(x, result["entropy"]), of_the_truth(y, result["entropy"]))
    return draw_curves(title, ordered, truth, f"{x}: {MEANINGS[x]}", f"{y}: {MEANINGS[y]}")
