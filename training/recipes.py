"""The shipped configs: a recipe for each kind of corpus, and presets on top."""

import math
from dataclasses import asdict
from importlib.resources import files
from typing import Any

import yaml

from minigpt.corpora.language import Language
from minigpt.corpora.text import LONGEST_ITEM_CONTEXT, Text
from minigpt.limits import InputError
from minigpt.runs.trained import TrainedRun

Flat = dict[str, Any]  # a config with dotted keys, as flags spell them

MOST_PASSES = 6  # over a text. Beyond that, a model without dropout starts to recite it


FEWEST_LIST_STEPS = 30  # in an epoch. A list of a few dozen items would otherwise end before it had learned its letters
FEW_TOKENS = 8
USUAL_TOKENS_PER_CHARACTER = 0.4
LIST_EFFORT = {"quick": 0.15, "long": 4}  # a list has one model, which these presets train for less or more time


def shipped(name: str) -> Flat:
    if name == "default":
        return {}
    return flatten(yaml.safe_load((files("training") / "presets" / f"{name}.yaml").read_bytes()))


def recipe(language: str | None) -> Flat:
    """The defaults for a language, or for text where that is None."""
    return shipped("common") | shipped("text" if language is None else "abc" if language == "abc" else "language")


def fitted_to(corpus: Language | Text, base: TrainedRun | None, preset: str, config: Flat, given: Flat) -> Flat:
    """What a new run's recipe owes to its corpus, and to the run that it starts from."""
    found: Flat = {}
    if isinstance(corpus, Language):
        if config["model.context"] > 8:
            found["model.context"] = max(config["model.context"], corpus.usual_context)
            if len(corpus.tokenizer) <= FEW_TOKENS and preset == "default":
                found |= shipped("few-tokens")
    elif corpus.is_list:
        found |= shipped("list") | (shipped(preset) if preset == "gpu" else {})
        found["model.context"] = corpus.usual_context
        found["data.steps_per_epoch"] = math.ceil(found["data.steps_per_epoch"] * LIST_EFFORT.get(preset, 1))
    else:  # with characters, or a script that merges little, it takes more steps to read as much
        stretch = max(1, corpus.tokens_per_character / USUAL_TOKENS_PER_CHARACTER)
        found["data.steps_per_epoch"] = round(config["data.steps_per_epoch"] * stretch)
        if corpus.layout == "records":
            found |= _context_for_records(corpus, config)
    if base:
        found |= shipped("fine-tune") | _shape_of(base, given)
    if isinstance(corpus, Text):
        found |= _fewer_batches(corpus, config | found, given)
    return found


def _context_for_records(text: Text, config: Flat) -> Flat:
    """A model knows when to end a record only if it sees the start. The tokens in a step stay about the same."""
    context = text.context_for(0.95)
    if not config["model.context"] < context <= LONGEST_ITEM_CONTEXT:
        return {}
    batch_size = round(config["data.batch_size"] * config["model.context"] / context)
    return {"model.context": context, "data.batch_size": max(4, batch_size)}


def _shape_of(base: TrainedRun, given: Flat) -> Flat:
    shape = {f"model.{name}": value for name, value in asdict(base.model.shape).items() if name != "vocabulary"}
    for key, value in shape.items():
        if given.get(key, value) != value and not (key == "model.context" and base.model.modern):
            raise InputError(f"--{key} is {value} in {base.path}, and --init_from cannot change it to {given[key]}.")
    return shape


def _fewer_batches(text: Text, config: Flat, given: Flat) -> Flat:
    """For a text so small that the recipe would read it too often: smaller batches, and then fewer of them."""
    if "data.steps_per_epoch" in given or given.get("trainer.max_steps", -1) != -1:
        return {}
    steps, batch, wanted = config["data.steps_per_epoch"], config["data.batch_size"], config | given
    passes = MOST_PASSES * (1 + 10 * min(1, max(0, wanted["model.dropout"])))
    windows = passes * len(text.train) / max(1, wanted["model.context"]) / config["trainer.max_epochs"]  # an epoch's
    batch = given.get("data.batch_size", min(batch, max(4, math.ceil(windows / steps))))
    wanted_steps = max(math.ceil(windows / max(1, batch)), FEWEST_LIST_STEPS if text.is_list else 1)
    return {"data.batch_size": batch, "data.steps_per_epoch": min(steps, wanted_steps)}


def flatten(config: dict[str, Any]) -> Flat:
    flat: Flat = {}
    for key, value in config.items():
        nested = key in ("model", "data", "trainer") and isinstance(value, dict)
        flat |= {f"{key}.{name}": item for name, item in value.items()} if nested else {key: value}
    return flat
