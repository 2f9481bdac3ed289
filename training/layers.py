"""From the command line to a plan. Each layer overrides the last: recipe, stored run, preset, config file and flags."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import yaml
from jsonargparse import Namespace
from lightning.pytorch.cli import LightningArgumentParser

from minigpt import limits
from minigpt.corpora.language import Language
from minigpt.corpora.text import Text
from minigpt.limits import InputError
from minigpt.runs.checkpoint import KEY
from minigpt.runs.loading import load_trained
from minigpt.runs.trained import TrainedRun
from minigpt.support.arguments import chosen_seed
from training.corpus import READING, load_language, load_text, source_of
from training.flags import UNSUPPORTED, only_given, split
from training.recipes import Flat, fitted_to, flatten, recipe, shipped
from training.resuming import Origin, find_origin, refuse_changes, restorable

OF_A_PRESET = (
    "trainer.max_epochs",
    "trainer.max_steps",
    "samples",
    "length",
    "data.batch_size",
    "data.steps_per_epoch",
    "data.corpus_size",
    "data.bpe_dropout",
)
DISPLACES = {
    "text": ("language", "data.corpus_size"),
    "language": ("text", *(f"data.{name}" for name in READING)),
    "resume": ("ckpt_path",),
    "ckpt_path": ("resume",),
}


@dataclass(frozen=True)
class Plan:
    config: Namespace
    corpus: Language | Text
    origin: Origin
    base: TrainedRun | None
    """The run whose weights a new one starts from."""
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

    source = source_of(given, stored)
    defaults = stock | recipe(source["language"]) | stored
    preset = (defaults | given)["preset"]
    if preset != stored.get("preset", "default"):
        defaults |= recipe(source["language"]) | shipped(preset)
    wanted, about = defaults | given | source, origin.checkpoint and origin.checkpoint[KEY]
    base = load_trained(wanted["init_from"]) if wanted["init_from"] and not about else None
    corpus: Language | Text
    if source["text"]:
        corpus = load_text(wanted, about, base)
    else:
        corpus = load_language(wanted, given.get("language") is not None, about, base)
    if not stored:
        defaults |= fitted_to(corpus, base, preset, defaults, given)
    chosen = _over(defaults, given | {"preset": defaults["preset"]}) | given | source
    parser.set_defaults({key: value for key, value in chosen.items() if value != stock.get(key)})
    config = parser.parse_args([a for a in arguments if a not in asked])  # which may be --help or --print_config
    _check(_flat(config), stock)
    if origin.checkpoint:
        refuse_changes(origin.checkpoint, _flat(config), stock)
    lasting = config.clone()
    lasting.update(Namespace(run_dir=None, resume=None, ckpt_path=None))
    return Plan(config, corpus, origin, base, parser.dump(lasting, skip_unset=False))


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
        lower = {
            name: value for name, value in lower.items() if not name.startswith("model.") and name not in OF_A_PRESET
        }
    return lower | upper


def _fresh_seed(given: Flat) -> int:
    if given.get("trainer.devices", 1) != 1 or given.get("trainer.num_nodes", 1) != 1:
        raise InputError("Several processes would each pick another seed. Give --seed_everything a number.")
    return chosen_seed(-1, "--seed_everything")


def _flat(config: Namespace) -> Flat:
    return flatten(config.as_dict())


def _check(config: Flat, stock: Flat) -> None:
    for name, reason in UNSUPPORTED.items():
        if config[f"trainer.{name}"] != stock[f"trainer.{name}"]:
            raise InputError(f"--trainer.{name} is not supported: {reason}.")
    if config["trainer.logger"] is False:
        raise InputError("--trainer.logger adds loggers. A run always logs to TensorBoard too, in its folder.")
    if any(word in str(config["trainer.strategy"]) for word in ("spawn", "fork", "notebook", "fsdp", "deepspeed")):
        raise InputError(f"--trainer.strategy {config['trainer.strategy']} is not supported. Use ddp.")
    if config["trainer.limit_val_batches"] == 0 or config["trainer.limit_train_batches"] == 0:
        raise InputError("A limit of 0 batches leaves nothing to train on, or to choose best.ckpt by. Use 1 or more.")
    if config["trainer.max_steps"] != -1:
        limits.check_whole("--trainer.max_steps", config["trainer.max_steps"], least=1)
    if config["trainer.max_steps"] == -1 or config["trainer.max_epochs"] != -1:
        limits.check_whole("--trainer.max_epochs", config["trainer.max_epochs"], least=1)
    for key in ("trainer.log_every_n_steps", "trainer.accumulate_grad_batches", "trainer.num_nodes"):
        limits.check_whole(f"--{key}", config[key], least=1)
    for key in ("gradient_clip_val", "min_epochs", "min_steps", "limit_train_batches", "limit_val_batches"):
        if not 0 <= (config[f"trainer.{key}"] or 0) < math.inf:
            raise InputError(f"--trainer.{key} must be a finite number, 0 or more, not {config[f'trainer.{key}']}.")
    limits.check_whole("--trainer.num_sanity_val_steps", config["trainer.num_sanity_val_steps"] or 0, least=-1)
    if not 0 <= config["seed_everything"] < 2**32:
        raise InputError(f"--seed_everything must be from 0 to {2**32 - 1}, not {config['seed_everything']}.")
