"""Draws attention weights as heat maps, with a row of panels per layer and a column per head."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from numpy.typing import NDArray

from minigpt.plots import Picture
from minigpt.plots.fonts import drawable, make_literal
from minigpt.support.display import show_line

MOST_NAMED = 32  # with more tokens than this, their names would overlap
LONGEST_NAME = 12  # characters
# Sizes are in inches.
LEFT, RIGHT, TOP, BOTTOM, GAP = 1.3, 0.9, 0.9, 1.1, 0.12
LARGEST_GRID = 30


def draw_attention(title: str, names: Sequence[str], weights: NDArray[Any]) -> Figure:
    """`weights` is (layers, heads, T, T). A row is the token that looks, and a column the one that it sees."""
    layers, heads, count, _ = weights.shape
    side = min(max(1.2, 3.2 / heads**0.5, 0.11 * min(count, MOST_NAMED)), LARGEST_GRID / max(layers, heads))
    width, height = LEFT + RIGHT + heads * (side + GAP), TOP + BOTTOM + layers * (side + GAP)
    figure = Picture(figsize=(width, height))
    places, labels = _ticks(names)
    font_size = min(8, 60 * side / len(places))
    rotation = 90 if max(map(len, labels)) > 1 else 0
    is_later = ~np.tri(count, dtype=bool)
    colours = colormaps["Blues"].with_extremes(bad="0.85")
    square_root = PowerNorm(0.5, vmin=0, vmax=1)  # a long row's weights are small, and would all look white
    for layer in range(layers):
        for head in range(heads):
            left, bottom = LEFT + head * (side + GAP), BOTTOM + (layers - 1 - layer) * (side + GAP)
            axes = figure.add_axes((left / width, bottom / height, side / width, side / height), xticks=[], yticks=[])
            image = axes.imshow(np.ma.array(weights[layer, head], mask=is_later), cmap=colours, norm=square_root)
            if layer == 0:
                axes.set_title(f"head {head + 1}", fontsize=9)
            if head == 0:
                axes.set_ylabel(f"layer {layer + 1}", fontsize=9)
                axes.set_yticks(places, labels, fontsize=font_size)
            if layer == layers - 1:
                axes.set_xticks(places, labels, fontsize=font_size, rotation=rotation)
            for label in (*axes.get_xticklabels(), *axes.get_yticklabels()):
                make_literal(label)
    scale = figure.add_axes((1 - (RIGHT - 0.15) / width, 1 - (TOP + GAP + side) / height, 0.12 / width, side / height))
    figure.colorbar(image, cax=scale, ticks=[0, 0.05, 0.2, 0.5, 1]).ax.tick_params(labelsize=8)
    heading = (
        f"{show_line(title)}\n"
        "Each row shows what that token attends to. The last row makes the next token.\n"
        "Grey marks later tokens, which a token cannot see."
    )
    make_literal(figure.text(0.1 / width, 1 - 0.1 / height, heading, va="top", fontsize=9))
    return figure


def _ticks(names: Sequence[str]) -> tuple[list[int], list[str]]:
    """Returns the places to label, and their labels: every token's name or, for a long prompt, a few numbers."""
    if len(names) > MOST_NAMED:
        places = np.linspace(0, len(names) - 1, 5).round().astype(int).tolist()
        return places, [str(place + 1) for place in places]
    labels = [drawable(name) for name in names]
    short = [label if len(label) <= LONGEST_NAME else label[: LONGEST_NAME - 1] + "…" for label in labels]
    return list(range(len(names))), short
