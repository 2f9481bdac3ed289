"""The settings that the page offers and sends. They hold only built-in fields, and never name code or a file."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from minigpt import limits
from minigpt.decoding.engines import ENGINES
from minigpt.decoding.engines.engine import Engine
from minigpt.decoding.options import COMMON, ORDERS, RANGES, SEARCHES
from minigpt.decoding.sampler import Sampler
from minigpt.decoding.settings import FIELDS, help_for
from minigpt.decoding.steering import TEXT_FIELDS
from minigpt.limits import InputError

NAMES = [*(name for name in FIELDS if name != "name"), "engine", "do_sample"]
SEARCH_FIELDS = (*SEARCHES, "length_penalty")


@dataclass(frozen=True)
class LetteredSampler:
    letters: str
    """A or B. It is AB where the two settings are the same, and empty where there is only one."""
    sampler: Sampler
    typed: dict[str, Any]
    """The setting as a command takes it."""

    def without_search(self) -> "LetteredSampler":
        if not self.sampler.search:
            return self
        stages = {name: value for name, value in self.sampler.setting.items() if name not in SEARCH_FIELDS}
        return LetteredSampler(self.letters, Sampler(**stages), stages)


def controls() -> dict[str, Any]:
    """Returns what the page needs to build a control for each field."""
    return {
        "sliders": [_slider(name) for name in RANGES],
        "texts": {name: help_for(name) for name in TEXT_FIELDS},
        "orders": list(ORDERS),
        "engines": {name: _defaults_of(engine) for name, engine in ENGINES.items()},
    }


def _slider(name: str) -> dict[str, Any]:
    low, high = RANGES[name].slider
    step = 1 if RANGES[name].whole else 10 ** math.floor(math.log10((high - low) / 100))
    group = "common" if name in COMMON else "searches" if name in SEARCH_FIELDS else "stages"
    about = {"name": name, "help": help_for(name), "default": FIELDS[name], "group": group}
    return about | {"low": low, "high": high, "step": step}


def _defaults_of(engine: Engine) -> dict[str, Any]:
    """Returns the default of each field that goes with this engine, under our name for it."""
    defaults = {name: FIELDS[name] for name in (*SEARCH_FIELDS, *TEXT_FIELDS)}
    defaults |= {engine.field_of(name): value for name, value in engine.defaults.items()}
    if "mirostat" in defaults:  # llama.cpp has a switch for it, and here a target of 0 is the switch
        defaults["mirostat_tau"] = 0
    return defaults


def read(sent: list[dict[str, Any]], generation_config: Mapping[str, Any] | None = None) -> list[LetteredSampler]:
    """Returns the different settings among those that the page sent."""
    if not 1 <= len(sent) <= 2 or any(values.keys() - set(NAMES) for values in sent):
        raise InputError(f"Give one or two settings, of {', '.join(NAMES)}.")
    letters = "AB" if len(sent) == 2 else [""]
    return merged([_setting(letter, values, generation_config) for letter, values in zip(letters, sent, strict=True)])


def merged(settings: list[LetteredSampler]) -> list[LetteredSampler]:
    """Makes one of two settings that are the same, as a command does."""
    if len(settings) == 2 and settings[0].sampler.label == settings[1].sampler.label:
        return [replace(settings[0], letters="AB")]
    return settings


def _setting(letter: str, values: dict[str, Any], generation_config: Mapping[str, Any] | None) -> LetteredSampler:
    if "engine" in values:
        typed = _in_engines_words(values)
        sampler = Sampler.from_engine(**typed, generation_config=generation_config)
    else:
        sampler = Sampler(**values)
        typed = sampler.setting
    limits.check("beams in the tab", sampler.num_beams)
    limits.check("texts of a search in the tab", sampler.width)
    if sampler.json_schema is not None:  # as a text, a command could take it for a file's name
        typed["json_schema"] = sampler.json_schema
    return LetteredSampler(letter, sampler, typed)


def _in_engines_words(values: dict[str, Any]) -> dict[str, Any]:
    if values["engine"] not in ENGINES:
        raise InputError(f"engine must be one of {', '.join(ENGINES)}.")
    engine = ENGINES[values["engine"]]
    own_names = {engine.field_of(name): name for name in engine.defaults}
    typed = {own_names.get(name, name): value for name, value in values.items()}
    if "mirostat" in engine.defaults and values.get("mirostat_tau"):
        typed["mirostat"] = 2
    return typed
