"""Draws the next token's probabilities as bars, with one panel per sampler setting and the truth marked.

Training draws this figure every epoch. So it is a few compound shapes, placed in inches: matplotlib's
axes, ticks and text objects would take ten times as long.
"""

import math
import string
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.textpath import text_to_path
from numpy.typing import NDArray
from torch import Tensor

from minigpt.plots import Picture
from minigpt.plots.fonts import add_legend, drawable, families_for, wrap_label
from minigpt.support.display import show_line

INK = "#1a1a1a"
FAINT = "#767676"
TRACK = "#eeeeee"
BAR = "#4c8ec9"
TRUTH = "#d1372c"
MOST_TAILS = 8
MOST_PANELS = 36
COLUMNS = 3
LONGEST_TITLE = 30  # in characters

# Sizes are in inches.
ROW_HEIGHT = 0.24
TRACK_WIDTH = 1.3
VALUE_WIDTH = 0.62
HEADING_HEIGHT = 0.42
TAIL_HEIGHT = 2.8
MARGIN = 0.15
FONT_SIZE = 0.15


class Tail(NamedTuple):
    probs: Tensor
    is_kept: Tensor


def draw_bars(
    title: str,
    names: Sequence[str],
    panels: Mapping[str, Sequence[float]],
    truth: Sequence[float] | None = None,
    tails: tuple[Tensor, Mapping[str, Tail]] | None = None,
) -> Figure:
    """Returns a figure with a panel of bars per label in `panels`, which gives a probability for each of the names.

    `truth` is marked on each bar. `tails` holds the model's probabilities (V,) and each setting's, to plot by rank.
    A long label is replaced by a letter, which a key under the title explains.
    """
    labels = list(panels)[:MOST_PANELS]
    if len(panels) > MOST_PANELS:
        title += f" (first {MOST_PANELS} settings)"
    names = [name[:20] for name in names]
    name_width = max(_text_width(name) for name in names) + 0.08
    panel_width = name_width + TRACK_WIDTH + VALUE_WIDTH
    panel_height = HEADING_HEIGHT + ROW_HEIGHT * len(names)
    width = 2 * MARGIN + max(min(len(labels), COLUMNS) * panel_width, 4.5)
    letters = _letters_for(labels)
    key = [
        ("" if place else letter, line)
        for label, letter in letters.items()
        for place, line in enumerate(wrap_label(show_line(label), int(10 * (width - 1))))
    ]
    panels_top = MARGIN + 0.25 + ROW_HEIGHT * len(key)
    height = MARGIN + panels_top + math.ceil(len(labels) / COLUMNS) * panel_height

    sheet = _Sheet()
    legend_width = 0 if truth is None else 0.7
    sheet.write(show_line(title), MARGIN, MARGIN + 0.1, room=width - 2 * MARGIN - legend_width)
    if truth is not None:
        sheet.box(width - MARGIN - 0.5, MARGIN + 0.1, 0.03, ROW_HEIGHT, TRUTH)
        sheet.write("truth", width - MARGIN - 0.42, MARGIN + 0.1, TRUTH)
    for row, (letter, line) in enumerate(key):
        y = MARGIN + 0.4 + row * ROW_HEIGHT
        sheet.write(letter, MARGIN, y)
        sheet.write(line, MARGIN + 0.35, y, room=width - 2 * MARGIN - 0.35)
    for panel, label in enumerate(labels):
        left = MARGIN + panel % COLUMNS * panel_width + name_width
        top = panels_top + panel // COLUMNS * panel_height + HEADING_HEIGHT
        sheet.write(letters.get(label, show_line(label)), left, top - 0.14, room=TRACK_WIDTH + VALUE_WIDTH)
        for row, (name, p) in enumerate(zip(names, panels[label], strict=True)):
            y = top + (row + 0.5) * ROW_HEIGHT
            sheet.write(name, left - 0.08 - _text_width(name), y)
            sheet.box(left, y, TRACK_WIDTH, 0.7 * ROW_HEIGHT, TRACK)
            sheet.box(left, y, TRACK_WIDTH * p, 0.7 * ROW_HEIGHT, BAR)
            number = "0" if p == 0 else "<.01" if p < 0.005 else f"{p:.2f}"
            sheet.write(number, left + TRACK_WIDTH + 0.06, y, INK if p >= 0.005 else FAINT)
            if truth is not None and truth[row] > 0:
                sheet.box(left + TRACK_WIDTH * truth[row] - 0.015, y, 0.03, 0.9 * ROW_HEIGHT, TRUTH)
    if tails is None:
        return sheet.figure(width, height)
    figure = sheet.figure(width, height + TAIL_HEIGHT)
    _draw_tail(figure, *tails, letters)
    return figure


