"""Lists of samplers, from the plain values that flags and config files hold."""

import ast
import dataclasses
import functools
import importlib
import inspect
import itertools
import math
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import yaml
from torch import Tensor

from minigpt import limits
from minigpt.decoding import engines
from minigpt.decoding.options import NOT_SETTINGS, ORDERS, RANGES
from minigpt.decoding.sampler import Sampler
from minigpt.decoding.steering import TEXT_FIELDS
from minigpt.limits import InputError
from minigpt.support.process import is_users_own
from minigpt.support.yaml_limits import check_yaml

FIELDS = {field.name: field.default for field in dataclasses.fields(Sampler) if field.name not in NOT_SETTINGS}
"""The built-in fields of `Sampler`, with their defaults."""
Setting = Mapping[str, Any]
LISTS = ("ban", "logit_bias", "dry_breakers", "dry_sequence_breaker", "dry_sequence_breakers", "samplers")
"""The keys whose one value is a list. Only a list of lists is a grid."""
TEXTS = (*TEXT_FIELDS, *LISTS, "name")
"""The keys whose values stay text, even if they are digits."""

DEFAULT: list[dict[str, Any]] = [
    *({"temperature": t} for t in (0, 0.5, 1, 1.5, 2)),
    {"top_k": 2},
    {"top_p": 0.5},
    {"top_p": 0.9},
]


def parse(text: str) -> list[Any]:
    """Returns the settings that were typed for --samplers, in either command."""
    check_yaml(text, "--samplers")
    return _listed(_plain(yaml.compose(text, yaml.SafeLoader)))


def _plain(node: yaml.Node | None) -> Any:
    """Returns YAML as texts, so that a ban of `no` is not False. Only a schema and a bias's ids keep YAML's types."""
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item) for item in node.value]
    if not isinstance(node, yaml.MappingNode):
        return None if node is None or (node.value in ("", "null") and not node.style) else node.value  # type: ignore[attr-defined]
    setting = {}
    for key, value in node.value:
        name = str(_plain(key)).replace("-", "_")
        if name == "regex" and isinstance(value, yaml.SequenceNode) and len(value.value) == 1:
            raise InputError('YAML reads brackets as a list. Put the pattern in quotes, as in {regex: "[a-z]"}.')
        if name == "json_schema":
            setting[name] = yaml.safe_load(yaml.serialize(value))
        elif name == "logit_bias" and isinstance(value, yaml.MappingNode):
            tokens = [f'"{token.value}"' if token.style else token.value for token, _ in value.value]
            setting[name] = [f"{token}={amount.value}" for token, (_, amount) in zip(tokens, value.value, strict=True)]
        else:
            setting[name] = _plain(value)
    return setting


def samplers_from(
    settings: Sampler | Sequence[Sampler | Setting], generation_config: Mapping[str, Any] | None = None
) -> list[Sampler]:
    """Returns the samplers that the settings stand for. A key like `module.function` imports a user's stage.

    A setting with an `engine` is in that engine's words. For transformers, `generation_config` is among the defaults.
    """
    samplers = []
    for setting in _listed([settings] if isinstance(settings, Sampler) else settings):
        samplers += [setting] if isinstance(setting, Sampler) else _grid(setting, generation_config)
        limits.check("settings", len(samplers), least=0)
    by_label: dict[str, Sampler] = {}
    for sampler in samplers:
        first = by_label.setdefault(sampler.label, sampler)
        if (first.name or sampler.name) and first != sampler:
            raise InputError(f"Two different settings have the name {sampler.label}. Give each its own name, or none.")
        if first.custom != sampler.custom:
            raise InputError(f"Two different settings have the label {sampler.label}. Rename one of the stages.")
    return _listed(list(by_label.values()))


