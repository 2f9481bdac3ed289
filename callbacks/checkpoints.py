"""Keeps last.ckpt and best.ckpt, whole through any crash."""

import math
import os
import time
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins import TorchCheckpointIO

from minigpt.limits import InputError
from minigpt.models.adapters import CachedGPT
from minigpt.models.gpt import MiniGPT, Shape
from minigpt.models.weights import model_from
from minigpt.runs.checkpoint import KEY, read_checkpoint, write_checkpoint
from minigpt.runs.folder import RunFolder, current
from minigpt.scores.per_token import TokenScorer
from minigpt.support.files import PATIENCE


class FolderMoved(OSError):
    """The folder's path no longer leads to the folder that training began in."""


class Checkpoints(Checkpoint):
    """Saves at the end of every epoch, and whenever `seconds` have passed without a save.

    The files go to `checkpoints` in the trainer's `log_dir`. The best is the one with the lowest `val/loss`.
    """

    def __init__(self, seconds: float = 10.0, config: dict[str, Any] | None = None) -> None:
        if not seconds >= 0:
            raise InputError(f"--save_seconds must be 0 or more, not {seconds}.")
        self.seconds = seconds
        self.config = config
        self.best_loss = math.inf
        self.saved_step = 0
        self.waiting: list[Path] = []
        """These checkpoints wait under a spare name, because another program has the usual file open."""

    @property
    def best_model_path(self) -> str:
        return str(self.folder.best_checkpoint() or "")

    @property
    def last_model_path(self) -> str:
        return str(self.folder.newest_checkpoint() or "")

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self.folder = RunFolder(trainer.log_dir or trainer.default_root_dir)
        if trainer.is_global_zero:
            self.folder.path.mkdir(parents=True, exist_ok=True)
            self.identity = os.stat(self.folder.path)
        trainer.strategy.checkpoint_io = _AtomicCheckpointIO()

    def state_dict(self) -> dict[str, Any]:
        return {"best_loss": self.best_loss}

    def on_load_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        best = current(self.folder.best)
        if not best:
            return
        self.best_loss = checkpoint["callbacks"].get(self.state_key, {}).get("best_loss", math.inf)
        saved_config = checkpoint.get(KEY, {}).get("config")
        if saved_config and self.config and _validation_settings(saved_config) != _validation_settings(self.config):
            # The losses to come are over other windows, so best.ckpt is measured on those.
            model = model_from(Shape(**checkpoint[KEY]["shape"]), read_checkpoint(best)["state_dict"])
            windows = trainer.datamodule.validation.first(trainer.limit_val_batches, trainer.world_size)  # type: ignore[attr-defined]
            self.best_loss = TokenScorer(windows)(CachedGPT(model))[0]["loss"] or 0.0

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        if trainer.is_global_zero:
            for logger in trainer.loggers:
                logger.save()
            run_record = {"config": self.config, "logs": self.folder.log_sizes(), "stopped_early": trainer.should_stop}
            checkpoint.setdefault(KEY, {}).update(run_record)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.saved_at = time.monotonic()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self.require_in_place(trainer)
        is_due = time.monotonic() - self.saved_at >= self.seconds
        if is_between_steps(trainer, batch_idx) and max_over_ranks(trainer, is_due):
            self.save(trainer, pl_module)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        loss = float(trainer.callback_metrics.get("val/loss", math.inf))
        is_best = loss < self.best_loss
        self.best_loss = min(loss, self.best_loss)
        self.save(trainer, pl_module, is_best)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.is_global_zero:
            self.waiting = self.folder.settle(PATIENCE)

    def save(self, trainer: Trainer, module: LightningModule, best: bool = False) -> None:
        if not _is_finite(module):
            raise FloatingPointError(
                f"The weights became NaN or infinite by step {trainer.global_step}. Try a lower --model.lr."
            )
        self.require_in_place(trainer)
        if best:  # it goes first: a run killed between the two repeats the epoch, and writes both again
            trainer.save_checkpoint(self.folder.best, weights_only=False)
        trainer.save_checkpoint(self.folder.last, weights_only=False)
        if trainer.is_global_zero:
            self.folder.unsaved.unlink(missing_ok=True)
        self.saved_step = trainer.global_step
        self.saved_at = time.monotonic()

    def require_in_place(self, trainer: Trainer) -> None:
        """Raises FolderMoved if the run folder was renamed or deleted since training began."""
        path = self.folder.path
        if trainer.is_global_zero and not (path.exists() and os.path.samestat(self.identity, os.stat(path))):
            raise FolderMoved(f"{path} was moved or deleted while it trained. Go on with --resume and its new name.")


def is_between_steps(trainer: Trainer, batch_idx: int) -> bool:
    """Returns whether this batch's end is a place to save: an optimizer step is complete, and the epoch goes on."""
    is_accumulating = (batch_idx + 1) % trainer.accumulate_grad_batches != 0
    is_epoch_ending = trainer.should_stop or trainer.is_last_batch
    return not is_accumulating and not is_epoch_ending


def max_over_ranks(trainer: Trainer, value: int) -> int:
    """Returns the largest value over all ranks, so that they all save and stop at the same step."""
    if trainer.world_size == 1:
        return value
    shared = torch.tensor(value, dtype=torch.int32, device=trainer.strategy.root_device)
    return int(trainer.strategy.reduce(shared, reduce_op="max"))


class _AtomicCheckpointIO(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        write_checkpoint(checkpoint, path)

    def load_checkpoint(self, path: Any, map_location: Any = None, weights_only: bool | None = None) -> dict[str, Any]:
        return read_checkpoint(path, of_minigpt=False)


def _validation_settings(config: dict[str, Any]) -> list[str]:
    """Returns the settings that decide the validation windows, as text, because 1 batch is not the share 1.0."""
    return [str(config["trainer"][key]) for key in ("limit_val_batches", "devices", "num_nodes")]


@torch.no_grad()
def _is_finite(module: LightningModule) -> bool:
    """Returns whether the weights are finite, and a MiniGPT's logits too, since huge finite weights can overflow."""
    ids = torch.zeros(1, 1, dtype=torch.long, device=module.device)
    logits = [child(ids) for child in module.children() if isinstance(child, MiniGPT)]
    return all(values.isfinite().all() for values in (*logits, *module.parameters()))
