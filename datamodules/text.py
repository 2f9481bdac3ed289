"""Windows from the user's text."""

import os

import numpy as np

from datamodules.base import CorpusDataModule
from datamodules.shuffling import shuffled_batch
from minigpt.corpora.chain import Ints
from minigpt.corpora.text import Text


class TextDataModule(CorpusDataModule):
    """Trains on most of a text, and validates on the rest. For other ways to read it, pass a `Text`."""

    corpus: Text

    def __init__(
        self,
        text: Text | str | os.PathLike[str],
        context: int | None = None,
        batch_size: int = 16,
        steps_per_epoch: int = 100,
        seed: int = 0,
    ) -> None:
        super().__init__(text if isinstance(text, Text) else Text(text), context, batch_size, steps_per_epoch, seed)

    def batch(self, step: int, rank: int = 0, ranks: int = 1) -> Ints:
        return shuffled_batch(self.corpus.train, self.context, self.batch_size, step * ranks + rank, self.seed)

    def held_out(self) -> Ints:
        windows = self.validation
        ids = np.concatenate((windows.inputs[:, :1], windows.targets), axis=1).astype(np.int64)
        whole = windows.weights.all(1).numpy()
        return ids[whole] if whole.any() else ids[:, : 1 + int(windows.weights[0].sum())]