def _listed(settings: Any) -> list[Any]:
    if (
        not isinstance(settings, list | tuple)
        or not settings
        or not all(isinstance(s, Mapping | Sampler) for s in settings)
    ):
        raise InputError("--samplers needs a list of settings, as in '[{temperature: 0}, {top_p: 0.9}]'.")
    return _numbers(list(settings))


def _numbers(value: Any) -> Any:
    """Text that reads as a number becomes one. YAML's own rule would leave 1e-3 as text."""
    if isinstance(value, list):
        return [_numbers(item) for item in value]
    if isinstance(value, Mapping):
        return {key: item if str(key).replace("-", "_") in TEXTS else _numbers(item) for key, item in value.items()}
    try:
        return int(value) if value.removeprefix("-").isdigit() else float(value)
    except (ValueError, AttributeError):
        return None if value in ("", "null") else value


def _grid(setting: Setting, generation_config: Mapping[str, Any] | None) -> list[Sampler]:
    grid = {str(key): _choices(str(key), value) for key, value in setting.items()}
    limits.check("settings", math.prod(map(len, grid.values())), least=0)
    points = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    return [_sampler(point, generation_config) for point in points]


def _choices(key: str, value: Any) -> list[Any]:
    """A list means a sampler with each of its values. But `order: [top_k, min_p]` and `ban: [a, b]` are one value."""
    if key.replace("-", "_") in LISTS:
        is_grid = isinstance(value, list) and value and all(isinstance(each, list | Mapping) for each in value)
        return value if is_grid else [value]
    is_one_order = (
        key == "order"
        and isinstance(value, list)
        and any(isinstance(each, str) and each not in ORDERS and "," not in each for each in value)
    )
    return value if isinstance(value, list) and not is_one_order else [value]


def help_for(name: str) -> str:
    """Returns the docstring of one of `Sampler`'s fields."""
    return _field_docstrings()[name]


@functools.cache
def _field_docstrings() -> dict[str, str]:
    (definition,) = ast.parse(inspect.getsource(Sampler)).body
    assert isinstance(definition, ast.ClassDef)
    return {
        ast.unparse(field.target): ast.literal_eval(docstring.value)
        for field, docstring in itertools.pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(docstring, ast.Expr)
    }


def names_code(setting: Setting) -> bool:
    return any("." in str(key) for key in setting)


def sweep(vocabulary: int) -> list[Setting]:
    """Returns settings that run each method across its range."""
    grids = {name: list(allowed.sweep) for name, allowed in RANGES.items() if allowed.sweep}
    grids["top_k"] = [k for k in grids["top_k"] if k < vocabulary]
    return [{name: values} | ({"particles": 16} if name == "power" else {}) for name, values in grids.items()]


def _sampler(setting: Setting, generation_config: Mapping[str, Any] | None) -> Sampler:
    engine = setting.get("engine")
    built_in, custom = {}, {}
    for key, value in setting.items():
        name = key.replace("-", "_")
        if name == "engine":
            continue
        if names_code({key: value}) and value is not None:
            custom[_import_stage(key)] = value
        elif name in FIELDS or (engine is not None and name != "custom"):
            built_in[name] = value
        elif owners := engines.owners_of(name):
            raise InputError(f"{key} is a setting of {' and '.join(owners)}. Add `engine: {owners[0]}` beside it.")
        else:
            raise InputError(
                f"Unknown sampler setting {key!r}. Put a space after each colon, "
                f"and use {', '.join(FIELDS)} or your own module.function."
            )
    if engine is not None:
        return engines.sampler_for(Sampler, engine, built_in | {"custom": custom}, generation_config)
    return Sampler(**built_in, custom=custom)


def _import_stage(name: str) -> Callable[..., Tensor]:
    module, _, function = name.rpartition(".")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # an installed command does not look there by itself
    try:
        return getattr(importlib.import_module(module), function)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        if is_users_own(error):
            raise
        raise InputError(f"Cannot import the stage {name}: {error}. Its file belongs in the current folder.") from None
