"""Shows one progress bar for the whole run or, in a file or a pipe, one line per epoch."""

from typing import Any

from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import ProgressBar
from rich import progress

from minigpt.support.terminal import Terminal


class Progress(ProgressBar):
    def __init__(self) -> None:
        super().__init__()
        self.terminal = Terminal()
        self.bar = progress.Progress(
            progress.BarColumn(bar_width=20),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(elapsed_when_finished=True, compact=True),
            progress.TextColumn("{task.description}", markup=False),
            console=self.terminal,
            refresh_per_second=4,
        )

    def disable(self) -> None:
        self.terminal.quiet = True

    def enable(self) -> None:
        self.terminal.quiet = False

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.task = self.bar.add_task("", total=trainer.estimated_stepping_batches, completed=trainer.global_step)
        if self.terminal.is_interactive and not self.terminal.quiet:
            self.bar.start()

    def on_train_batch_end(self, trainer: Trainer, *args: Any, **kwargs: Any) -> None:
        self.bar.update(self.task, completed=trainer.global_step)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        metrics = trainer.callback_metrics
        figures = [
            f"{name} {metrics[name]:{number_format}}"
            for name, number_format in (("val/loss", ".4f"), ("val/kl", ".1e"))
            if name in metrics
        ]
        status = "  ".join([f"epoch {trainer.current_epoch + 1}", *figures])
        self.bar.update(self.task, description=status)
        if not self.terminal.is_interactive:
            self.terminal.say(f"step {trainer.global_step}/{trainer.estimated_stepping_batches}  {status}")

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.bar.live.is_started:
            self.bar.stop()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self.on_train_end(trainer, pl_module)
