"""This module runs `trainer.fit` in a run's folder, and tells the user what to do however it ends."""

import errno
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from lightning.pytorch import Trainer
from lightning.pytorch.loggers import Logger

from callbacks import Checkpoints, Samples, Stopped
from callbacks.signals import stop_at_once
from datamodules import CorpusDataModule
from lightning_modules import GPTModule
from minigpt.runs.checkpoint import KEY
from minigpt.runs.folder import RunFolder
from minigpt.support.files import write_whole
from minigpt.support.process import is_users_own
from minigpt.support.terminal import Terminal
from training import summary
from training.board import Board
from training.layers import Plan
from training.recipes import flatten
from training.resuming import as_flags, claim
from training.trust import untrusted_settings


def fit(
    plan: Plan, trainer: Trainer, module: GPTModule, data: CorpusDataModule, loggers: Callable[[Path], list[Logger]]
) -> None:
    origin = plan.origin

    def train(folder: Path) -> None:
        trainer.loggers = [
            Board(folder, origin.step, plan.hparams),
            *(loggers(folder) if trainer.is_global_zero else ()),
        ]
        try:
            with stop_at_once():
                if trainer.is_global_zero:
                    summary.show_start(folder, plan, module, trainer)
                ckpt_path = origin.file.absolute() if origin.file else None
                trainer.fit(module, datamodule=data, ckpt_path=ckpt_path, weights_only=True)
        except RuntimeError as error:
            if trainer.world_size > 1 and "gloo" in str(error):  # it has no class for a lost rank
                raise ConnectionError from None
            raise

    if _is_finished(plan, say=trainer.is_global_zero):
        return
    if not trainer.is_global_zero:  # other ranks only read the checkpoint, and leave the talking to rank 0
        with suppress(Stopped, FloatingPointError, ConnectionError):
            train(Path())
        return

    folder = origin.folder or RunFolder.create_next(plan.corpus.name)
    resume = summary.resume_command(folder.path, as_flags(untrusted_settings(flatten(plan.settings))))
    callbacks = {type(callback): callback for callback in trainer.callbacks}  # type: ignore[attr-defined]
    checkpoints = callbacks[Checkpoints]
    with folder.locked():
        claim(folder, origin, plan.config_text)
        try:
            train(folder.path)
        except Stopped as stop:
            Terminal().say(f"Stopped at step {max(checkpoints.saved_step, origin.step)}. To go on:\n{resume}")
            raise SystemExit(stop.exit_code) from None
        except (FloatingPointError, ValueError):
            if origin.config_text and not checkpoints.saved_step:  # forget flags that never worked
                write_whole(folder.config, origin.config_text)
            raise
        except OSError as error:
            if is_users_own(error):
                raise
            checkpoints.require_in_place(trainer)
            raise OSError(f"{_describe_failure(error, folder)}\n{resume}") from None
    for spare in checkpoints.waiting:
        Terminal().say(f"Another program has a checkpoint open, so its newest state is in {spare}.")
    summary.show_results(module, callbacks[Samples], trainer.callback_metrics)
    summary.show_which_weights(folder, trainer.global_step)
    summary.show_next_steps(folder.path, f"{resume} {_flag_to_double_length(plan)}")


def _describe_failure(error: OSError, folder: RunFolder) -> str:
    if isinstance(error, ConnectionError):
        return "Another process of this run has ended. To go on:"
    is_full = error.errno in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)
    advice = "Make room" if is_full else "Check its permissions, and close any program that has it open"
    return f"Could not write {error.filename or folder.path}: {error.strerror or error}. {advice}, then:"


def _is_finished(plan: Plan, say: bool) -> bool:
    """Returns whether the run to resume has nothing left to train. With `say`, it tells the user so."""
    origin = plan.origin
    length = plan.config.trainer
    if not origin.checkpoint:
        return False
    epochs = origin.checkpoint["loops"]["fit_loop"]["epoch_progress"]["total"]["processed"]
    changed = [key for key, value in flatten(plan.settings).items() if value != origin.stored.get(key)]
    finished = 0 <= length.max_steps <= origin.step or 0 <= length.max_epochs <= epochs
    may_stop = epochs >= (length.min_epochs or 0) and origin.step >= (length.min_steps or 0)
    if origin.in_place and origin.checkpoint[KEY].get("stopped_early") and may_stop:
        finished |= not {"trainer.max_epochs", "trainer.max_steps", "trainer.callbacks"} & set(changed)
    if finished and say:
        unused = f" So --{', --'.join(changed)} changed nothing." if changed else ""
        more = _flag_to_double_length(plan, epochs, origin.step)
        Terminal().say(
            f"This run is finished: {epochs} epochs, {origin.step} steps.{unused} To train it further, add {more}"
        )
    return bool(finished)


def _flag_to_double_length(plan: Plan, epochs: int = 0, steps: int = 0) -> str:
    """Returns the flag that makes the run twice as long, such as `--trainer.max_epochs 16`."""
    length = plan.config.trainer
    if length.max_steps == -1:
        return f"--trainer.max_epochs {2 * max(epochs, length.max_epochs)}"
    return f"--trainer.max_steps {2 * max(steps, length.max_steps)}"
