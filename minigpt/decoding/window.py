"""The part of a growing text that a model can see."""

from collections.abc import Sequence

import torch
from torch import Tensor

from minigpt import limits
from minigpt.interfaces import Truth
from minigpt.limits import InputError
from minigpt.support.fast_paths import replaceable


class Window:
    """Holds the visible tokens of B texts, and the model's cache of them.

    When the texts outgrow the context, the oldest `stride` tokens are dropped and the cache is rebuilt. So the logits
    always equal a plain forward pass over `visible`. The model's prefix, such as Llama's <s>, is never dropped.
    """

    def __init__(self, model: Truth, stride: int | None = None) -> None:
        self.context = model.context
        self.prefix = list(model.prefix)
        self.cache = model.new_cache()
        self.stride = max(1, model.context // 8) if stride is None else stride
        limits.check_whole("stride", self.stride, least=1)
        if self.stride > model.context:
            raise InputError(f"stride can be at most the model's context, {model.context}, not {stride}.")

    def start(self, prompt: list[int], rows: int = 1) -> Tensor:
        """Reads a prompt once, for all the texts that go on from it. Returns the next token's logits (rows, V)."""
        logits = self.start_each([prompt])
        if rows > 1:
            self.select(torch.zeros(rows, dtype=torch.long))
        return logits.expand(rows, -1)

    def start_each(self, prompts: Sequence[list[int]]) -> Tensor:
        """Reads B prompts of one length, each as a text of its own. Returns the next token's logits (B, V)."""
        self.visible = torch.tensor([self.seen_of(prompt) for prompt in prompts], dtype=torch.long)
        return self.cache.feed(self.visible)

    def seen_of(self, prompt: list[int]) -> list[int]:
        """Returns the prefix, if the prompt has it, and as many of the prompt's last tokens as then fit."""
        if prompt[: len(self.prefix)] != self.prefix:
            self.prefix = []
        rest = prompt[len(self.prefix) :]
        return self.prefix + rest[len(self.prefix) - self.context :]

    def feed(self, ids: Tensor) -> Tensor:
        """Appends a token (B, 1) to each text. Returns the next token's logits (B, V)."""
        self.visible = torch.cat((self.visible, ids), dim=1)
        if self.visible.shape[1] <= self.context:
            return self.cache.feed(ids)
        self.visible = self.shortened(self.visible)
        self.cache.clear()
        return self.cache.feed(self.visible)

    def shortened(self, ids: Tensor) -> Tensor:
        """Returns ids (B, context + 1) without the oldest `stride` tokens that come after the prefix."""
        first_kept = min(len(self.prefix) + self.stride, self.context)
        return torch.cat((ids[:, : len(self.prefix)], ids[:, first_kept:]), dim=1)

    def select(self, rows: Tensor) -> None:
        """Goes on with these texts, in this order. A row may come twice."""
        self.visible = self.visible[rows]
        self.cache.select(rows)


@replaceable
def window_for_similar_texts(model: Truth, stride: int | None = None) -> Window:
    """Returns a window for texts of which many are equal. The fast form runs the model once per distinct text."""
    return Window(model, stride)
