"""Draws each setting's share of right answers against the tokens that it computes per question."""

import math
from collections.abc import Sequence
from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from minigpt.plots import Picture
from minigpt.plots.bars import FAINT
from minigpt.plots.curves import Point
from minigpt.plots.fonts import add_legend, make_literal, wrap_label
from minigpt.support.display import show_line

MARKERS = "os^DvP<X>"  # 9 shapes and 10 colours give 90 different pairs

# Sizes are in inches.
WIDTH = 6.4
PLOT_HEIGHT = 3.2
LINE_HEIGHT = 0.2
LABELS_HEIGHT = 0.65  # the x axis's numbers and name


def draw_accuracy(title: str, points: Sequence[Point], votes: Sequence[Point] = ()) -> Figure:
    """Returns a figure with a mark per point. A point's x is its tokens per question, and y is its share right.

    `votes` holds the settings' majority votes, under the same labels as in `points`. They are drawn hollow.
    The legend gives each mark's numbers, so that a mark which hides behind another can still be found.
    """
    labels = list(dict.fromkeys(point.label for point in (*points, *votes)))
    styles = {label: _style(place) for place, label in enumerate(labels)}
    entries = [_entry(label, points, votes) for label in labels]
    handles = [Line2D([], [], **styles[label]) for label in labels]
    if votes:
        entries.append("A hollow mark is the majority vote, at the cost of all its samples.")
        handles.append(Line2D([], [], linestyle="none", marker="o", color=FAINT, markerfacecolor="none"))
    heading = wrap_label(show_line(title), 80)
    if any(point.x_error is not None or point.y_error is not None for point in (*points, *votes)):
        heading.append("Bars are one standard error.")

    legend_height = LINE_HEIGHT * sum(len(entry.splitlines()) for entry in entries)
    bottom = legend_height + LABELS_HEIGHT
    height = bottom + PLOT_HEIGHT + LINE_HEIGHT * (len(heading) + 1)
    figure = Picture(figsize=(WIDTH, height))
    axes = figure.add_axes((0.11, bottom / height, 0.85, PLOT_HEIGHT / height))
    for point in points:
        _draw_mark(axes, point, styles[point.label])
    for vote in votes:
        _draw_mark(axes, vote, styles[vote.label] | {"markerfacecolor": "none", "markersize": 9})
    dearest = max((point.x + (point.x_error or 0) for point in (*points, *votes)), default=0)
    axes.set(xlim=(0, 1.08 * dearest or 1), ylim=(0, 1))
    axes.set_xlabel("tokens computed per question", fontsize=9)
    axes.set_ylabel("accuracy: the share of answers that are right", fontsize=9)
    axes.spines[["right", "top"]].set_visible(False)
    axes.tick_params(labelsize=8)

    make_literal(figure.text(0.02, 1 - 0.1 / height, "\n".join(heading), va="top", fontsize=9))
    corner = (0.02, (legend_height + 0.1) / height)
    add_legend(figure, handles, entries, loc="upper left", bbox_to_anchor=corner)
    return figure


def _style(place: int) -> dict[str, Any]:
    colour = colormaps["tab10"](place % 10)
    return {"color": colour, "marker": MARKERS[place % len(MARKERS)], "linestyle": "none", "alpha": 0.8}


def _entry(label: str, points: Sequence[Point], votes: Sequence[Point]) -> str:
    """Returns a setting's text in the legend, such as `T=1: 0.40 for 25 tokens, vote 0.55 for 200 tokens`."""
    numbers = [
        f"{kind}{point.y:.2f} for {point.x:,.0f} tokens"
        for kind, marks in (("", points), ("vote ", votes))
        for point in marks
        if point.label == label
    ]
    return "\n".join(wrap_label(f"{show_line(label)}: {', '.join(numbers)}", 85))


def _draw_mark(axes: Axes, point: Point, style: dict[str, Any]) -> None:
    # Matplotlib draws no bar for NaN.
    x_error = math.nan if point.x_error is None else point.x_error
    y_error = math.nan if point.y_error is None else point.y_error
    marks = axes.errorbar([point.x], [point.y], [y_error], [x_error], elinewidth=0.8, **style)
    marks.lines[0].set_clip_on(False)  # a mark at 0 or 1 is drawn whole
