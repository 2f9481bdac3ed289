"""What both data modules share: a batch is a function of seed, step and rank, so there is no state to restore."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import torch
from lightning.pytorch import LightningDataModule
from torch import Tensor

from minigpt import limits
from minigpt.corpora.chain import Ints
from minigpt.corpora.language import Language
from minigpt.corpora.text import Text
from minigpt.corpora.windows import BATCH_TOKENS, Validation


class CorpusDataModule(LightningDataModule, ABC):
    """Batches of token ids (B, context + 1): the inputs, and one more for the last target."""

    def __init__(self, corpus: Language | Text, context: int | None, batch_size: int, steps: int, seed: int) -> None:
        super().__init__()
        limits.check("batch_size", batch_size)
        limits.check("steps_per_epoch", steps)
        self.corpus, self.tokenizer, self.vocabulary = corpus, corpus.tokenizer, len(corpus.tokenizer)
        self.batch_size, self.steps_per_epoch, self.seed, self._context = batch_size, steps, seed, context
        if context is not None:
            limits.check("context", context)
            self.validation  # noqa: B018 - refuses a corpus that is too short for it

    @property
    def context(self) -> int:
        """As given, or else the `context` of the module in training, or else one that suits the corpus."""
        module = self.trainer.lightning_module if self.trainer else None
        return int(self._context or getattr(module, "context", None) or self.corpus.usual_context)

    @cached_property
    def validation(self) -> Validation:
        return self.corpus.validation(self.context)

    def setup(self, stage: str) -> None:
        if self._context is None:
            vars(self).pop("validation", None)  # this module's context may not be the last one's

    @abstractmethod
    def batch(self, step: int, rank: int = 0, ranks: int = 1) -> Ints: ...

    @abstractmethod
    def held_out(self) -> Ints:
        """The validation windows as plain ids (N, context + 1)."""

    def train_dataloader(self) -> "_Epochs":
        return _Epochs(self)

    def val_dataloader(self) -> "_Batches":
        """Ids as in training. A module that sets `wants_truth` gets each window's truth and weight along with it."""
        rank, ranks = _place()
        if self.trainer and getattr(self.trainer.lightning_module, "wants_truth", False):
            return _Batches(self.validation.batches(rank, ranks))
        ids = torch.from_numpy(self.held_out())
        share = ids[: len(ids) // ranks * ranks][rank::ranks] if len(ids) >= ranks else ids
        return _Batches(share.split(max(1, BATCH_TOKENS // self.context)))


class _Epochs:
    """In `fit`, it goes on from whichever batch the trainer has reached. Elsewhere, each pass is the next epoch."""

    def __init__(self, data: CorpusDataModule) -> None:
        self.data, self.step = data, -1

    def __len__(self) -> int:
        return self.data.steps_per_epoch

    def __iter__(self) -> Iterator[Tensor]:
        for _ in range(len(self)):
            trainer = self.data.trainer
            self.step = (trainer.fit_loop.total_batch_idx if trainer and trainer.training else self.step) + 1
            yield torch.from_numpy(self.data.batch(self.step, *_place()))


class _Batches:
    """Lightning would take a plain list for a list of data loaders."""

    def __init__(self, batches: Sequence[Any]) -> None:
        self.batches = batches

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.batches)


def _place() -> tuple[int, int]:
    """This process's rank, and how many there are."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    return 0, 1
