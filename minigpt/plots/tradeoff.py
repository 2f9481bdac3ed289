"""What each sampler lets in against what it loses, with a curve for each method."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from minigpt.support.display import show_line

LINEAR_BELOW = 1e-6  # the axes are logarithmic, but 0 must have a place


def draw_tradeoff(title: str, samplers: Sequence[Any], scores: Sequence[Mapping[str, Any]]) -> Figure:
    methods: dict[str, list[tuple[Any, Mapping[str, Any]]]] = {}
    for sampler, row in zip(samplers, scores, strict=True):
        methods.setdefault(" + ".join(stage.name for stage in sampler.steps) or "temperature", []).append(
            (sampler, row)
        )

    figure = Figure(figsize=(8.5, 5.2), layout="constrained")
    axes = figure.add_subplot()
    for (method, points), marker in zip(methods.items(), itertools.cycle("osD^vP*X"), strict=False):
        points.sort(key=lambda point: [stage.value for stage in point[0].steps] or [1])
        lost, impossible = ([row[name] for _, row in points] for name in ("lost", "impossible"))
        label = f"{_plain(method)}: {_value(points[0][0])}" + f" to {_value(points[-1][0])}" * (len(points) > 1)
        axes.plot(lost, impossible, marker=marker, markersize=5, linewidth=1.2, alpha=0.8, label=label, clip_on=False)
    axes.set_xscale("symlog", linthresh=1e-4, linscale=0.4)
    axes.set_yscale("symlog", linthresh=LINEAR_BELOW, linscale=0.5)
    axes.set(xlim=(0, 1), ylim=(0, 1))
    axes.set_xlabel("lost: the share of the language that it can never write")
    axes.set_ylabel("impossible: how often it writes what is forbidden")
    hint = "Nearer the bottom left is better. Temperature cuts nothing, so judge it by tv."
    axes.set_title(f"{_plain(title)}\n{hint}", loc="left", fontsize=10)
    axes.spines[["left", "bottom"]].set_position(("outward", 8))
    axes.spines[["right", "top"]].set_visible(False)
    axes.grid(color="#e6e6e6")
    figure.legend(loc="outside right center", frameon=False, fontsize=9)
    return figure


def _value(sampler: Any) -> str:
    return ", ".join(f"{stage.value:g}" for stage in sampler.steps) or "1"


def _plain(text: str) -> str:
    """Keeps a name out of mathtext, and within the default font, which ends after the alphabets of Europe."""
    return "".join(c if c < "\u0500" else f"U+{ord(c):04X} " for c in show_line(text)).replace("$", r"\$")
