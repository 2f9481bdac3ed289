"""Keeps last.ckpt and best.ckpt, and turns Ctrl-C and SIGTERM into a stop that loses nothing."""

import math
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins import TorchCheckpointIO

from minigpt.checkpoint import KEY, read_checkpoint, write_checkpoint
from minigpt.files import PATIENCE
from minigpt.folder import RunFolder, current
from minigpt.model import MiniGPT, Shape
from minigpt.scores import Scorer

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Stopped(BaseException):
    """A signal ended training."""

    def __init__(self, number: int) -> None:
        self.exit_code = 128 + number


@contextmanager
def stop_at_once() -> Iterator[None]:
    """Covers Lightning's set-up, where there is nothing to save yet. `Checkpoints` takes over when training starts."""

    def stop(number: int, frame: FrameType | None) -> None:
        raise Stopped(number)

    before = {number: signal.signal(number, stop) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class WholeFiles(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        write_checkpoint(checkpoint, path)

    def load_checkpoint(self, path: Any, map_location: Any = None, weights_only: bool | None = None) -> dict[str, Any]:
        return read_checkpoint(path)


class Checkpoints(Checkpoint):
    """Saves at the end of every epoch, at a stop, and whenever `seconds` have passed without a save."""

    def __init__(self, seconds: float = 10.0) -> None:
        if not seconds >= 0:
            raise ValueError(f"--save_seconds must be 0 or more, not {seconds}.")
        self.seconds = seconds
        self.about: dict[str, Any] = {}  # see minigpt.checkpoint.describe
        self.best_loss = math.inf
        self.signal = self.saves = 0
        self.waiting: list[Path] = []  # checkpoints that another program kept from their place
        self.signalled_at = self.saved_at = 0.0

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self.folder = RunFolder(trainer.log_dir or trainer.default_root_dir)
        self.identity = os.stat(self.folder.path)
        trainer.strategy.checkpoint_io = WholeFiles()

    def state_dict(self) -> dict[str, Any]:
        return {"best_loss": self.best_loss}

    def on_load_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        if not (best := current(self.folder.best)):
            return
        self.best_loss = checkpoint["callbacks"][self.state_key]["best_loss"]
        before, now = checkpoint[KEY]["config"]["trainer"], self.about["config"]["trainer"]
        if any(repr(before[key]) != repr(now[key]) for key in ("limit_val_batches", "devices", "num_nodes")):
            # The losses to come are over other windows, so best.ckpt is measured on those.
            model = MiniGPT.from_weights(Shape(**self.about["shape"]), read_checkpoint(best)["state_dict"])
            windows = trainer.datamodule.validation.first(now["limit_val_batches"], trainer.world_size)  # type: ignore[attr-defined]
            self.best_loss = Scorer(windows, [])(model)[0]["loss"]

    def moved(self) -> bool:
        """Whether the folder's path no longer leads to the folder that training began in."""
        return not self.folder.path.exists() or not os.path.samestat(self.identity, os.stat(self.folder.path))

    def _stop_if_moved(self, trainer: Trainer, *args: Any) -> None:
        if trainer.is_global_zero and self.moved():
            raise FileNotFoundError(self.folder.path)

    on_train_batch_start = on_validation_start = on_validation_end = _stop_if_moved  # type: ignore[assignment]

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.is_global_zero:
            self.waiting = self.folder.settle(5 * PATIENCE if self.folder.settle() else 0)

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        if trainer.is_global_zero:
            for logger in trainer.loggers:
                logger.save()
            checkpoint[KEY] = self.about | {"logs": self.folder.log_sizes(), "stopped_early": trainer.should_stop}

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # These replace Lightning's handler, which saves nothing, and which Lightning itself takes down at the end.
        if threading.current_thread() is threading.main_thread():
            for number in STOP_SIGNALS:
                signal.signal(number, self._on_signal)
        self.saved_at = time.monotonic()

    on_sanity_check_start = on_train_start

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        if self.signal == number == signal.SIGINT and time.monotonic() - self.signalled_at > 0.5:
            raise Stopped(number)  # a second Ctrl-C does not wait. A launcher's echo of the first comes sooner
        if not self.signal:
            self.signal, self.signalled_at = number, time.monotonic()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if trainer.should_stop or trainer.is_last_batch or (batch_idx + 1) % trainer.accumulate_grad_batches:
            return  # the epoch's end is next, or gradients are half gathered
        number, due = _agree(trainer, self.signal, time.monotonic() - self.saved_at >= self.seconds)
        if number or due:
            self._save(trainer, pl_module, best=False)
        if number:
            raise Stopped(number)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        loss = float(trainer.callback_metrics["val/loss"])
        best, self.best_loss = loss < self.best_loss, min(loss, self.best_loss)
        self._save(trainer, pl_module, best)
        if number := _agree(trainer, self.signal)[0]:
            raise Stopped(number)

    def _save(self, trainer: Trainer, module: LightningModule, best: bool) -> None:
        if not _is_sound(module):
            raise FloatingPointError(
                f"The weights became NaN or infinite by step {trainer.global_step}. Try a lower --model.lr."
            )
        # best.ckpt goes first: a run killed between the two repeats the epoch, and writes both again.
        self._stop_if_moved(trainer)
        if best:
            trainer.save_checkpoint(self.folder.best, weights_only=False)
        trainer.save_checkpoint(self.folder.last, weights_only=False)
        if trainer.is_global_zero:
            self.folder.unsaved.unlink(missing_ok=True)
        self.saves, self.saved_at = self.saves + 1, time.monotonic()


def _agree(trainer: Trainer, *values: int) -> list[int]:
    """The largest of each value over all ranks, so that they all save and stop at the same step."""
    if trainer.world_size == 1:
        return list(values)
    shared = torch.tensor(values, dtype=torch.int32, device=trainer.strategy.root_device)
    return list(trainer.strategy.reduce(shared, reduce_op="max").tolist())


@torch.no_grad()
def _is_sound(module: LightningModule) -> bool:
    """Weights that have blown up can still be finite, so the logits are tried as well."""
    logits = module(torch.zeros(1, 1, dtype=torch.long, device=module.device))
    return all(values.isfinite().all() for values in (logits, *module.parameters()))
