"""The shipped configs: a recipe for each kind of corpus, and presets on top."""

import math
from importlib.resources import files
from typing import Any

import yaml

from minigpt.text import Text

Flat = dict[str, Any]  # a config with dotted keys, as flags spell them

MOST_PASSES = 12  # over a text. Beyond that, a model without dropout starts to recite it


def shipped(name: str) -> Flat:
    return (
        {}
        if name == "default"
        else flatten(yaml.safe_load((files("minigpt") / "presets" / f"{name}.yaml").read_bytes()))
    )


def recipe(language: str | None) -> Flat:
    """The defaults for a language, or for text where that is None."""
    return shipped("common") | shipped("text" if language is None else "abc" if language == "abc" else "language")


def fitted_to(text: Text, config: Flat) -> Flat:
    """Shorter epochs for a text so small that the recipe would read it too often."""
    passes = MOST_PASSES * (1 + 30 * config["model.dropout"])
    tokens_per_step = config["data.batch_size"] * config["model.context"]
    steps = math.ceil(passes * len(text.train) / max(1, tokens_per_step * config["trainer.max_epochs"]))
    return {"data.steps_per_epoch": min(steps, config["data.steps_per_epoch"])}


def flatten(config: dict[str, Any]) -> Flat:
    flat = {}
    for key, value in config.items():
        nested = key in ("model", "data", "trainer") and isinstance(value, dict)
        flat |= {f"{key}.{name}": item for name, item in value.items()} if nested else {key: value}
    return flat
