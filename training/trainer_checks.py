"""These checks refuse the --trainer flags that would break logging or resuming, or that are out of range."""

import math

from minigpt import limits
from minigpt.limits import InputError
from training.recipes import Flat

_EVERY_EPOCH = "every epoch is validated, sampled and saved. Set its length with --data.steps_per_epoch"
UNSUPPORTED = {
    "enable_checkpointing": "a run always keeps last.ckpt and best.ckpt",
    "barebones": "a run always keeps its logs and checkpoints",
    "model_registry": "checkpoints stay in the run folder",
    "default_root_dir": "use --run_dir",
    "fast_dev_run": "use --trainer.max_steps 1",
    "overfit_batches": "use --data.corpus_size, or a short text",
    "max_time": "the schedule needs a number of steps. Use --trainer.max_steps, or stop the run and resume it",
    "val_check_interval": _EVERY_EPOCH,
    "check_val_every_n_epoch": _EVERY_EPOCH,
}
UNSUPPORTED_STRATEGIES = ("spawn", "fork", "notebook", "fsdp", "deepspeed")


def check_trainer_flags(config: Flat, stock: Flat) -> None:
    """Raises an InputError for the first bad --trainer flag. `stock` holds Lightning's own defaults."""
    _refuse_unsupported(config, stock)
    _check_length(config)
    _check_ranges(config)


def _refuse_unsupported(config: Flat, stock: Flat) -> None:
    for name, reason in UNSUPPORTED.items():
        if config[f"trainer.{name}"] != stock[f"trainer.{name}"]:
            raise InputError(f"--trainer.{name} is not supported: {reason}.")
    if config["trainer.logger"] is False:
        raise InputError("--trainer.logger adds loggers. A run always logs to TensorBoard too, in its folder.")
    strategy = str(config["trainer.strategy"])
    if any(word in strategy for word in UNSUPPORTED_STRATEGIES):
        raise InputError(f"--trainer.strategy {strategy} is not supported. Use ddp.")


def _check_length(config: Flat) -> None:
    """A run needs some batches and an end. Lightning reads a maximum of -1 as no limit."""
    if config["trainer.limit_val_batches"] == 0 or config["trainer.limit_train_batches"] == 0:
        raise InputError("A limit of 0 batches leaves nothing to train on, or to choose best.ckpt by. Use 1 or more.")
    max_steps = config["trainer.max_steps"]
    max_epochs = config["trainer.max_epochs"]
    if max_steps != -1:
        limits.check_whole("--trainer.max_steps", max_steps, least=1)
    if max_steps == -1 or max_epochs != -1:
        limits.check_whole("--trainer.max_epochs", max_epochs, least=1)


def _check_ranges(config: Flat) -> None:
    for name in ("log_every_n_steps", "accumulate_grad_batches", "num_nodes"):
        limits.check_whole(f"--trainer.{name}", config[f"trainer.{name}"], least=1)
    for name in ("gradient_clip_val", "min_epochs", "min_steps", "limit_train_batches", "limit_val_batches"):
        value = config[f"trainer.{name}"]
        if value is not None and not 0 <= value < math.inf:
            raise InputError(f"--trainer.{name} must be a finite number, 0 or more, not {value}.")
    limits.check_whole("--trainer.num_sanity_val_steps", config["trainer.num_sanity_val_steps"] or 0, least=-1)
