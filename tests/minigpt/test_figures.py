"""Figures and tables keep different settings apart."""

import pytest
import torch

from minigpt.decoding.settings import samplers_from, sweep
from minigpt.explaining.explanation import explain
from minigpt.plots.accuracy import draw_accuracy
from minigpt.plots.bars import pixels
from minigpt.plots.curves import Point
from minigpt.scores.sweep import draw_sweep

GRID = {"temperature": [1, 1.5, 2], "min_p": [0, 0.1]}
TWO_CHAINS = {"repetition_penalty": 1.1, "temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": [0.05, 0.1]}


def curves_of(settings):
    """Returns each panel's points by its title, where a setting scores (temperature, min_p)."""
    samplers = samplers_from(settings)
    errors = {"diversity_se": None, "valid_se": None}
    rows = [{"diversity": sampler.temperature, "valid": sampler.min_p, **errors} for sampler in samplers]
    figure = draw_sweep("", samplers, {"samplers": rows, "entropy": 1.0})
    return {axes.get_title("left").replace("\n", " "): axes.lines[0].get_xydata().tolist() for axes in figure.axes}


def test_a_grid_has_a_curve_per_value_and_includes_the_defaults():
    assert curves_of([GRID]) == {
        "temperature, with min_p=0": [[1, 0], [1.5, 0], [2, 0]],
        "temperature, with min_p=0.1": [[1, 0.1], [1.5, 0.1], [2, 0.1]],
    }


def test_a_field_that_is_off_has_its_own_curve():
    curves = curves_of([{"temperature": [1, 2], "top_k": [0, 5]}])
    assert list(curves) == ["temperature, with top_k=5", "temperature, with top_k off"]


def test_two_orders_are_not_joined():
    curves = curves_of([{"temperature": [1, 2], "min_p": 0.1, "order": ["transformers", "llama.cpp"]}])
    assert list(curves.values()) == [[[1, 0.1], [2, 0.1]]] * 2


def test_a_sweep_keeps_a_panel_per_method_beside_a_grid():
    curves = curves_of([*sweep(100), GRID])
    assert len(curves) == len(sweep(100)) + 2
    assert [x for x, _ in curves["temperature"]] == sweep(100)[0]["temperature"]


def test_long_settings_have_different_letters_in_the_legend():
    legend = explain(torch.linspace(9, 0, 200), [TWO_CHAINS]).figure().axes[0].get_legend()
    assert [text.get_text().partition(":")[0] for text in legend.get_texts()] == ["before", "A", "B"]


def test_settings_of_several_stages_have_a_table_each():
    explanation = explain([2, 1, 0], [TWO_CHAINS])
    _, first, second = str(explanation).split("\nrepetition_penalty=1.1,")
    assert "min_p=0.05" in first and "min_p=0.1" not in first
    assert "min_p=0.1" in second and "min_p=0.05" not in second


def test_settings_of_one_stage_share_a_table():
    assert str(explain([2, 1, 0], [{"top_k": [1, 2]}])).count("softmax") == 1


def test_a_note_stays_with_its_setting():
    explanation = explain([2, 1, 0], [{"top_k": [1, 2]}])
    object.__setattr__(explanation.outcomes[1], "notes", ["It is a default."])
    assert "top_k=2: It is a default." in str(explanation)
    assert [each["notes"] for each in explanation.as_json()["samplers"]] == [[], ["It is a default."]]


def test_a_vote_is_hollow_and_has_its_settings_colour():
    points = [Point(10, 0.4, None, 0.1, "a"), Point(10, 0.4, None, 0.1, "b")]
    (axes,) = draw_accuracy("", points, [Point(80, 0.5, None, 0.1, "b")]).axes
    a, b, vote = axes.lines
    assert vote.get_color() == b.get_color() != a.get_color()
    assert vote.get_markerfacecolor() == "none"
    assert axes.get_ylim() == (0, 1)


@pytest.mark.parametrize("label", ["$x^$", "_hidden", "top_k=40," * 30])
def test_the_legend_shows_every_label_whole_and_as_typed(label):
    figure = draw_accuracy(label, [Point(10, 1, None, None, f"{label}{i}") for i in range(3)])
    pixels(figure)
    (legend,) = figure.legends
    assert [text.get_text().replace("\n", "").partition(":")[0] for text in legend.get_texts()] == [
        f"{label}{i}" for i in range(3)
    ]
    assert all(figure.bbox.contains(*corner) for corner in legend.get_window_extent().corners())
