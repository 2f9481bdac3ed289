"""Figures show users' text as typed, and draw only the error bars that exist."""

import numpy as np
import pytest
import torch
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen

from minigpt.plots import fonts, save
from minigpt.plots.bars import Tail, draw_bars, pixels
from minigpt.plots.curves import Point, draw_curves

pytestmark = pytest.mark.filterwarnings("error:Glyph .* missing")


def bars_with(text):
    return draw_bars("", [text], {"T=1": [1.0]})


def tail_with(text):
    probs = torch.tensor([0.7, 0.3])
    return draw_bars("", ["a", "b"], {text: [0.7, 0.3]}, tails=(probs, {text: Tail(probs, probs > 0)}))


def curves_with(text):
    return draw_curves(text, {text: [Point(0, 0, 0.1, 0.1, text)]}, (1, 1), text, text)


every_figure = pytest.mark.parametrize("draw", [bars_with, tail_with, curves_with])


def test_a_character_that_no_font_has_is_named():
    assert fonts.drawable("ığş\U0010fffd") == "ığşU+10FFFD"


@every_figure
def test_a_character_is_drawn_or_named_but_never_a_box(draw):
    assert not np.array_equal(pixels(draw("니")), pixels(draw("는")))


@every_figure
def test_text_is_never_read_as_mathtext(draw):
    assert not np.array_equal(pixels(draw("$x^$")), pixels(draw("$y^$")))  # mathtext would refuse both


@every_figure
def test_a_character_is_drawn_in_any_installed_font_that_has_it(draw, tmp_path, monkeypatch):
    character = "\U00030000"
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    pen.lineTo((400, 800))
    pen.lineTo((800, 0))
    pen.closePath()
    font = FontBuilder(unitsPerEm=1000)
    font.setupGlyphOrder([".notdef", "triangle"])
    font.setupCharacterMap({ord(character): "triangle"})
    font.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "triangle": pen.glyph()})
    font.setupHorizontalMetrics({".notdef": (800, 0), "triangle": (800, 0)})
    font.setupHorizontalHeader(ascent=800, descent=-200)
    font.setupNameTable({"familyName": "Triangle", "styleName": "Regular", "psName": "Triangle"})
    font.setupOS2()
    font.setupPost()
    font.save(tmp_path / "triangle.ttf")
    monkeypatch.setattr(fonts, "_system_fonts", lambda: [str(tmp_path / "triangle.ttf")])
    monkeypatch.setattr(fonts, "_family_with", fonts._family_with.__wrapped__)  # without its cache

    assert fonts.drawable(character) == character
    assert not np.array_equal(pixels(draw("a" + character)), pixels(draw("a")))
    for suffix in ("pdf", "svg"):
        save(draw("a" + character), tmp_path / f"figure.{suffix}")


def test_a_point_without_an_error_has_no_bar():
    points = [Point(0, 0, None, 0.5, "a"), Point(0, 0, 0.25, None, "b"), Point(1, 1, None, None, "c")]
    figure = draw_curves("", {"top_k": points}, (0, 0), "x", "y")
    _, _, collections = figure.axes[0].containers[0]
    bars = [bar.tolist() for collection in collections for bar in collection.get_segments() if len(bar)]
    assert bars == [[[-0.25, 0], [0.25, 0]], [[0, -0.5], [0, 0.5]]]


def test_the_legend_keeps_a_label_that_starts_with_an_underscore():
    assert [text.get_text() for text in tail_with("_mine").axes[0].get_legend().get_texts()] == ["before", "_mine: 2"]
