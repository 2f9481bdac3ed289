"""This data module generates its windows from a language."""

import os

from datamodules.base import CorpusDataModule
from datamodules.shuffling import shuffled_batch
from minigpt import limits
from minigpt.corpora.chain import Ints
from minigpt.corpora.language import Language
from minigpt.support.streams import Purpose, stream


class LanguageDataModule(CorpusDataModule):
    """Serves fresh windows at every step or, given `corpus_size`, windows of one text of that many characters."""

    def __init__(
        self,
        language: Language | str | os.PathLike[str] = "abc",
        context: int | None = None,
        batch_size: int = 256,
        steps_per_epoch: int = 100,
        seed: int = 0,
        corpus_size: int | None = None,
    ) -> None:
        language = language if isinstance(language, Language) else Language.load(language)
        super().__init__(language, context, batch_size, steps_per_epoch, seed)
        self.chain = language.chain
        self.text = None
        if corpus_size is not None:
            limits.check("corpus_size", corpus_size, least=self.context + 1)
            self.text = self.chain.text(corpus_size, stream(Purpose.CORPUS, seed))

    def batch(self, step: int, rank: int = 0, ranks: int = 1) -> Ints:
        if self.text is not None:
            return shuffled_batch(self.text, self.context, self.batch_size, step * ranks + rank, self.seed)
        return self.chain.windows(self.batch_size, self.context + 1, stream(Purpose.BATCH, self.seed, step, rank))

    def held_out(self) -> Ints:
        return self.chain.windows(2048, self.context + 1, stream(Purpose.VALIDATION))
