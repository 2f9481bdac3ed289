"""The part of a growing text that a model can see."""

import torch
from torch import Tensor

from minigpt import limits
from minigpt.interfaces import Model


class Window:
    """The visible tokens of B texts, with the model's cache of them.

    When they outgrow the context, the oldest `stride` are dropped and the cache is rebuilt,
    so the logits always equal a plain forward pass over `visible`.
    """

    def __init__(self, model: Model, stride: int | None = None) -> None:
        self.context, self.cache = model.context, model.new_cache()
        self.stride = max(1, model.context // 8) if stride is None else stride
        limits.check_whole("stride", self.stride, least=1)
        if self.stride > model.context:
            raise ValueError(f"stride can be at most the model's context, {model.context}, not {stride}.")
        self.visible = torch.empty(0, dtype=torch.long)

    def start(self, prompt: list[int], rows: int = 1) -> Tensor:
        """Reads a prompt once, for all the texts that go on from it. Returns the next token's logits (rows, V)."""
        self.visible = torch.tensor([prompt[-self.context :]], dtype=torch.long)
        logits = self.cache.feed(self.visible)
        if rows > 1:
            self.select(torch.zeros(rows, dtype=torch.long))
        return logits.expand(rows, -1)

    def feed(self, ids: Tensor) -> Tensor:
        """Appends a token (B, 1) to each text. Returns the next token's logits (B, V)."""
        self.visible = torch.cat((self.visible, ids), dim=1)
        if self.visible.shape[1] > self.context:
            self.visible = ids = self.visible[:, self.stride :]
            self.cache.clear()
        return self.cache.feed(ids)

    def select(self, rows: Tensor) -> None:
        self.visible = self.visible[rows]
        self.cache.select(rows)
