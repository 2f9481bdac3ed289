"""This module finds the stored settings that name code. A resume imports only Lightning's own unasked."""

import inspect
import re
from typing import Any

from lightning.pytorch import callbacks, loggers, profilers

from minigpt.decoding import settings
from training.recipes import Flat

LIGHTNINGS_OWN = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (callbacks, loggers, profilers)
    for name in module.__all__
}
OUTSIDE = re.compile(r"://|^([/\\~]|\w:[/\\])|\.\.[/\\]")  # an address, or a path that leaves the current folder


def untrusted_settings(config: Flat) -> Flat:
    """Returns the settings that would import anything but Lightning's own classes, or write to an outside place."""
    return {key: value for key, value in config.items() if _names_code(key, value)}


def _names_code(key: str, value: Any) -> bool:
    if key == "samplers":
        return isinstance(value, list) and any(isinstance(each, dict) and settings.names_code(each) for each in value)
    if key in ("trainer.strategy", "trainer.accelerator", "trainer.profiler") and isinstance(value, str):
        return not re.fullmatch(r"\w+", value)  # a plain word is one of Lightning's
    if key in (f"trainer.{name}" for name in ("strategy", "accelerator", "profiler", "callbacks", "logger", "plugins")):
        if value in (None, True, False):
            return False
        specs = value if isinstance(value, list) else [value]
        return not all(_is_lightnings_own(spec) for spec in specs)
    return False


def _is_lightnings_own(value: Any) -> bool:
    """Returns whether a value is a Lightning class whose arguments name no function, class or outside place."""
    if not isinstance(value, dict) or not value.keys() <= {"class_path", "init_args"}:
        return False
    kind = LIGHTNINGS_OWN.get(str(value.get("class_path")))
    arguments = value.get("init_args") or {}
    if kind is None or not isinstance(arguments, dict) or "class_path" in str(arguments):
        return False
    annotations = {
        name: str(parameter.annotation)
        for base in reversed(kind.__mro__)
        for name, parameter in inspect.signature(base.__init__).parameters.items()
    }
    # A stored save_dir is harmless, because the run's own folder replaces it.
    given = {name: value for name, value in arguments.items() if value is not None and name != "save_dir"}
    if not given.keys() <= annotations.keys() or any("Callable" in annotations[name] for name in given):
        return False
    return not any(OUTSIDE.search(value) for value in given.values() if isinstance(value, str))
