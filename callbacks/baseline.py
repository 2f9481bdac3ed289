"""Logs a text's validation loss in bits per character, beside that of a trigram model."""

import math

from lightning.pytorch import Callback, LightningModule, Trainer

from callbacks.reporting import corpus_of, log_scalars
from minigpt.corpora.text import Text
from minigpt.scores.baseline import trigram_loss


class TrigramBaseline(Callback):
    """Does nothing unless the data module has a text, and the module logs `val/loss`."""

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        corpus = corpus_of(trainer)
        self.loss = trigram_loss(corpus) if isinstance(corpus, Text) else None

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.loss is not None and "val/loss" in trainer.callback_metrics:
            nats = {"model": float(trainer.callback_metrics["val/loss"]), "trigram": self.loss}
            log_scalars(trainer, {f"bits_per_character/{name}": loss / math.log(2) for name, loss in nats.items()})