def _letters_for(labels: Sequence[str]) -> dict[str, str]:
    """Returns a letter for each label that is too long to stand above a panel. After Z come AA, BB and so on."""
    too_long = [label for label in labels if len(show_line(label)) > LONGEST_TITLE]
    letters = [letter * count for count in (1, 2) for letter in string.ascii_uppercase]
    return dict(zip(too_long, letters, strict=False))


def _draw_tail(figure: Figure, before: Tensor, tails: Mapping[str, Tail], letters: Mapping[str, str]) -> None:
    """Plots probability against rank on log axes. A dot marks the last token that each setting keeps."""
    width, height = figure.get_size_inches()
    axes = figure.add_axes((0.8 / width, 0.55 / height, 1 - 2.5 / width, (TAIL_HEIGHT - 0.7) / height))
    ranking = before.argsort(descending=True, stable=True)
    ranks = np.unique(np.geomspace(1, int((before > 0).sum()), 400).round().astype(int))
    axes.loglog(ranks, before[ranking][ranks - 1], color=FAINT, linewidth=3, alpha=0.5, label="before")
    for label, (after, is_kept) in list(tails.items())[:MOST_TAILS]:
        last = int(after[ranking].nonzero()[-1]) + 1
        shown = np.append(ranks[ranks < last], last)
        values = after[ranking][shown - 1].numpy()
        values = np.where(values > 0, values, np.nan)  # a cut token leaves a gap in the line
        entry = f"{letters.get(label, show_line(label))}: {int(is_kept.sum()):,}"
        name = "\n".join(wrap_label(entry.replace("=", "= "), 21)).replace("= ", "=")  # it may break after an =
        axes.loglog(shown, values, "o-", markevery=[-1], markersize=4, linewidth=1, label=name)
    axes.set(xlabel="rank", ylabel="probability", ylim=(max(1e-10, axes.get_ylim()[0]), 1.5))
    axes.spines[["right", "top"]].set_visible(False)
    entries = [str(line.get_label()) for line in axes.lines]
    place = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
    add_legend(axes, list(axes.lines), entries, title="tokens kept", title_fontsize=8, **place)


def pixels(figure: Figure) -> NDArray[np.uint8]:
    """Returns the figure as an image (height, width, RGB)."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3]


@lru_cache(maxsize=4096)
def _outline(text: str) -> tuple[Path, float]:
    """Returns the outline of a line of text at font size 1, and its width. Most texts recur every epoch."""
    text = drawable(text)
    font = FontProperties(family=families_for(text), size=1)
    vertices, codes = text_to_path.get_text_path(font, text, ismath=False)
    points = np.reshape(vertices, (-1, 2)) / text_to_path.FONT_SCALE
    width = float(points[:, 0].max(initial=0))
    return Path(points, codes), width


def _text_width(text: str) -> float:
    """Returns the width in inches of a line of text at the usual font size."""
    _, width = _outline(text)
    return width * FONT_SIZE


class _Sheet:
    """A sheet collects shapes by colour. A shape's x is its left edge, and y is its middle, measured from the top."""

    def __init__(self) -> None:
        self.shapes: dict[str, list[Path]] = defaultdict(list, {TRACK: [], BAR: []})
        self.square = Path.unit_rectangle()

    def box(self, x: float, y: float, width: float, height: float, colour: str) -> None:
        self._place(self.square, (width, height), (x, -y - height / 2), colour)

    def write(self, text: str, x: float, y: float, colour: str = INK, room: float = np.inf) -> None:
        """Adds a line of text, which shrinks if it is wider than `room`."""
        path, width = _outline(text)
        size = min(FONT_SIZE, room / max(width, 1))
        self._place(path, (size, size), (x, -y - 0.35 * size), colour)

    def _place(self, path: Path, scale: tuple[float, float], shift: tuple[float, float], colour: str) -> None:
        self.shapes[colour].append(Path(np.asarray(path.vertices) * scale + shift, path.codes))

    def figure(self, width: float, height: float) -> Figure:
        figure = Picture(figsize=(width, height), dpi=100, facecolor="white")
        for colour, paths in self.shapes.items():
            whole = Path.make_compound_path(*paths)
            raised = Path(np.asarray(whole.vertices) + np.array((0, height)), whole.codes)  # matplotlib's y runs up
            patch = PathPatch(raised, color=colour, linewidth=0, snap=False)
            patch.set_transform(figure.dpi_scale_trans)
            figure.add_artist(patch)
        return figure
