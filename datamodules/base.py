"""In both data modules, a batch is a function of seed, step and rank, so a resume has no state to restore."""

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
    """A corpus data module serves token ids (B, context + 1): the inputs, and one more for the last target."""

    def __init__(self, corpus: Language | Text, context: int | None, batch_size: int, steps: int, seed: int) -> None:
        super().__init__()
        limits.check("batch_size", batch_size)
        limits.check("steps_per_epoch", steps)
        self.corpus = corpus
        self.tokenizer = corpus.tokenizer
        self.vocabulary = len(corpus.tokenizer)
        self.batch_size = batch_size
        self.steps_per_epoch = steps
        self.seed = seed
        self._context = context
        if context is not None:
            limits.check("context", context)
            self.validation  # noqa: B018 - refuses a corpus that is too short for it

    @property
    def context(self) -> int:
        """Returns the context as given, or else that of the module in training, or else one that suits the corpus."""
        module = self.trainer.lightning_module if self.trainer else None
        return int(self._context or getattr(module, "context", None) or self.corpus.usual_context)

    @cached_property
    def validation(self) -> Validation:
        return self.corpus.validation(self.context)

    def setup(self, stage: str) -> None:
        if self._context is None:
            vars(self).pop("validation", None)  # this module's context may not be the last one's

    @abstractmethod
    def batch(self, step: int, rank: int = 0, ranks: int = 1) -> Ints:
        """Returns the token ids (B, context + 1) that one of `ranks` processes trains on at a step."""

    @abstractmethod
    def held_out(self) -> Ints:
        """Returns the validation windows as plain ids (N, context + 1)."""

    def train_dataloader(self) -> "_TrainingLoader":
        return _TrainingLoader(self)

    def val_dataloader(self) -> "_ValidationLoader":
        """Returns batches of ids. A module that sets `wants_truth` also gets each window's truth and weight."""
        rank, ranks = _rank_and_world_size()
        if self.trainer and getattr(self.trainer.lightning_module, "wants_truth", False):
            return _ValidationLoader(self.validation.batches(rank, ranks))
        ids = torch.from_numpy(self.held_out())
        if len(ids) >= ranks:
            windows_per_rank = len(ids) // ranks
            ids = ids[: windows_per_rank * ranks][rank::ranks]
        batch_size = max(1, BATCH_TOKENS // self.context)
        return _ValidationLoader(ids.split(batch_size))


class _TrainingLoader:
    """In `fit`, this loader goes on from the trainer's batch. Elsewhere, each pass over it is the next epoch."""

    def __init__(self, data: CorpusDataModule) -> None:
        self.data = data
        self.step = -1

    def __len__(self) -> int:
        return self.data.steps_per_epoch

    def __iter__(self) -> Iterator[Tensor]:
        for _ in range(len(self)):
            trainer = self.data.trainer
            if trainer and trainer.training:
                self.step = trainer.fit_loop.total_batch_idx
            self.step += 1
            yield torch.from_numpy(self.data.batch(self.step, *_rank_and_world_size()))


class _ValidationLoader:
    """This loader wraps a list of batches, which Lightning would take for a list of data loaders."""

    def __init__(self, batches: Sequence[Any]) -> None:
        self.batches = batches

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.batches)


def _rank_and_world_size() -> tuple[int, int]:
    """Returns this process's rank, and the number of processes."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    return 0, 1
