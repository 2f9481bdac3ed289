"""Windows from the user's text."""

from datamodules.base import CorpusDataModule
from datamodules.shuffling import shuffled_batch
from minigpt.chain import Ints
from minigpt.text import Text


class TextDataModule(CorpusDataModule):
    """Trains on the first 90% of a text, and validates on all the rest."""

    def __init__(self, text: Text, context: int, batch_size: int, steps_per_epoch: int, seed: int = 0) -> None:
        super().__init__(text.validation(context), batch_size, steps_per_epoch, seed)
        self.text = text.train

    def batch(self, step: int, rank: int = 0, ranks: int = 1) -> Ints:
        return shuffled_batch(self.text, self.context, self.batch_size, step * ranks + rank, self.seed)
