"""How a stage is declared. Its field, flag, help, range check, sweep, slider and explanation all follow from that."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple, TypeVar

from torch import Tensor

from minigpt.limits import InputError

Function = TypeVar("Function", bound=Callable[..., Tensor])


class Values(NamedTuple):
    """The values that an option takes."""

    least: float
    most: float
    usual: tuple[float, float]
    """The ends of its slider."""
    whole: bool = False
    off: tuple[int, ...] = ()
    """Other engines' ways of saying None."""
    above: bool = False
    """Whether `least` itself is refused."""


SHARE = Values(0, 1, usual=(0, 1))


@dataclass(frozen=True)
class Option:
    """A field of `Sampler`, and a flag of the same name."""

    name: str
    default: float | None
    values: Values
    help: str

    def checked(self, value: Any) -> Any:
        least, most, _, whole, off, above = self.values
        if value is None and self.default is None:
            return None
        if is_number(value) and (isinstance(value, Integral) or not whole):
            if value in off:
                return None
            if least <= value <= most and not (above and value == least):
                return value
        bounds = f"over {least:g}" if above else f"{least:g} or more" if least > -math.inf else "and finite"
        if most < math.inf:
            bounds = f"over {least:g} and at most {most:g}" if above else f"from {least:g} to {most:g}"
        raise InputError(f"{self.name} must be a {'whole ' if whole else ''}number, {bounds}, not {value!r}.")


class Seen(NamedTuple):
    """What a stage was given and what it made of it, for its explanation. The tensors are one row."""

    logits: Tensor
    after: Tensor
    entropy: float
    given: Mapping[str, Any]
    """The keyword arguments that it was called with."""
    name: Callable[[int], str]

    @property
    def top(self) -> float:
        return self.logits.softmax(-1).max().item()


@dataclass(frozen=True)
class Stage:
    """`function(logits, value)` reshapes logits (..., V), and sets what it cuts to -inf.

    It may name more parameters: `history`, `listed` (see adaptive.py), and any other option of the sampler.
    """

    option: Option
    function: Callable[..., Tensor]
    why: Callable[[Seen, Any], str]
    kind: Literal["penalty", "filter", "reshaping", "search"]
    """Penalties run first. A search runs last, and only inside a generation."""
    sweep: Sequence[float] = ()
    also: Sequence[Option] = ()
    """Options that do nothing unless this stage is on."""
    common: bool = False
    """Whether its slider is always in view."""
    by_chance: bool = False
    """Whether its value is the probability that it runs at all."""
    replaces: str | None = None
    """A stage in whose place it runs."""

    @cached_property
    def wants(self) -> list[str]:
        return list(inspect.signature(self.function).parameters)[2:]


STAGES: dict[str, Stage] = {}


def stage(
    default: float | None, values: Values, why: Callable[[Seen, Any], str], kind: Any = "filter", **more: Any
) -> Callable[[Function], Function]:
    """Declares a function as the stage of its name. The docstring's first line is its help."""

    def declare(function: Function) -> Function:
        option = Option(function.__name__, default, values, (function.__doc__ or "").partition("\n")[0])
        STAGES[option.name] = Stage(option, function, why, kind, **more)
        return function

    return declare


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and -1e300 <= value <= 1e300  # type: ignore[operator]
