"""The figures: bars of the next token's probabilities, and each method's curve across a sweep."""

import io
from pathlib import Path

from matplotlib.figure import Figure

from minigpt.support.files import require_picture, write_output


class Picture(Figure):
    """A figure that a notebook shows without pyplot."""

    def _repr_png_(self) -> bytes:
        self.savefig(data := io.BytesIO(), format="png")
        return data.getvalue()


def save(figure: Figure, path: Path) -> None:
    figure.savefig(data := io.BytesIO(), format=require_picture(path), dpi=200)
    write_output(path, data.getvalue())
