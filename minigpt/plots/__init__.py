"""The figures: bars of the next token's probabilities, and the trade-off between samplers."""

import io
from pathlib import Path

from matplotlib.figure import Figure

from minigpt.support.files import write_output

FORMATS = ("png", "pdf", "svg")


class Picture(Figure):
    """A figure that a notebook shows without pyplot."""

    def _repr_png_(self) -> bytes:
        self.savefig(data := io.BytesIO(), format="png")
        return data.getvalue()


def save(figure: Figure, path: Path) -> None:
    kind = path.suffix[1:].lower()
    if kind not in FORMATS:
        raise ValueError(f"Cannot draw to {path}. End its name in .png, .pdf or .svg.")
    data = io.BytesIO()
    figure.savefig(data, format=kind, dpi=200)
    write_output(path, data.getbuffer())
