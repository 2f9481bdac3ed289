"""Spells the command that gives, in a terminal, what the Playground shows."""

import json
from collections.abc import Sequence
from typing import Any

from minigpt.decoding.settings import LISTS
from minigpt.support.display import show_argument, show_typed


def command(name: str, words: Sequence[Any], settings: Sequence[dict[str, Any]] = ()) -> str:
    return " ".join(["minigpt", name, *map(show_argument, [*words, *_sampler_flags(settings)])])


def text_flag(name: str, text: str) -> list[str]:
    """A text that starts with a dash needs `=`, or it would be read as a flag."""
    typed = show_typed(text)
    return [f"--{name}={typed}"] if typed.startswith("-") else [f"--{name}", typed]


def _sampler_flags(settings: Sequence[dict[str, Any]]) -> list[Any]:
    if not settings:
        return []
    if len(settings) > 1 or not all(_suits_a_flag(name, value) for name, value in settings[0].items()):
        return ["--samplers", json.dumps(settings, ensure_ascii=False)]
    flags = []
    for name, value in (settings[0] or {"temperature": 1}).items():  # with no flag, a run's own settings are used
        flags += [f"--{name}", *_flag_values(value)]
    return flags


def _flag_values(value: Any) -> list[str]:
    if isinstance(value, list):
        return list(map(show_typed, value))
    return [value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)]


def _suits_a_flag(name: str, value: Any) -> bool:
    if value is None or (isinstance(value, list) and name not in LISTS):
        return False
    return all(word.isprintable() and not word.startswith("-") for word in _flag_values(value))
