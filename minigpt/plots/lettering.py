"""Users' text as outlines, in whichever installed font has each character. None is drawn as an empty box."""

from functools import cache

import numpy as np
from matplotlib import font_manager
from matplotlib.font_manager import FontProperties
from matplotlib.ft2font import FT2Font
from matplotlib.path import Path
from matplotlib.textpath import text_to_path

DEFAULT_FONT = font_manager.findfont("DejaVu Sans")  # it ships with matplotlib


@cache
def drawable(text: str) -> str:
    """The text, with a code point such as U+B2C8 in place of any character that no font has."""
    return "".join(c if _font_with(c) else f"U+{ord(c):04X}" for c in text)


@cache
def outline(text: str) -> tuple[Path, float]:
    """The shapes of a line of text one unit high, and its width. Laying out cached glyphs is quick."""
    paths, x = [], 0.0
    for character in drawable(text):
        glyph, advance = _glyph(character)
        paths.append(Path(glyph.vertices + np.array((x, 0)), glyph.codes))
        x += advance
    return Path.make_compound_path(*paths), x


@cache
def _glyph(character: str) -> tuple[Path, float]:
    font = FontProperties(fname=_font_with(character), size=1)
    advance, _, _ = text_to_path.get_text_width_height_descent(character, font, ismath=False)
    if character == " ":
        return Path(np.empty((0, 2))), advance
    vertices, codes = text_to_path.get_text_path(font, character, ismath=False)
    return Path(np.reshape(vertices, (-1, 2)) / text_to_path.FONT_SCALE, codes), advance


@cache
def _font_with(character: str) -> str | None:
    if ord(character) in _characters_of(DEFAULT_FONT):
        return DEFAULT_FONT
    return next((file for file in _system_fonts() if ord(character) in _characters_of(file)), None)


@cache
def _system_fonts() -> list[str]:
    """Plain faces first. macOS's Last Resort font draws a box for everything."""
    files = [file for file in font_manager.findSystemFonts() if "lastresort" not in file.lower()]
    return sorted(
        files, key=lambda file: (sum(word in file.lower() for word in ("bold", "italic", "oblique", "serif")), file)
    )


@cache
def _characters_of(file: str) -> frozenset[int]:
    try:
        font = FT2Font(file)
    except (OSError, RuntimeError):
        return frozenset()
    return frozenset(font.get_charmap() if font.scalable and "Emoji" not in font.family_name else ())
