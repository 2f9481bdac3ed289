"""TensorBoard, as one run folder with one curve however often the run is resumed."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.utilities import rank_zero_only
from rich.cells import cell_len
from torch.utils.tensorboard.summary import hparams

from minigpt.display import show_text, show_token


class Board(TensorBoardLogger):
    def __init__(self, folder: Path, step: int = 0) -> None:
        """A TensorBoard that is already open forgets what it has read beyond `step`."""
        super().__init__(folder, name="", version="", purge_step=step + 1 if step else 0, max_queue=1000)

    @property
    def log_dir(self) -> str:
        return self.save_dir  # as typed: the base class expands $NAME in it

    @rank_zero_only
    def save(self) -> None:
        self.experiment.flush()  # the base class would write an empty hparams.yaml too

    @rank_zero_only
    def lay_out(self, settings: Mapping[str, Any], scores: Sequence[str]) -> None:
        """Writes the Custom Scalars dashboard, which marks the file as ours, and the settings that HParams shows."""
        if "tv" in scores:
            charts = {"Model": {"loss": ["val/loss", "val/floor"], "kl": ["val/kl"]}}
        else:
            charts = {"Model": {"bits per character": ["bits_per_character/model", "bits_per_character/trigram"]}}
        charts["Samplers"] = {score: [f"{score}/.*"] for score in scores}  # also those that a resume adds
        self.experiment.add_custom_scalars(
            {
                category: {title: ["Multiline", [tag + "$" for tag in tags]] for title, tags in group.items()}
                for category, group in charts.items()
            }
        )
        plain = {name: value if isinstance(value, int | float) else str(value) for name, value in settings.items()}
        for summary in hparams(plain, {"val/loss": 0, "val/kl": 0}):
            self.experiment.file_writer.add_summary(summary)


def as_markdown(prompt: str, texts: Sequence[str], possible: Sequence[int]) -> str:
    """Samples as an indented block, which Markdown leaves alone. A caret marks the first impossible character."""
    lines: list[str] = []
    several_lines = any("\n" in prompt + text for text in texts)
    for text, length in zip(texts, possible, strict=True):
        lines += ["─" * 40] * bool(lines and several_lines)
        shown = show_text(prompt + text).expandtabs(4).split("\n")
        if length < len(text):
            before = show_text(prompt + text[:length]).expandtabs(4).split("\n")
            shown.insert(len(before), " " * cell_len(before[-1]) + f"^ impossible: {show_token(text[length])}")
        lines += shown
    return "\n".join("    " + line for line in lines)
