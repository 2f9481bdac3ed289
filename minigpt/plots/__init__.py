"""The figures: bars of the next token's probabilities, each method's curve across a sweep, and accuracy by cost."""

import io
from pathlib import Path

from matplotlib.figure import Figure

from minigpt.support.files import require_picture, write_output


class Picture(Figure):
    """A figure that a notebook shows without pyplot."""

    def _repr_png_(self) -> bytes:
        data = io.BytesIO()
        self.savefig(data, format="png")
        return data.getvalue()


def save(figure: Figure, path: Path) -> None:
    """Writes the figure as PNG, PDF or SVG, whichever the path's suffix names."""
    data = io.BytesIO()
    figure.savefig(data, format=require_picture(path), dpi=200)
    write_output(path, data.getvalue())
