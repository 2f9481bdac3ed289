"""The part of a growing text that a model can see."""

import numpy as np
import torch
from torch import Tensor

from minigpt import limits
from minigpt.interfaces import Truth
from minigpt.limits import InputError


class Window:
    """The visible tokens of B texts, with the model's cache of them.

    When they outgrow the context, the oldest `stride` are dropped and the cache is rebuilt,
    so the logits always equal a plain forward pass over `visible`. A model's start tokens are never dropped.
    """

    def __init__(self, model: Truth, stride: int | None = None) -> None:
        self.context, self.cache = model.context, model.new_cache()
        self.stride = max(1, model.context // 8) if stride is None else stride
        limits.check_whole("stride", self.stride, least=1)
        if self.stride > model.context:
            raise InputError(f"stride can be at most the model's context, {model.context}, not {stride}.")
        self.prefix = list(model.prefix)
        self.visible = torch.empty(0, dtype=torch.long)

    def start(self, prompt: list[int], rows: int = 1) -> Tensor:
        """Reads a prompt once, for all the texts that go on from it. Returns the next token's logits (rows, V)."""
        self.pinned = len(self.prefix) if prompt[: len(self.prefix)] == self.prefix else 0
        start, rest = prompt[: self.pinned], prompt[self.pinned :]
        self.visible = torch.tensor([start + rest[self.pinned - self.context :]], dtype=torch.long)
        logits = self.cache.feed(self.visible)
        if rows > 1:
            self.select(torch.zeros(rows, dtype=torch.long))
        return logits.expand(rows, -1)

    def feed(self, ids: Tensor) -> Tensor:
        """Appends a token (B, 1) to each text. Returns the next token's logits (B, V)."""
        self.visible = torch.cat((self.visible, ids), dim=1)
        if self.visible.shape[1] > self.context:
            self.visible = ids = self.shortened(self.visible)
            self.cache.clear()
        return self.cache.feed(ids)

    def shortened(self, ids: Tensor) -> Tensor:
        """Returns ids (B, context + 1) without the oldest `stride` tokens that come after the start tokens."""
        return torch.cat((ids[:, : self.pinned], ids[:, min(self.pinned + self.stride, self.context) :]), dim=1)

    def select(self, rows: Tensor) -> None:
        self.visible = self.visible[rows]
        self.cache.select(rows)


class SharedWindow(Window):
    """A `Window` in which texts that look the same to the model share one row of its work.

    Samplers that get the same random numbers often write alike, and a small language has few texts to write.
    """

    def start(self, prompt: list[int], rows: int = 1) -> Tensor:
        logits = super().start(prompt)
        self.vocabulary, self.row_of = logits.shape[1], np.zeros(rows, dtype=np.int64)
        return logits.expand(rows, -1)

    def feed(self, ids: Tensor) -> Tensor:
        pairs, self.row_of = np.unique(self.row_of * self.vocabulary + ids.numpy()[:, 0], return_inverse=True)
        parents, tokens = np.divmod(pairs, self.vocabulary)
        if self.visible.shape[1] < self.context:
            if len(parents) > len(self.visible):  # or each row has one child, in its own place
                self.select(torch.from_numpy(parents))
            logits = super().feed(torch.from_numpy(tokens[:, None]))
        else:  # texts that differed only in what is dropped become one
            longer = np.concatenate((self.visible.numpy()[parents], tokens[:, None]), axis=1)
            kept = self.shortened(torch.from_numpy(longer)).numpy()
            _, first, same = np.unique(kept.view(f"V{kept[0].nbytes}")[:, 0], return_index=True, return_inverse=True)
            self.visible, self.row_of = torch.from_numpy(kept[first]), same[self.row_of]
            self.cache.clear()
            logits = self.cache.feed(self.visible)
        return logits.index_select(0, torch.from_numpy(self.row_of))
