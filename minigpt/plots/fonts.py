"""Chooses fonts for users' text, so that no character is drawn as an empty box."""

import re
import textwrap
from collections.abc import Sequence
from functools import cache
from typing import Any

from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

DEFAULT_FAMILY = "DejaVu Sans"  # it ships with matplotlib


def drawable(text: str) -> str:
    """Returns the text, with a code point such as U+B2C8 in place of each character that no installed font has."""
    return "".join(c if c == "\n" or _family_with(c) else f"U+{ord(c):04X}" for c in text)


def families_for(text: str) -> list[str]:
    """Returns the font families that the text needs. Matplotlib takes each character from the first that has it."""
    fallbacks = {_family_with(character) for character in text if character != "\n"}
    return [DEFAULT_FAMILY, *sorted(family for family in fallbacks if family and family != DEFAULT_FAMILY)]


def make_literal(label: Text) -> None:
    """Makes a matplotlib label show its text as typed: in fonts that have its characters, and never as mathtext."""
    text = drawable(label.get_text())
    label.set(text=text, fontfamily=families_for(text), parse_math=False)


def add_legend(parent: Axes | Figure, handles: Sequence[Artist], entries: Sequence[str], **options: Any) -> None:
    """Adds a legend that shows each entry as typed. Matplotlib itself may drop one that starts with an underscore."""
    legend = parent.legend(handles, [""] * len(entries), frameon=False, fontsize=8, **options)
    for label, entry in zip(legend.get_texts(), entries, strict=True):
        label.set_text(entry)
        make_literal(label)


def wrap_label(label: str, width: int) -> list[str]:
    """Splits a label into lines of at most `width` characters, after a comma or a space where there is one."""
    lines = [""]
    for part in re.split(r"(?<=[, ])", drawable(label)):
        for piece in textwrap.wrap(part, width, drop_whitespace=False):
            if len(lines[-1] + piece) > width:
                lines.append("")
            lines[-1] += piece
    return [line.rstrip() for line in lines]


@cache
def _family_with(character: str) -> str | None:
    if ord(character) in _code_points_in(font_manager.findfont(DEFAULT_FAMILY)):
        return DEFAULT_FAMILY
    for file in _system_fonts():
        if ord(character) in _code_points_in(file):
            return _register(file)
    return None


@cache
def _register(file: str) -> str:
    """Gives a font file a family of its own, and returns that family's name.

    The font's real family could lead matplotlib to another face, which lacks the character. It is also unknown
    to matplotlib if the font was installed after matplotlib cached its list.
    """
    font_manager.fontManager.ttflist.append(font_manager.FontEntry(fname=file, name=file, size="scalable"))
    return file


@cache
def _system_fonts() -> list[str]:
    """Returns the installed font files, plain faces first. Last Resort is left out, since it draws only boxes."""

    def count_styles(file: str) -> int:
        return sum(style in file.lower() for style in ("bold", "italic", "oblique", "serif"))

    files = [file for file in font_manager.findSystemFonts() if "lastresort" not in file.lower()]
    return sorted(files, key=lambda file: (count_styles(file), file))


@cache
def _code_points_in(file: str) -> frozenset[int]:
    """Returns the code points that matplotlib can draw from a font file. Bitmap and emoji fonts give none."""
    try:
        font = FT2Font(file)
    except (OSError, RuntimeError):
        return frozenset()
    if not font.scalable or "Emoji" in font.family_name:
        return frozenset()
    return frozenset(font.get_charmap())
