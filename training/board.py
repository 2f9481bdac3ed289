"""This TensorBoard logger keeps one folder and one curve per run, however often the run is resumed."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.utilities import rank_zero_only
from torch.utils.tensorboard.summary import hparams


class Board(TensorBoardLogger):
    def __init__(self, folder: Path, step: int, settings: Mapping[str, Any]) -> None:
        """A TensorBoard that is already open forgets what it has read beyond `step`."""
        super().__init__(folder, name="", version="", purge_step=step + 1 if step else 0, max_queue=1000)
        self.settings = {
            name: value if isinstance(value, int | float) else str(value) for name, value in settings.items()
        }

    @property
    def log_dir(self) -> str:
        return self.save_dir  # as typed: the base class expands $NAME in it

    @rank_zero_only
    def save(self) -> None:
        self.experiment.flush()  # the base class would write an empty hparams.yaml too

    @rank_zero_only
    def log_hyperparams(self, *args: Any, **kwargs: Any) -> None:
        """Logs the whole run's settings, and not only the module's."""
        for summary in hparams(self.settings, {"val/loss": 0, "val/kl": 0}):
            self.experiment.file_writer.add_summary(summary)
