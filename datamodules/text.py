"""This data module cuts its windows from the user's text."""

import math
import os
from functools import cached_property
from typing import Any

import numpy as np

from datamodules.base import CorpusDataModule
from datamodules.shuffling import shuffled_batch, shuffled_items
from minigpt.corpora.chain import Ints
from minigpt.corpora.text import Text
from minigpt.corpora.windows import Validation
from minigpt.limits import InputError
from minigpt.support.streams import Purpose, stream


class TextDataModule(CorpusDataModule):
    """Trains on most of a text, and validates on the rest. `reading` is for `Text`, as in `vocabulary="characters"`."""

    corpus: Text

    def __init__(
        self,
        text: Text | str | os.PathLike[str],
        context: int | None = None,
        batch_size: int = 16,
        steps_per_epoch: int = 100,
        seed: int = 0,
        bpe_dropout: float = 0.0,
        **reading: Any,
    ) -> None:
        if not 0 <= bpe_dropout < 1:
            raise InputError(f"--data.bpe_dropout must be at least 0 and under 1, not {bpe_dropout}.")
        self.bpe_dropout = bpe_dropout
        text = text if isinstance(text, Text) else Text(text, **reading)
        super().__init__(text, context, batch_size, steps_per_epoch, seed)

    @cached_property
    def validation(self) -> Validation:
        return self.corpus.validation(self.context).spread(self.corpus.most_validated)

    def batch(self, step: int, rank: int = 0, ranks: int = 1) -> Ints:
        text = self.corpus
        number = step * ranks + rank
        if text.has_items_within(self.context):
            ids = shuffled_items(text.train, text.item_starts, self.context, self.batch_size, number, self.seed)
        else:
            ids = shuffled_batch(text.train, self.context, self.batch_size, number, self.seed)
        if self.bpe_dropout and self.tokenizer.merges:
            ids = self._apply_bpe_dropout(ids, number)
        return ids

    def _bpe_dropout_rate(self) -> float:
        """Returns the rate for this step. It fades out from 60% to 80% of the run, because validation never splits."""
        progress = self.trainer.global_step / max(1, self.trainer.estimated_stepping_batches) if self.trainer else 0
        return self.bpe_dropout * min(1, (0.8 - progress) / 0.2)

    def _apply_bpe_dropout(self, ids: Ints, number: int) -> Ints:
        """Returns the batch with some tokens split into the two they were merged from, which teaches their spelling."""
        rate = self._bpe_dropout_rate()
        random = stream(Purpose.SPLIT, self.seed, number)
        length = ids.shape[1]
        for _ in range(2):  # the halves may split again
            halves = self.tokenizer.halves[ids]  # (B, T, 2), where -1 is no token
            has_no_halves = halves[..., 0] < 0
            stays_whole = has_no_halves | (random.random(ids.shape) >= rate)
            halves[stays_whole, 0] = ids[stays_whole]
            halves[stays_whole, 1] = -1
            ids = np.stack([row[row >= 0][:length] for row in halves])
        return ids

    def held_out(self) -> Ints:
        ids = self.corpus.held_out
        context = min(self.context, len(ids) - 1)
        windows = np.lib.stride_tricks.sliding_window_view(ids, context + 1)[::context]
        stride = max(1, math.ceil(windows.size / self.corpus.most_validated))
        return windows[::stride].astype(np.int64)
