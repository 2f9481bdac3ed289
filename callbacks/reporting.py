"""Where a callback finds the corpus, and how it reports to loggers, monitors and TensorBoard."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from rich.cells import cell_len
from torch.utils.tensorboard import summary as summaries

from minigpt.corpora.language import Language
from minigpt.corpora.text import Text
from minigpt.scores.names import PER_TOKEN
from minigpt.support.display import show_text, show_token


def corpus_of(trainer: Trainer) -> Language | Text | None:
    corpus = getattr(getattr(trainer, "datamodule", None), "corpus", None)
    return corpus if isinstance(corpus, Language | Text) else None


def log_scalars(trainer: Trainer, scalars: Mapping[str, float]) -> None:
    """To every logger at the optimizer's step, and to callbacks that monitor a score."""
    trainer.callback_metrics.update({name: torch.tensor(value) for name, value in scalars.items()})
    for logger in trainer.loggers:
        logger.log_metrics(dict(scalars), trainer.global_step)


def tensorboards(trainer: Trainer) -> list[Any]:
    """The SummaryWriter of each TensorBoard logger."""
    return [logger.experiment for logger in trainer.loggers if isinstance(logger, TensorBoardLogger)]


def add_json(board: Any, plugin: str, value: Any, step: int) -> None:
    """For that plugin alone, and on disk at once."""
    summary = summaries.text(plugin, json.dumps(value))
    summary.value[0].tag = summary.value[0].metadata.plugin_data.plugin_name = plugin
    board.file_writer.add_summary(summary, step)
    board.flush()


def dashboard(scores: Sequence[str], on_text: bool) -> dict[str, Any]:
    """The Custom Scalars layout: every setting on one chart for each score. It marks an event file as ours."""
    model = {"loss": ["val/loss", "val/floor"], "kl": ["val/kl"]}
    charts = {
        "Model": {"bits per character": ["bits_per_character/.*"]} if on_text else model,
        "Samplers": {f"{score}, per token" if score in PER_TOKEN else score: [f"{score}/.*"] for score in scores},
    }
    return {
        category: {title: ["Multiline", [tag + "$" for tag in tags]] for title, tags in group.items()}
        for category, group in charts.items()
    }


def as_markdown(prompt: str, texts: Sequence[str], impossible: Sequence[int | None]) -> str:
    """Samples as an indented block, which Markdown leaves alone. A caret marks the first impossible character."""
    lines: list[str] = []
    several_lines = any("\n" in prompt + text for text in texts)
    for text, place in zip(texts, impossible, strict=True):
        if lines and several_lines:
            lines.append("─" * 40)
        shown = show_text(prompt + text).expandtabs(4).split("\n")
        if place is not None:
            before = show_text(prompt + text[:place]).expandtabs(4).split("\n")
            shown.insert(len(before), " " * cell_len(before[-1]) + f"^ impossible: {show_token(text[place])}")
        lines += shown
    return "\n".join("    " + line for line in lines)
