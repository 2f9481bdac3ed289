"""The one door to every fast path. `MINIGPT_PLAIN=1` closes it, and then only the plain code runs.

The plain code never imports a `fast` folder. It only marks a function as `@replaceable`, and the folder offers a fast
form with `@replaces`. The fast form returns None for any input that it does not suit, and then the plain form runs.
"""

import functools
import os
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])

FAST_FORMS: dict[Callable[..., Any], Callable[..., Any]] = {}


def are_on() -> bool:
    return os.environ.get("MINIGPT_PLAIN", "") in ("", "0")


def replaceable(plain: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @functools.wraps(plain)
    def door(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        fast = FAST_FORMS.get(door)
        result = fast(*args, **kwargs) if fast and are_on() else None
        return plain(*args, **kwargs) if result is None else result

    return door


def replaces(plain: Callable[..., Any]) -> Callable[[Function], Function]:
    def register(fast: Function) -> Function:
        FAST_FORMS[plain] = fast
        return fast

    return register
