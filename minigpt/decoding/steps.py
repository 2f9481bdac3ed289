"""A step is a stage with its values filled in. A sampler is a list of steps, and `run` is what it means."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from minigpt.decoding.declaring import SHARE, Option, Stage
from minigpt.decoding.stages import leader
from minigpt.support.process import IN_YOUR_CODE


@dataclass(frozen=True)
class Step:
    stage: Stage
    value: Any
    options: Mapping[str, Any] = field(default_factory=dict)
    """The sampler's other options that the stage reads."""
    is_users: bool = False

    @property
    def name(self) -> str:
        return self.stage.option.name

    @property
    def label(self) -> str:
        return label_of(self.name, self.value)

    def __call__(self, logits: Tensor, history: Tensor | None = None) -> Tensor:
        return self.stage.function(logits, self.value, **self.given(history))

    def given(self, history: Tensor | None) -> Mapping[str, Any]:
        return {**self.options, "history": history} if "history" in self.stage.wants else self.options


def run(steps: Sequence[Step], logits: Tensor, history: Tensor | None = None) -> Tensor:
    """The logits (..., V) that the steps leave."""
    for step in steps:
        logits = step(logits, history)
    return logits


def label_of(name: str, value: Any) -> str:
    if name == "temperature":
        return f"T={value:.12g}" if value else "greedy"
    return f"{name}={value:.12g}"


def users_step(function: Callable[..., Tensor], value: float) -> Step:
    """Holds a user's stage to the rules: it revives no token, and leaves at least one."""
    name, parameters = getattr(function, "__name__", type(function).__name__), []
    with suppress(ValueError):  # a built-in function has no signature
        parameters = list(inspect.signature(function).parameters)

    def guarded(logits: Tensor, value: float, **given: Tensor) -> Tensor:
        try:
            result = function(logits.clone(), value, **{key: tensor.clone() for key, tensor in given.items()})
        except Exception as error:
            error.add_note(IN_YOUR_CODE)
            raise
        if not isinstance(result, Tensor) or result.shape != logits.shape or not result.is_floating_point():
            raise ValueError(f"The stage {name} must return logits of the shape that it was given.")
        result = result.masked_fill(logits == -math.inf, -math.inf)
        if not (result < math.inf).all():
            raise ValueError(f"The stage {name} returned NaN or +inf. Cut a token by setting it to -inf.")
        emptied = result.amax(-1, keepdim=True) == -math.inf
        return torch.where(emptied & leader(logits), logits, result)

    def with_history(logits: Tensor, value: float, history: Tensor) -> Tensor:
        return guarded(logits, value, history=history)

    def without(logits: Tensor, value: float) -> Tensor:
        return guarded(logits, value)

    wrapped = with_history if "history" in parameters else without
    stage = Stage(Option(name, None, SHARE, ""), wrapped, lambda seen, value: "is your own stage", "filter")
    return Step(stage, value, is_users=True)
