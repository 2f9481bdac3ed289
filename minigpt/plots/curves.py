"""Draws one score against another, with one panel per curve and the other curves behind it in grey."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator

from minigpt.plots import Picture
from minigpt.plots.bars import BAR, INK, TRUTH
from minigpt.plots.fonts import drawable, make_literal, wrap_label
from minigpt.support.display import show_line

# Sizes are in inches.
PANEL_WIDTH = 2.3
PANEL_HEIGHT = 1.9
LEFT = 0.95
RIGHT = 0.15
TOP = 0.75
BOTTOM = 0.75
COST_HEIGHT = 2.3
LINE_HEIGHT = 0.15


class Point(NamedTuple):
    """A point holds one setting's two scores and their standard errors. An error of None draws no bar."""

    x: float
    y: float
    x_error: float | None
    y_error: float | None
    label: str


def draw_curves(
    title: str,
    curves: Mapping[str, Sequence[Point]],
    truth: tuple[float, float],
    x_label: str,
    y_label: str,
    by_cost: Mapping[str, Sequence[Point]] | None = None,
) -> Figure:
    """Returns a figure with one panel per method in `curves`. A star marks `truth`, the true distribution's scores.

    `by_cost` holds searches, as (tokens, surprise). They get a row of panels below, with axes of their own.
    """
    columns = 2 if len(curves) == 4 else min(len(curves), 4 if len(curves) > 9 else 3)
    rows = math.ceil(len(curves) / columns)
    zoom = 1 if len(curves) > 4 else max(1.3, 2.2 / len(curves) ** 0.5)
    titles = {method: wrap_label(show_line(method), int(13 * PANEL_WIDTH * zoom)) for method in curves}
    extra = LINE_HEIGHT * (max(map(len, titles.values())) - 1)  # each row needs this room for titles that wrap
    width = LEFT + RIGHT + columns * PANEL_WIDTH * zoom
    height = TOP + BOTTOM + rows * (PANEL_HEIGHT * zoom + extra)
    figure: Figure | SubFigure
    if by_cost:
        whole = Picture(figsize=(width, height + COST_HEIGHT))
        figure, below = whole.subfigures(2, squeeze=False, height_ratios=(height, COST_HEIGHT))[:, 0]
        _draw_by_cost(below, by_cost, width)
    else:
        whole = figure = Picture(figsize=(width, height))
    margins = {"left": LEFT / width, "right": 1 - RIGHT / width, "bottom": BOTTOM / height}
    gap = 0.25 + 1.25 * extra / (PANEL_HEIGHT * zoom)  # as a fraction of a panel's height
    grid = figure.add_gridspec(rows, columns, wspace=0.08, hspace=gap, top=1 - (TOP + extra) / height, **margins)

    all_points = [point for points in curves.values() for point in points]
    x_limits = _axis_limits([truth[0], *(p.x + side * (p.x_error or 0) for p in all_points for side in (-1, 1))])
    y_limits = _axis_limits([truth[1], *(p.y + side * (p.y_error or 0) for p in all_points for side in (-1, 1))])
    lines = [[(point.x, point.y) for point in points] for points in curves.values()]
    leftmost = min(all_points, key=lambda point: (point.x, point.y))
    rightmost = max(all_points, key=lambda point: (point.x, point.y))
    rising = rightmost.y > leftmost.y
    for i, (method, points) in enumerate(curves.items()):
        axes = figure.add_subplot(grid[i], xlim=x_limits, ylim=y_limits)
        axes.add_collection(LineCollection(lines, color="#d4d4d4", linewidth=0.8))
        _draw_curve(axes, points)
        axes.plot(*truth, "*", color=TRUTH, markersize=10, label="the truth")
        _label_some(axes, points, rising)
        make_literal(axes.set_title("\n".join(titles[method]), loc="left", fontsize=9, pad=3, y=1))
        axes.spines[["right", "top"]].set_visible(False)
        axes.tick_params(labelsize=8, labelleft=i % columns == 0, labelbottom=i + columns >= len(curves))
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.yaxis.set_major_locator(MaxNLocator(4))
    figure.legend(*axes.get_legend_handles_labels(), loc="upper right", frameon=False, fontsize=9, handletextpad=0)
    heading = textwrap.shorten(drawable(show_line(title)), int(13 * width) - 12, placeholder="…")
    if any(point.x_error is not None or point.y_error is not None for point in all_points):
        heading += "\nBars are one standard error."
    make_literal(figure.text(0.1 / width, 1 - 0.1 / height, heading, va="top", fontsize=9))
    make_literal(figure.supxlabel(x_label, y=0.12 / height, fontsize=9))
    make_literal(figure.supylabel(textwrap.fill(y_label, int(12 * height)), x=0.1 / width, fontsize=9))
    return whole


def _draw_by_cost(figure: SubFigure, curves: Mapping[str, Sequence[Point]], width: float) -> None:
    margins = {"left": LEFT / width, "right": 1 - RIGHT / width, "top": 0.88, "bottom": 0.22}
    (panels,) = figure.subplots(1, len(curves), squeeze=False, sharey=True, gridspec_kw=margins)
    for axes, (method, points) in zip(panels, curves.items(), strict=True):
        _draw_curve(axes, points)
        axes.set_xlim(0, 1.15 * max(point.x for point in points))
        axes.margins(y=0.15)
        make_literal(axes.set_title(show_line(method), loc="left", fontsize=9, pad=3))
        axes.set_xlabel("tokens: the cost of one text", fontsize=9)
        axes.spines[["right", "top"]].set_visible(False)
        axes.tick_params(labelsize=8)
    for axes, points in zip(panels, curves.values(), strict=True):
        axes.get_ylim()  # this settles the shared limits, which the labels need
        _label_some(axes, points, rising=False)
    panels[0].set_ylabel("surprise", fontsize=9)


def _draw_curve(axes: Axes, points: Sequence[Point]) -> None:
    x = [point.x for point in points]
    y = [point.y for point in points]
    # Matplotlib draws no bar for NaN.
    x_errors = [math.nan if point.x_error is None else point.x_error for point in points]
    y_errors = [math.nan if point.y_error is None else point.y_error for point in points]
    axes.errorbar(x, y, y_errors, x_errors, "o-", color=BAR, markersize=3, linewidth=1.3, elinewidth=0.7)


def _axis_limits(values: Sequence[float]) -> tuple[float, float]:
    """Returns limits that hold all the values, with a margin."""
    lowest, highest = float(np.nanmin(values)), float(np.nanmax(values))
    margin = 0.09 * (highest - lowest) or 0.05
    return lowest - margin, highest + margin


def _label_some(axes: Axes, points: Sequence[Point], rising: bool) -> None:
    """Labels the curve's two ends, and then each point that has room. Each label stands off the curve."""
    taken = np.empty((0, 2))
    for point in (points[0], points[-1], *points[1:-1]):
        place = axes.transLimits.transform((point.x, point.y))  # as fractions of the panel
        crowded = (abs(taken - place) < (0.26, 0.09)).all(1).any()
        if crowded:
            continue
        x, y = place
        taken = np.vstack((taken, place))
        below = y > 0.12
        right = x < 0.12 or (below == rising and x < 0.9)
        offset = (3 if right else -3, -4 if below else 4)
        label = axes.annotate(point.label, (point.x, point.y), offset, textcoords="offset points")
        label.set(fontsize=7, color=INK, ha="left" if right else "right", va="top" if below else "bottom")
        make_literal(label)
