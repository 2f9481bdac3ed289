"""Lists of samplers, from the plain values that flags and config files hold."""

import importlib
import itertools
import math
import os
import sys
from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any

from minigpt import limits
from minigpt.process import is_users_own
from minigpt.sampler import Sampler, StageFunction

FIELDS = [field.name for field in fields(Sampler) if field.name != "custom"]
Setting = Mapping[str, Any]

DEFAULT: list[dict[str, Any]] = [
    *({"temperature": t} for t in (0, 0.5, 1, 1.5, 2)),
    {"top_k": 2},
    {"top_p": 0.5},
    {"top_p": 0.9},
]


def samplers_from(settings: Iterable[Setting]) -> list[Sampler]:
    """A list as a value stands for a sampler with each. A key like `module.function` imports a user's stage."""
    if not isinstance(settings, list | tuple) or not settings or not all(isinstance(s, Mapping) for s in settings):
        raise ValueError("--samplers needs a list of settings, as in '[{temperature: 0}, {top_p: 0.9}]'.")
    grids = [{key: value if isinstance(value, list) else [value] for key, value in s.items()} for s in settings]
    limits.check("settings", sum(math.prod(map(len, grid.values())) for grid in grids))
    samplers = [
        _sampler(dict(zip(grid, values, strict=True))) for grid in grids for values in itertools.product(*grid.values())
    ]
    by_label: dict[str, Sampler] = {}
    for sampler in samplers:
        if by_label.setdefault(sampler.label, sampler) != sampler:
            raise ValueError(f"Two different settings have the label {sampler.label}. Rename one of the stages.")
    return list(by_label.values())


def names_code(setting: Setting) -> bool:
    return any("." in str(key) for key in setting)


def sweep(vocabulary: int) -> list[Setting]:
    """Each method across its range."""
    masses = [0.1, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.999]
    floors = [0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001]
    return [
        {"temperature": [0, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 2]},
        {"top_k": sorted({round(vocabulary ** (i / 10)) for i in range(11)})},
        {"top_p": masses},
        {"min_p": floors},
        {"typical_p": masses},
        {"epsilon_cutoff": floors},
        {"eta_cutoff": floors},
    ]


def _sampler(setting: Setting) -> Sampler:
    built_in, custom = {}, {}
    for key, value in setting.items():
        if key.replace("-", "_") in FIELDS:
            built_in[key.replace("-", "_")] = value
        elif names_code({key: value}) and value is not None:
            custom[_import_stage(key)] = value
        else:
            raise ValueError(
                f"Unknown sampler setting {key!r}. Put a space after each colon, "
                f"and use {', '.join(FIELDS)} or your own module.function."
            )
    return Sampler(**built_in, custom=custom)


def _import_stage(name: str) -> StageFunction:
    module, _, function = name.rpartition(".")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # an installed command does not look there by itself
    try:
        stage: StageFunction = getattr(importlib.import_module(module), function)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        if is_users_own(error):
            raise
        raise ValueError(f"Cannot import the stage {name}: {error}. Its file belongs in the current folder.") from None
    return stage
