"""From the command line to a plan. Each layer overrides the last: recipe, stored run, preset, config file and flags."""

import math
import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import yaml
from jsonargparse import Namespace
from lightning.pytorch.cli import LightningArgumentParser

from minigpt import limits
from minigpt.corpora.language import BUILT_IN, Language
from minigpt.corpora.text import Text
from minigpt.runs.checkpoint import KEY
from minigpt.support.arguments import chosen_seed
from training.flags import UNSUPPORTED, only_given, split
from training.recipes import Flat, fitted_to, flatten, recipe, shipped
from training.resuming import Origin, find_origin, refuse_changes, restorable

LENGTH = ("trainer.max_epochs", "trainer.max_steps")
DISPLACES = {
    "text": ("language", "data.corpus_size"),
    "language": ("text", "data.encoding"),
    "resume": ("ckpt_path",),
    "ckpt_path": ("resume",),
}


@dataclass(frozen=True)
class Plan:
    config: Namespace
    corpus: Language | Text
    origin: Origin
    config_text: str
    """The run's config.yaml: all of `config` but where it starts from."""

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The same, in plain values."""
        return yaml.safe_load(self.config_text)

    @property
    def hparams(self) -> Flat:
        """What tells runs apart."""
        config = self.config
        length = {"max_epochs": config.trainer.max_epochs, "max_steps": config.trainer.max_steps}
        return {"corpus": self.corpus.name, "seed": config.seed_everything, **config.model, **config.data, **length}


def make_plan(parser: LightningArgumentParser, arguments: list[str]) -> Plan:
    files, typed, arguments = split(arguments)
    stock = _flat(parser.get_defaults())
    # The first pass only learns what the user asked for. That decides the defaults of the second.
    asked = [a for a in arguments if a not in ("-h", "--help") and not a.startswith("--print_config")]
    given: Flat = {}
    for layer in [*(only_given(parser, file) for file in files), only_given(parser, asked)]:
        given = _over(given, flatten(layer))
    given |= typed
    origin = find_origin(given)
    if given.get("seed_everything") == -1:
        given["seed_everything"] = origin.stored.get("seed_everything") if origin.stored else _fresh_seed(given)
    stored = restorable(origin.stored, given, stock)

    source = _source(given, stored)
    defaults = stock | recipe(source["language"]) | stored
    if given.get("preset", stored.get("preset")) != stored.get("preset"):
        defaults |= recipe(source["language"]) | shipped(given["preset"])
    corpus = _load_corpus(source, defaults | given, given, origin)
    if isinstance(corpus, Text) and not stored:
        defaults |= fitted_to(corpus, defaults, given)
    if isinstance(corpus, Language) and not stored and source["language"] != "abc":
        defaults["model.context"] = max(defaults["model.context"], corpus.usual_context)
    chosen = _over(defaults, given | {"preset": defaults["preset"]}) | given | source
    parser.set_defaults({key: value for key, value in chosen.items() if value != stock.get(key)})
    config = parser.parse_args([a for a in arguments if a not in asked])  # which may be --help or --print_config
    _check(_flat(config), stock)
    if origin.checkpoint:
        refuse_changes(origin.checkpoint, _flat(config))
    lasting = config.clone()
    lasting.update(Namespace(run_dir=None, resume=None, ckpt_path=None))
    return Plan(config, corpus, origin, parser.dump(lasting, skip_unset=False))


def _over(lower: Flat, upper: Flat) -> Flat:
    """One layer on another. A setting also displaces those that say the same thing another way."""
    lower = dict(lower)
    if upper.get("trainer.max_steps", -1) != -1:
        lower["trainer.max_epochs"] = -1
    elif "trainer.max_epochs" in upper:
        lower["trainer.max_steps"] = -1
    for key, displaced in DISPLACES.items():
        if upper.get(key) is not None:
            lower = {name: value for name, value in lower.items() if name not in displaced}
    if "preset" in lower and upper.get("preset", lower["preset"]) != lower["preset"]:
        lower = {name: value for name, value in lower.items() if name.split(".")[0] not in ("model", "data")}
        lower = {name: value for name, value in lower.items() if name not in (*LENGTH, "samples", "length")}
    return lower | upper


def _fresh_seed(given: Flat) -> int:
    if given.get("trainer.devices", 1) != 1 or given.get("trainer.num_nodes", 1) != 1:
        raise ValueError("Several processes would each pick another seed. Give --seed_everything a number.")
    return chosen_seed(-1, "--seed_everything")


def _flat(config: Namespace) -> Flat:
    return flatten(config.as_dict())


def _source(given: Flat, stored: Flat) -> dict[str, Any]:
    """The language or the text, as a name or a whole path, so that the config works from any folder."""
    if given.get("language") is not None and given.get("text") is not None:
        raise ValueError("--language and --text both say what to learn. Give one of them.")
    chosen = given if given.get("language") is not None or given.get("text") is not None else stored
    language, text = chosen.get("language"), chosen.get("text")
    if "" in (language, text):
        raise ValueError("--language and --text cannot be empty. Give a name or a path.")
    if text is not None:
        return {"language": None, "text": os.path.abspath(str(text))}
    language = str(language or "abc")
    return {
        "language": os.path.abspath(language) if language not in BUILT_IN and os.path.exists(language) else language,
        "text": None,
    }


def _load_corpus(source: Flat, wanted: Flat, given: Flat, origin: Origin) -> Language | Text:
    about = origin.checkpoint[KEY] if origin.checkpoint else None
    if source["text"]:
        if wanted["data.corpus_size"] is not None:
            raise ValueError("--data.corpus_size, and so --preset lesson, is for languages. Leave it out with --text.")
        links = about["text"].get("links", False) if about and about["text"] else True
        text = Text(source["text"], wanted["data.encoding"], links)
        if about and (about["text"] or {}).get("sha256") != text.sha256:
            raise ValueError(
                f"The text {text.path} is not what this run trained on: it has changed, or is another. "
                "Give the original with --text, or start a new run."
            )
        return text
    if wanted["data.encoding"] != "utf-8":
        raise ValueError("--data.encoding is for --text. Save a language file as UTF-8 or UTF-16.")
    original = Language.from_record(about["language"]) if about and about["language"] else None
    language = original if original and given.get("language") is None else Language.load(source["language"])
    if about and (not original or original.rules != language.rules):
        raise ValueError(
            f"The language {language.name} is not what this run trained on. Leave out --language, or start a new run."
        )
    return language


def _check(config: Flat, stock: Flat) -> None:
    for name, reason in UNSUPPORTED.items():
        if config[f"trainer.{name}"] != stock[f"trainer.{name}"]:
            raise ValueError(f"--trainer.{name} is not supported: {reason}.")
    if config["trainer.logger"] is False:
        raise ValueError("--trainer.logger adds loggers. A run always logs to TensorBoard too, in its folder.")
    if any(word in str(config["trainer.strategy"]) for word in ("spawn", "fork", "notebook", "fsdp", "deepspeed")):
        raise ValueError(f"--trainer.strategy {config['trainer.strategy']} is not supported. Use ddp.")
    if config["trainer.limit_val_batches"] == 0 or config["trainer.limit_train_batches"] == 0:
        raise ValueError("A limit of 0 batches leaves nothing to train on, or to choose best.ckpt by. Use 1 or more.")
    if config["trainer.max_steps"] != -1:
        limits.check_whole("--trainer.max_steps", config["trainer.max_steps"], least=1)
    if config["trainer.max_steps"] == -1 or config["trainer.max_epochs"] != -1:
        limits.check_whole("--trainer.max_epochs", config["trainer.max_epochs"], least=1)
    for key in ("trainer.log_every_n_steps", "trainer.accumulate_grad_batches", "trainer.num_nodes"):
        limits.check_whole(f"--{key}", config[key], least=1)
    for key in ("gradient_clip_val", "min_epochs", "min_steps", "limit_train_batches", "limit_val_batches"):
        if not 0 <= (config[f"trainer.{key}"] or 0) < math.inf:
            raise ValueError(f"--trainer.{key} must be a finite number, 0 or more, not {config[f'trainer.{key}']}.")
    limits.check_whole("--trainer.num_sanity_val_steps", config["trainer.num_sanity_val_steps"] or 0, least=-1)
    if not 0 <= config["seed_everything"] < 2**32:
        raise ValueError(f"--seed_everything must be from 0 to {2**32 - 1}, not {config['seed_everything']}.")
