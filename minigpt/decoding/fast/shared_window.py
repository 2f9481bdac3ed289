"""A window in which texts that look the same to the model share one row of its work.

Samplers that get the same random numbers often write alike, and a small language has few texts to write.
"""

import numpy as np
import torch
from torch import Tensor

from minigpt.decoding import window
from minigpt.support.fast_paths import replaces


@replaces(window.window_for_similar_texts)
class SharedWindow(window.Window):
    """`visible` and the cache have a row per distinct text, and `row_of` says which of them each text uses."""

    def start(self, prompt: list[int], rows: int = 1) -> Tensor:
        logits = super().start(prompt)
        self.vocabulary = logits.shape[1]
        self.row_of = np.zeros(rows, dtype=np.int64)
        return logits.expand(rows, -1)

    def feed(self, ids: Tensor) -> Tensor:
        pairs, self.row_of = np.unique(self.row_of * self.vocabulary + ids.numpy()[:, 0], return_inverse=True)
        parents, tokens = np.divmod(pairs, self.vocabulary)
        if self.visible.shape[1] < self.context:
            if not np.array_equal(parents, np.arange(len(self.visible))):
                super().select(torch.from_numpy(parents))
            logits = super().feed(torch.from_numpy(tokens[:, None]))
        else:  # texts that differed only in what is dropped become one
            longer = np.concatenate((self.visible.numpy()[parents], tokens[:, None]), axis=1)
            kept = self.shortened(torch.from_numpy(longer)).numpy()
            _, first, same = np.unique(kept.view(f"V{kept[0].nbytes}")[:, 0], return_index=True, return_inverse=True)
            self.visible = torch.from_numpy(kept[first])
            self.row_of = same[self.row_of]
            self.cache.clear()
            logits = self.cache.feed(self.visible)
        return logits.index_select(0, torch.from_numpy(self.row_of))

    def select(self, rows: Tensor) -> None:
        self.row_of = self.row_of[rows.numpy()]
