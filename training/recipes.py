"""The shipped configs are a recipe for each kind of corpus, and presets on top. A corpus can adjust them."""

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
WITHOUT_BIGRAMS = 14 / 11  # times the steps, for characters, whose embeddings do not start from pairs of tokens
LIST_EFFORT = {"quick": 0.15, "long": 4}  # a list has one model, which these presets train for less or more time


def read_preset(name: str) -> Flat:
    """Returns the settings in training/presets/<name>.yaml. The preset `default` has none."""
    if name == "default":
        return {}
    return flatten(yaml.safe_load((files("training") / "presets" / f"{name}.yaml").read_bytes()))


def recipe_for(language: str | None) -> Flat:
    """Returns the default settings for a language, or for text if `language` is None."""
    if language is None:
        name = "text"
    elif language == "abc":
        name = "abc"
    else:
        name = "language"
    return read_preset("common") | read_preset(name)


def corpus_settings(corpus: Language | Text, base: TrainedRun | None, preset: str, defaults: Flat, given: Flat) -> Flat:
    """Returns the changes to a new run's defaults that its corpus, and the run that it fine-tunes, ask for."""
    if isinstance(corpus, Language):
        changes = _language_settings(corpus, preset, defaults)
    elif corpus.is_list:
        changes = _list_settings(corpus, preset)
    else:
        changes = _prose_settings(corpus, preset, defaults)
        if corpus.layout == "records" and not base and "model.context" not in given:
            changes |= _context_for_records(corpus, defaults)
    if base:
        changes |= read_preset("fine-tune") | _shape_of(base, given)
    if isinstance(corpus, Text):
        changes |= _fewer_batches(corpus, defaults | changes, given)
    return changes


def _language_settings(language: Language, preset: str, defaults: Flat) -> Flat:
    if defaults["model.context"] <= 8:  # the textbook model for abc stays as it is
        return {}
    changes = {"model.context": max(defaults["model.context"], language.usual_context)}
    if len(language.tokenizer) <= FEW_TOKENS and preset == "default":
        changes |= read_preset("few-tokens")
    if language.chain.last_token_decides and preset == "default":
        changes |= read_preset("short-memory")
    return changes


def _list_settings(text: Text, preset: str) -> Flat:
    changes = read_preset("list")
    if preset == "gpu":
        changes |= read_preset("gpu")
    changes["model.context"] = text.usual_context
    changes["data.steps_per_epoch"] = math.ceil(changes["data.steps_per_epoch"] * LIST_EFFORT.get(preset, 1))
    return changes


def _prose_settings(text: Text, preset: str, defaults: Flat) -> Flat:
    # With characters, or a script that merges little, it takes more steps to read as much.
    stretch = max(1, text.tokens_per_character / USUAL_TOKENS_PER_CHARACTER)
    if not text.tokenizer.merges and preset == "default":
        stretch *= WITHOUT_BIGRAMS
    return {"data.steps_per_epoch": round(defaults["data.steps_per_epoch"] * stretch)}


def _context_for_records(text: Text, config: Flat) -> Flat:
    """Returns a context that holds most records, and a batch size that keeps the tokens per step about the same.

    A model knows when to end a record only if it sees the start.
    """
    context = text.context_for(0.95)
    if not config["model.context"] < context <= LONGEST_ITEM_CONTEXT:
        return {}
    batch_size = round(config["data.batch_size"] * config["model.context"] / context)
    return {"model.context": context, "data.batch_size": max(4, batch_size)}


def _shape_of(base: TrainedRun, given: Flat) -> Flat:
    """Returns the shape of the model to fine-tune. Only a modern block's context may be changed."""
    shape = {f"model.{name}": value for name, value in asdict(base.model.shape).items() if name != "vocabulary"}
    for key, value in shape.items():
        if given.get(key, value) != value and not (key == "model.context" and base.model.modern):
            raise InputError(f"--{key} is {value} in {base.path}, and --init_from cannot change it to {given[key]}.")
    return shape


def _fewer_batches(text: Text, config: Flat, given: Flat) -> Flat:
    """Returns smaller batches, and then fewer of them, for a text that the recipe would read too often."""
    if "data.steps_per_epoch" in given or given.get("trainer.max_steps", -1) != -1:
        return {}
    requested = config | given
    dropout = min(1, max(0, requested["model.dropout"]))
    passes = MOST_PASSES * (1 + 10 * dropout)
    windows_per_run = passes * len(text.train) / max(1, requested["model.context"])
    windows_per_epoch = windows_per_run / config["trainer.max_epochs"]

    usual_steps = config["data.steps_per_epoch"]
    small_batch_size = max(4, math.ceil(windows_per_epoch / usual_steps))
    batch_size = given.get("data.batch_size", min(config["data.batch_size"], small_batch_size))

    fewest_steps = FEWEST_LIST_STEPS if text.is_list else 1
    steps = max(math.ceil(windows_per_epoch / max(1, batch_size)), fewest_steps)
    return {"data.batch_size": batch_size, "data.steps_per_epoch": min(usual_steps, steps)}


def flatten(config: dict[str, Any]) -> Flat:
    """Returns a config with dotted keys: {"model": {"lr": 1}} becomes {"model.lr": 1}."""
    flat: Flat = {}
    for key, value in config.items():
        if key in ("model", "data", "trainer") and isinstance(value, dict):
            flat |= {f"{key}.{name}": item for name, item in value.items()}
        else:
            flat[key] = value
    return flat
