"""The shipped configs: a recipe for each kind of corpus, and presets on top."""

import math
from importlib.resources import files
from typing import Any

import yaml

from minigpt.corpora.text import Text

Flat = dict[str, Any]  # a config with dotted keys, as flags spell them

MOST_PASSES = 6  # over a text. Beyond that, a model without dropout starts to recite it


def shipped(name: str) -> Flat:
    if name == "default":
        return {}
    return flatten(yaml.safe_load((files("training") / "presets" / f"{name}.yaml").read_bytes()))


def recipe(language: str | None) -> Flat:
    """The defaults for a language, or for text where that is None."""
    return shipped("common") | shipped("text" if language is None else "abc" if language == "abc" else "language")


def fitted_to(text: Text, config: Flat, given: Flat) -> Flat:
    """For a text so small that the recipe would read it too often: smaller batches, and then fewer of them."""
    if "data.steps_per_epoch" in given or given.get("trainer.max_steps", -1) != -1:
        return {}
    steps, batch, wanted = config["data.steps_per_epoch"], config["data.batch_size"], config | given
    passes = MOST_PASSES * (1 + 10 * min(1, max(0, wanted["model.dropout"])))
    windows = passes * len(text.train) / max(1, wanted["model.context"]) / config["trainer.max_epochs"]  # an epoch's
    batch = given.get("data.batch_size", min(batch, max(4, math.ceil(windows / steps))))
    return {"data.batch_size": batch, "data.steps_per_epoch": min(steps, math.ceil(windows / max(1, batch)))}


def flatten(config: dict[str, Any]) -> Flat:
    flat: Flat = {}
    for key, value in config.items():
        nested = key in ("model", "data", "trainer") and isinstance(value, dict)
        flat |= {f"{key}.{name}": item for name, item in value.items()} if nested else {key: value}
    return flat
