"""A step is a stage with its values filled in. A sampler is a list of steps, and `run` is what it means."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from minigpt.decoding.adaptive import still_listed
from minigpt.decoding.declaring import SHARE, Option, Stage
from minigpt.decoding.stages import or_leader
from minigpt.limits import InputError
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

    def __call__(self, logits: Tensor, history: Tensor | None = None, listed: Tensor | None = None) -> Tensor:
        return self.stage.function(logits, self.value, **self.given(history, listed))

    def given(self, history: Tensor | None, listed: Tensor | None) -> Mapping[str, Any]:
        if not self.stage.wants:
            return self.options
        offered = {"history": history, "listed": listed}
        return {**self.options, **{name: value for name, value in offered.items() if name in self.stage.wants}}

    def relist(self, listed: Tensor | None, before: Tensor, after: Tensor) -> Tensor | None:
        if listed is None or self.stage.kind != "filter":
            return listed
        return still_listed(self.name, self.value, listed, before, after)


def run(steps: Sequence[Step], logits: Tensor, history: Tensor | None = None, listed: Tensor | None = None) -> Tensor:
    """The logits (..., V) that the steps leave."""
    listed = all_listed(steps, logits) if listed is None else listed
    for done, step in enumerate(steps, 1):
        after = step(logits, history, listed)
        if step.stage.by_chance and step.value < 1:  # the rest runs on both sides of the coin, and the two are mixed
            heads = run(steps[done:], after, history, step.relist(listed, logits, after)).log_softmax(-1)
            tails = run(steps[done:], logits, history, listed).log_softmax(-1)
            return torch.logaddexp(heads + math.log(step.value), tails + math.log1p(-step.value))
        logits, listed = after, step.relist(listed, logits, after)
    return logits


def all_listed(steps: Sequence[Step], logits: Tensor) -> Tensor | None:
    """The count of candidates at the start, if any step asks for it."""
    for step in steps:
        if "listed" in step.stage.wants:
            return torch.full((*logits.shape[:-1], 1), logits.shape[-1], device=logits.device)
    return None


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
            raise InputError(f"The stage {name} must return logits of the shape that it was given.")
        result = result.masked_fill(logits == -math.inf, -math.inf)
        if not (result < math.inf).all():
            raise InputError(f"The stage {name} returned NaN or +inf. Cut a token by setting it to -inf.")
        return or_leader(logits, result)

    def with_history(logits: Tensor, value: float, history: Tensor) -> Tensor:
        return guarded(logits, value, history=history)

    def without(logits: Tensor, value: float) -> Tensor:
        return guarded(logits, value)

    wrapped = with_history if "history" in parameters else without
    stage = Stage(Option(name, None, SHARE, ""), wrapped, lambda seen, value: "is your own stage", "filter")
    return Step(stage, value, is_users=True)
