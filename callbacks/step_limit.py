"""Makes `--trainer.max_steps` end a run as `max_epochs` does."""

from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer


class StepLimit(Callback):
    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # If Lightning sees a step limit while it restores a finished epoch, it ends that epoch a second time.
        self.max_steps = trainer.max_steps
        trainer.fit_loop.epoch_loop.max_steps = -1

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        trainer.fit_loop.epoch_loop.max_steps = self.max_steps

    def on_train_batch_end(self, trainer: Trainer, *args: Any, **kwargs: Any) -> None:
        if trainer.global_step == self.max_steps:
            trainer.should_stop = True  # so that an epoch which is cut short is validated too
