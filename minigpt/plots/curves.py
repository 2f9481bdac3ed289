"""One score against another, with a panel for each method. The others stand behind it in grey, for comparison."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from minigpt.plots import Picture
from minigpt.plots.bars import BAR, INK, TRUTH
from minigpt.support.display import show_line

PANEL, LEFT, RIGHT, TOP, BOTTOM = (2.3, 1.9), 0.95, 0.15, 0.75, 0.75  # inches


class Point(NamedTuple):
    x: float
    y: float
    x_error: float
    y_error: float
    label: str


def draw_curves(
    title: str, curves: Mapping[str, Sequence[Point]], truth: tuple[float, float], x_label: str, y_label: str
) -> Figure:
    columns = min(len(curves), 4 if len(curves) > 9 else 3)
    rows, zoom = math.ceil(len(curves) / columns), 1 if len(curves) > 3 else 2.2 / len(curves) ** 0.5
    width, height = LEFT + RIGHT + columns * PANEL[0] * zoom, TOP + BOTTOM + rows * PANEL[1] * zoom
    figure = Picture(figsize=(width, height))
    margins = {"left": LEFT / width, "right": 1 - RIGHT / width, "top": 1 - TOP / height, "bottom": BOTTOM / height}
    grid = figure.add_gridspec(rows, columns, wspace=0.08, hspace=0.25, **margins)

    everything = [point for points in curves.values() for point in points]
    x_limits = _fitted([truth[0], *(p.x + side * p.x_error for p in everything for side in (-1, 1))])
    y_limits = _fitted([truth[1], *(p.y + side * p.y_error for p in everything for side in (-1, 1))])
    rising = max(everything).y > min(everything).y
    for i, (method, points) in enumerate(curves.items()):
        axes = figure.add_subplot(grid[i], xlim=x_limits, ylim=y_limits)
        axes.add_collection(
            LineCollection([[p[:2] for p in each] for each in curves.values()], color="#d4d4d4", linewidth=0.8)
        )
        x, y, x_error, y_error, _ = zip(*points, strict=True)
        axes.errorbar(x, y, y_error, x_error, "o-", color=BAR, markersize=3, linewidth=1.3, elinewidth=0.7)
        axes.plot(*truth, "*", color=TRUTH, markersize=10, label="the truth")
        _label_some(axes, points, rising)
        axes.set_title(_plain(method), loc="left", fontsize=9, pad=3, y=1)
        axes.spines[["right", "top"]].set_visible(False)
        axes.tick_params(labelsize=8, labelleft=i % columns == 0, labelbottom=i + columns >= len(curves))
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.yaxis.set_major_locator(MaxNLocator(4))
    figure.legend(*axes.get_legend_handles_labels(), loc="upper right", frameon=False, fontsize=9, handletextpad=0)
    heading = textwrap.shorten(_plain(title), int(13 * width) - 12, placeholder="…") + "\nBars are one standard error."
    figure.text(0.1 / width, 1 - 0.1 / height, heading, va="top", fontsize=9)
    figure.supxlabel(x_label, y=0.12 / height, fontsize=9)
    figure.supylabel(textwrap.fill(y_label, int(12 * height)), x=0.1 / width, fontsize=9)
    return figure


def _fitted(values: Sequence[float]) -> tuple[float, float]:
    margin = 0.09 * (max(values) - min(values)) or 0.05
    return min(values) - margin, max(values) + margin


def _label_some(axes: Axes, points: Sequence[Point], rising: bool) -> None:
    """The ends first, and then each point that has room. A label stands off the curve, on a side that has room."""
    taken = np.empty((0, 2))
    for point in (points[0], points[-1], *points[1:-1]):
        x, y = place = axes.transLimits.transform(point[:2])
        if (abs(taken - place) < (0.26, 0.09)).all(1).any():
            continue
        taken = np.vstack((taken, place))
        below = y > 0.12
        right = x < 0.12 or (below == rising and x < 0.9)
        side = {"ha": "left" if right else "right", "va": "top" if below else "bottom"}
        offset = (3 if right else -3, -4 if below else 4)
        axes.annotate(point.label, point[:2], offset, textcoords="offset points", fontsize=7, color=INK, **side)  # type: ignore[arg-type]


def _plain(text: str) -> str:
    """Keeps a name out of mathtext, and within the default font, which ends after the alphabets of Europe."""
    return "".join(c if c < "\u0500" or c == "…" else f"U+{ord(c):04X} " for c in show_line(text)).replace("$", r"\$")
