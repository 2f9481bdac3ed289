"""Draws attention weights as heat maps, with a row of panels per layer and a column per head."""

from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure
from numpy.typing import NDArray

from minigpt.plots import Picture
from minigpt.plots.fonts import make_literal
from minigpt.support.display import show_line

MOST_NAMED = 32  # with more tokens than this, their names would overlap
# Sizes are in inches.
LEFT, RIGHT, TOP, BOTTOM, GAP = 1.3, 0.9, 0.8, 1.1, 0.08
LARGEST_GRID = 30


def draw_attention(title: str, names: Sequence[str], weights: NDArray[Any]) -> Figure:
    """`weights` is (layers, heads, T, T). In each panel, a row is the token that looks, and a column the one it sees."""
    layers, heads, count, _ = weights.shape
    side = min(max(1.2, 3.2 / heads**0.5, 0.11 * min(count, MOST_NAMED)), LARGEST_GRID / max(layers, heads))
    width, height = LEFT + RIGHT + heads * (side + GAP), TOP + BOTTOM + layers * (side + GAP)
    figure = Picture(figsize=(width, height))
    places = range(count) if count <= MOST_NAMED else range(0)
    font_size = min(8, 60 * side / count)
    for layer in range(layers):
        for head in range(heads):
            left, bottom = LEFT + head * (side + GAP), BOTTOM + (layers - 1 - layer) * (side + GAP)
            axes = figure.add_axes((left / width, bottom / height, side / width, side / height), xticks=[], yticks=[])
            image = axes.imshow(weights[layer, head], cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
            if layer == 0:
                axes.set_title(f"head {head + 1}", fontsize=9)
            if head == 0:
                axes.set_ylabel(f"layer {layer + 1}", fontsize=9)
                axes.set_yticks(places, [names[i][:12] for i in places], fontsize=font_size)
            if layer == layers - 1:
                axes.set_xticks(places, [names[i][:12] for i in places], fontsize=font_size, rotation=90)
            for label in (*axes.get_xticklabels(), *axes.get_yticklabels()):
                make_literal(label)
    scale = figure.add_axes((1 - (RIGHT - 0.15) / width, 1 - (TOP + GAP + side) / height, 0.12 / width, side / height))
    figure.colorbar(image, cax=scale).ax.tick_params(labelsize=8)
    heading = f"{show_line(title)}\nEach row shows what that token attends to. The last row makes the next token."
    make_literal(figure.text(0.1 / width, 1 - 0.1 / height, heading, va="top", fontsize=9))
    return figure
