"""A table of scores as a figure. Along each curve, only one field of the sampler changes."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from minigpt.decoding.options import RANGES, Stage, stage_label
from minigpt.decoding.sampler import Sampler
from minigpt.decoding.settings import FIELDS
from minigpt.decoding.steering import TEXT_FIELDS
from minigpt.decoding.user_stages import name_of
from minigpt.limits import InputError
from minigpt.plots.curves import Point, draw_curves
from minigpt.scores.names import MEANINGS, of_the_truth


class _Method(NamedTuple):
    """A method is what settings share when they differ only in their numbers."""

    fields: tuple[Stage, ...]
    """The fields that hold those numbers."""
    rest: tuple[str, ...]
    """The labels of what is not a number, such as a ban or an order."""


def draw_sweep(
    title: str, samplers: Sequence[Sampler], result: Mapping[str, Any], axes: Sequence[str] | None = None
) -> Figure:
    """`result` is `run.score(samplers)`."""
    rows = result["samplers"]
    is_all_valid = all(row["valid"] == 1 and not row["valid_se"] for row in rows if row["diversity"] is not None)
    x, y = axes or ("diversity", "surprise" if is_all_valid else "valid")
    pairs = list(zip(samplers, rows, strict=True))
    curves = _curves(pairs, x, y)
    # A search has no diversity, so its panel shows what its cost buys.
    by_cost = _curves([(sampler, row) for sampler, row in pairs if row[x] is None], "tokens", "surprise")
    if not curves and not by_cost:
        raise InputError(f"No setting has both {x} and {y}. Choose other --axes.")
    truth = (of_the_truth(x, result["entropy"]), of_the_truth(y, result["entropy"]))
    if not curves:
        x, y, curves, by_cost, truth = "tokens", "surprise", by_cost, {}, (math.nan, result["entropy"])
    return draw_curves(title, curves, truth, f"{x}: {MEANINGS[x]}", f"{y}: {MEANINGS[y]}", by_cost)


def _curves(pairs: Sequence[tuple[Sampler, Mapping[str, Any]]], x: str, y: str) -> dict[str, list[Point]]:
    """Returns each curve's points, by the curve's name. A grid has a curve for each value of its other fields."""
    rows = {sampler.label: row for sampler, row in pairs}
    samplers = [sampler for sampler, row in pairs if row[x] is not None and row[y] is not None]
    curves: dict[str, list[Point]] = {}
    for method, grid in _grids(samplers).items():
        varied = [field for field in method.fields if len({_value(sampler, field) for sampler in grid}) > 1]
        along = (varied or method.fields)[0]
        others = [field for field in method.fields if field != along]
        for sampler in sorted(grid, key=lambda sampler: _sort_key(sampler, [*others, along])):
            held = [*(_field_label(sampler, field) for field in others), *method.rest]
            name = along if isinstance(along, str) else name_of(along)
            if held:
                name = f"{name}, with {', '.join(held)}" if varied else sampler.label
            label = _field_label(sampler, along) if others else f"{_value(sampler, along):g}"
            row = rows[sampler.label]
            curves.setdefault(name, []).append(Point(row[x], row[y], row[f"{x}_se"], row[f"{y}_se"], label))
    return curves


def _grids(samplers: Sequence[Sampler]) -> dict[_Method, list[Sampler]]:
    """Groups the samplers by method. A method is left out if the grid of a larger one shows all of its samplers."""
    by_method: dict[_Method, list[Sampler]] = {}
    for sampler in samplers:
        by_method.setdefault(_method_of(sampler), []).append(sampler)
    grids: dict[_Method, list[Sampler]] = {}
    shown: set[str] = set()
    for method in sorted(by_method, key=lambda method: len(method.fields), reverse=True):
        own = by_method[method]
        if any(sampler.label not in shown for sampler in own):
            grids[method] = _with_defaults(method, own, samplers) if len(method.fields) > 1 else own
            shown.update(sampler.label for sampler in grids[method])
    return {method: grids[method] for method in by_method if method in grids}


def _with_defaults(method: _Method, own: list[Sampler], samplers: Sequence[Sampler]) -> list[Sampler]:
    """Adds the grid's rows where a field has its default, such as T=1 or min_p=0. Only whole rows are added."""
    by_values = {
        tuple(_value(sampler, field) for field in method.fields): sampler
        for sampler in samplers
        if _method_of(sampler).rest == method.rest and set(_numeric_fields(sampler)) <= set(method.fields)
    }
    grid = list(own)
    for field in method.fields:
        if isinstance(field, str):  # a user's stage has no default
            choices = [
                [FIELDS[field]] if each == field else dict.fromkeys(_value(sampler, each) for sampler in grid)
                for each in method.fields
            ]
            if all(values in by_values for values in itertools.product(*choices)):
                grid += [by_values[values] for values in itertools.product(*choices)]
    return grid


def _method_of(sampler: Sampler) -> _Method:
    rest = [
        stage_label(sampler, name) if name in TEXT_FIELDS else f"{name}={value}"
        for name, value in sampler.setting.items()
        if name not in RANGES and name != "name"
    ]
    return _Method(tuple(_numeric_fields(sampler) or ["temperature"]), tuple(rest))


def _numeric_fields(sampler: Sampler) -> list[Stage]:
    """Returns the fields that are off their defaults, temperature first. One that tunes an idle stage is left out."""
    changed = [name for name in RANGES if name in sampler.setting]
    active = [name for name in changed if not RANGES[name].tunes or set(RANGES[name].tunes) & set(changed)]
    return [*active, *sampler.custom]


def _value(sampler: Sampler, field: Stage) -> Any:
    return getattr(sampler, field) if isinstance(field, str) else sampler.custom[field]


def _sort_key(sampler: Sampler, fields: Sequence[Stage]) -> list[float]:
    """Returns the fields' values. None means no limit, as in `top_k`, so it sorts last."""
    values = [_value(sampler, field) for field in fields]
    return [math.inf if value is None else value for value in values]


def _field_label(sampler: Sampler, field: Stage) -> str:
    return f"{field} off" if _value(sampler, field) is None else stage_label(sampler, field)
