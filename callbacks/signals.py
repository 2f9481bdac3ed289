"""Turns Ctrl-C and SIGTERM into a stop from which the run resumes exactly."""

import _thread
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint

from callbacks.checkpoints import Checkpoints, is_between_steps, max_over_ranks
from callbacks.samples import Samples

PATIENCE = 5.0  # seconds


class Stopped(BaseException):
    """A signal ended training."""

    def __init__(self, number: int) -> None:
        self.exit_code = 128 + number


class Signals(Checkpoint):
    """Finishes the step, has `Checkpoints` save it, and raises `Stopped`.

    It does not wait long for an epoch's samples, since a resume writes them again.
    It is a `Checkpoint` so that Lightning calls it last. List it after `Checkpoints`.
    """

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self.received_signal = 0  # no signal yet
        self.received_at = 0.0
        self.writers = [callback for callback in trainer.callbacks if isinstance(callback, Samples)]  # type: ignore[attr-defined]
        self.has_ended = threading.Event()

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # This replaces Lightning's handler, which saves nothing. Lightning restores the old one.
        _install_handler(self._on_signal)

    on_sanity_check_start = on_train_start

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        if not self.received_signal:
            self.received_signal = number
            self.received_at = time.monotonic()
            threading.Thread(target=self._remind, daemon=True).start()
            return
        waited = time.monotonic() - self.received_at
        is_ctrl_c_again = number == signal.SIGINT and self.received_signal == signal.SIGINT
        if is_ctrl_c_again and waited > 0.5:  # a launcher's echo of the first one comes sooner
            raise Stopped(number)
        if waited >= PATIENCE and any(writer.is_writing for writer in self.writers):
            raise Stopped(self.received_signal)

    def _remind(self) -> None:
        """Has `_on_signal` called every few seconds, since only a signal handler can interrupt the main thread."""
        while not self.has_ended.wait(PATIENCE):
            _thread.interrupt_main(signal.SIGTERM)

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self.has_ended.set()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self.teardown(trainer, pl_module, "fit")

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if is_between_steps(trainer, batch_idx) and (number := max_over_ranks(trainer, self.received_signal)):
            for callback in trainer.checkpoint_callbacks:
                if isinstance(callback, Checkpoints):
                    callback.save(trainer, pl_module)
            raise Stopped(number)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if number := max_over_ranks(trainer, self.received_signal):
            raise Stopped(number)


@contextmanager
def stop_at_once() -> Iterator[None]:
    """Covers Lightning's set-up, where there is nothing to save yet. `Signals` takes over when training starts."""

    def stop(number: int, frame: FrameType | None) -> None:
        raise Stopped(number)

    previous_handlers = _install_handler(stop)
    try:
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


def _install_handler(handler: Callable[[int, FrameType | None], None]) -> dict[int, Any]:
    """Handles SIGINT and SIGTERM, and returns the handlers that it replaced. Only the main thread gets signals."""
    if threading.current_thread() is not threading.main_thread():
        return {}
    return {number: signal.signal(number, handler) for number in (signal.SIGINT, signal.SIGTERM)}
