"""Windows generated from a language."""

from datamodules.base import CorpusDataModule
from datamodules.shuffling import shuffled_batch
from minigpt import limits
from minigpt.chain import Ints
from minigpt.language import Language
from minigpt.streams import Purpose, stream


class LanguageDataModule(CorpusDataModule):
    """Fresh windows at every step or, given `corpus_size`, windows from one fixed text of that many characters."""

    def __init__(
        self,
        language: Language,
        context: int,
        batch_size: int,
        steps_per_epoch: int,
        seed: int = 0,
        corpus_size: int | None = None,
    ) -> None:
        super().__init__(language.validation(context), batch_size, steps_per_epoch, seed)
        self.chain, self.text = language.chain, None
        if corpus_size is not None:
            limits.check("corpus_size", corpus_size, least=context + 1)
            self.text = self.chain.text(corpus_size, stream(Purpose.CORPUS, seed))

    def batch(self, step: int, rank: int = 0, ranks: int = 1) -> Ints:
        if self.text is not None:
            return shuffled_batch(self.text, self.context, self.batch_size, step * ranks + rank, self.seed)
        return self.chain.windows(self.batch_size, self.context + 1, stream(Purpose.BATCH, self.seed, step, rank))
