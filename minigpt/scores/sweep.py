"""A table of scores as a figure, with a curve for each method."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from minigpt.decoding.sampler import Sampler
from minigpt.limits import InputError
from minigpt.plots.curves import Point, draw_curves
from minigpt.scores.meanings import MEANINGS, of_the_truth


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
        steps = [*sampler.steps, *filter(None, [sampler.search])]
        values = [step.value for step in steps] or [1]
        if row[x] is not None and row[y] is not None:
            point = Point(row[x], row[y], row[f"{x}_se"], row[f"{y}_se"], ", ".join(f"{value:g}" for value in values))
            curves.setdefault(" + ".join(step.name for step in steps) or "temperature", []).append((values, point))
    if not curves:
        raise InputError(f"No setting has both {x} and {y}. Choose other --axes.")
    ordered = {method: [point for _, point in sorted(points)] for method, points in curves.items()}
    truth = (of_the_truth(x, result["entropy"]), of_the_truth(y, result["entropy"]))
    return draw_curves(title, ordered, truth, f"{x}: {MEANINGS[x]}", f"{y}: {MEANINGS[y]}")
