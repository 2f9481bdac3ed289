"""Runs a stage that the user wrote, and holds it to the rules: it revives no token, and leaves at least one."""

import inspect
import math
from collections.abc import Callable
from functools import lru_cache

from torch import Tensor

from minigpt.decoding.stages import or_top_token
from minigpt.limits import InputError
from minigpt.support.process import IN_YOUR_CODE

UserStage = Callable[..., Tensor]


def name_of(function: UserStage) -> str:
    return getattr(function, "__name__", type(function).__name__)


def apply(function: UserStage, value: float, logits: Tensor, history: Tensor) -> Tensor:
    name = name_of(function)
    extra = {"history": history.clone()} if takes_history(function) else {}
    try:
        result = function(logits.clone(), value, **extra)
    except Exception as error:
        error.add_note(IN_YOUR_CODE)
        raise
    if not isinstance(result, Tensor) or result.shape != logits.shape or not result.is_floating_point():
        raise InputError(f"The stage {name} must return logits of the shape that it was given.")
    result = result.masked_fill(logits == -math.inf, -math.inf)
    if not (result < math.inf).all():
        raise InputError(f"The stage {name} returned NaN or +inf. Cut a token by setting it to -inf.")
    return or_top_token(logits, result)


@lru_cache(64)
def takes_history(function: Callable[..., Tensor]) -> bool:
    try:
        return "history" in inspect.signature(function).parameters
    except ValueError:  # a built-in function has no signature
        return False
