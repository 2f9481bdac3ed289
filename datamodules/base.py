"""What both data modules share: a batch is a function of seed, step and rank, so there is no state to restore."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

import torch
from lightning.pytorch import LightningDataModule, Trainer
from torch import Tensor

from minigpt import limits
from minigpt.chain import Ints
from minigpt.windows import Windows


class CorpusDataModule(LightningDataModule, ABC):
    def __init__(self, validation: Windows, batch_size: int, steps_per_epoch: int, seed: int) -> None:
        super().__init__()
        limits.check("batch_size", batch_size)
        limits.check("steps_per_epoch", steps_per_epoch)
        self.validation, self.context = validation, validation.inputs.shape[1]
        self.batch_size, self.steps_per_epoch, self.seed = batch_size, steps_per_epoch, seed

    @abstractmethod
    def batch(self, step: int, rank: int = 0, ranks: int = 1) -> Ints:
        """Token ids (batch_size, context + 1): the inputs, and one more for the last target."""

    def train_dataloader(self) -> "_Epoch":
        assert self.trainer
        return _Epoch(self, self.trainer)

    def val_dataloader(self) -> "_Shard":
        assert self.trainer
        return _Shard(self.validation.batches(self.trainer.global_rank, self.trainer.world_size))


class _Epoch:
    """Goes on from whichever batch the trainer has reached, in a new epoch or inside a resumed one."""

    def __init__(self, data: CorpusDataModule, trainer: Trainer) -> None:
        self.data, self.trainer = data, trainer

    def __len__(self) -> int:
        return self.data.steps_per_epoch

    def __iter__(self) -> Iterator[Tensor]:
        while True:
            step = self.trainer.fit_loop.total_batch_idx + 1
            yield torch.from_numpy(self.data.batch(step, self.trainer.global_rank, self.trainer.world_size))


class _Shard:
    """One rank's validation batches. Lightning would take a plain list for a list of data loaders."""

    def __init__(self, batches: list[Windows]) -> None:
        self.batches = batches

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[Callable[[], Windows]]:
        """Wrapped, or Lightning would round the truth to the precision of training."""
        return (lambda batch=batch: batch for batch in self.batches)  # type: ignore[misc]
