"""`make_plan` turns the command line into a plan, by merging layers of settings. Each overrides those before it.

stock defaults   the signatures of GPTModule, Data and Trainer
recipe           training/presets: abc.yaml, language.yaml or text.yaml
stored run       the last settings of the run that is resumed
preset           --preset
corpus           what the corpus asks for, such as a longer context or fewer steps
config files     each --config in turn
flags            the rest of the command line
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import yaml
from jsonargparse import Namespace
from lightning.pytorch.cli import LightningArgumentParser

from minigpt.corpora.language import Language
from minigpt.corpora.text import Text
from minigpt.limits import InputError
from minigpt.runs.loading import load_trained
from minigpt.runs.trained import TrainedRun
from minigpt.support.arguments import chosen_seed
from training.corpus import corpus_paths, load_corpus
from training.displacement import merge_given, other_limit_lifted
from training.flags import read_command_line
from training.recipes import Flat, corpus_settings, flatten, read_preset, recipe_for
from training.resuming import Origin, find_origin, refuse_changes, restorable_settings
from training.trainer_checks import check_trainer_flags


@dataclass(frozen=True)
class Plan:
    """A plan holds all that is decided about a run before its model is built."""

    config: Namespace
    corpus: Language | Text
    origin: Origin
    base: TrainedRun | None
    """A new run starts from this run's weights, if --init_from names one."""
    config_text: str
    """This is the run's config.yaml: all of `config` but the run folder and the checkpoint to start from."""

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Returns the run's config.yaml as plain values."""
        return yaml.safe_load(self.config_text)

    @property
    def hparams(self) -> Flat:
        """Returns the settings that tell runs apart in TensorBoard."""
        config = self.config
        length = {"max_epochs": config.trainer.max_epochs, "max_steps": config.trainer.max_steps}
        return {"corpus": self.corpus.name, "seed": config.seed_everything, **config.model, **config.data, **length}


def make_plan(parser: LightningArgumentParser, arguments: list[str]) -> Plan:
    """Returns the plan for a command line. For --help and --print_config, it prints and exits instead."""
    # The top layers are read first, because they say which run, corpus and preset supply the others.
    command_line = read_command_line(parser, arguments)
    given = merge_given([*command_line.config_files, command_line.flags])
    origin = find_origin(given)
    if given.get("seed_everything") == -1:
        given["seed_everything"] = _fresh_or_stored_seed(given, origin)

    stock = flatten(parser.get_defaults().as_dict())
    stored = restorable_settings(origin.stored, given, stock)
    paths = corpus_paths(given, stored)
    recipe = recipe_for(paths["language"])
    preset = _preset_layer(given, stored, recipe)
    defaults = stock | recipe | stored | preset

    # The corpus must be read before it can ask for anything. A stored run already has what it asked for.
    requested = defaults | given | paths
    base = _run_to_fine_tune(requested, origin)
    corpus = load_corpus(requested, given, origin.checkpoint, base)
    if not stored:
        defaults |= corpus_settings(corpus, base, requested["preset"], defaults, given)

    merged = defaults | other_limit_lifted(given) | given | paths
    config = _parse_merged(parser, merged, stock, command_line.print_requests)
    _check(config, stock, origin)
    return Plan(config, corpus, origin, base, _config_text(parser, config))


def _fresh_or_stored_seed(given: Flat, origin: Origin) -> int | None:
    """Returns the seed that -1 stands for: a fresh one for a new run, and the run's own for a resume."""
    if origin.stored:
        return origin.stored.get("seed_everything")
    if given.get("trainer.devices", 1) != 1 or given.get("trainer.num_nodes", 1) != 1:
        raise InputError("Several processes would each pick another seed. Give --seed_everything a number.")
    return chosen_seed(-1, "--seed_everything")


def _preset_layer(given: Flat, stored: Flat, recipe: Flat) -> Flat:
    """Returns the settings of --preset, or none if the layers below already have that preset."""
    current: str = stored.get("preset", "default")
    wanted = given.get("preset", current)
    if wanted == current:
        return {}
    return recipe | read_preset(wanted)  # the recipe covers what a stored run had from its old preset


def _run_to_fine_tune(requested: Flat, origin: Origin) -> TrainedRun | None:
    """Returns the run that --init_from names. A resume needs none, since its checkpoint has the weights."""
    if requested["init_from"] and not origin.checkpoint:
        return load_trained(requested["init_from"])
    return None


def _parse_merged(parser: LightningArgumentParser, merged: Flat, stock: Flat, print_requests: list[str]) -> Namespace:
    """Returns the merged settings as a config. They become the parser's defaults, so that --help shows them."""
    parser.set_defaults({key: value for key, value in merged.items() if value != stock.get(key)})
    return parser.parse_args(print_requests)


def _check(config: Namespace, stock: Flat, origin: Origin) -> None:
    settings = flatten(config.as_dict())
    check_trainer_flags(settings, stock)
    if not 0 <= config.seed_everything < 2**32:
        raise InputError(f"--seed_everything must be from 0 to {2**32 - 1}, not {config.seed_everything}.")
    if origin.checkpoint:
        refuse_changes(origin.checkpoint, settings, stock)


def _config_text(parser: LightningArgumentParser, config: Namespace) -> str:
    """Returns the run's config.yaml. It names no folder or checkpoint, so --config starts a new run."""
    repeatable = config.clone()
    repeatable.update(Namespace(run_dir=None, resume=None, ckpt_path=None))
    return parser.dump(repeatable, skip_unset=False)
