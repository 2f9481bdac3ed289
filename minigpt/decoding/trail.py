"""A generation, retraced token by token, to look at the choices that were made in it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from minigpt.decoding.generation import Chooser
from minigpt.decoding.prompt import Prompt
from minigpt.decoding.sampler import Sampler
from minigpt.decoding.window import Window
from minigpt.interfaces import Model
from minigpt.limits import InputError


class Trail:
    """The logits that generation sees after a prompt and some written tokens. It remembers the last of them."""

    def __init__(self, model: Model, prompt: Prompt) -> None:
        self.model, self.prompt = model, prompt
        self._tokens: list[int] = []
        self._logits: list[Tensor] = []

    @torch.inference_mode()
    def logits(self, written: Sequence[int] = ()) -> list[Tensor]:
        """The logits (V,) before each written token, and after the last."""
        if not self._logits or self._tokens[: len(written)] != list(written[: len(self._tokens)]):
            self._window = Window(self.model)
            self._tokens, self._logits = [], [self.prompt.constrain(self._window.start(self.prompt.ids))[0]]
        for token in written[len(self._tokens) :]:
            if not 0 <= token < len(self._logits[0]):
                raise InputError(f"Token ids go from 0 to {len(self._logits[0]) - 1}, so {token} is none.")
            self._logits.append(self._window.feed(torch.tensor([[token]]))[0])
            self._tokens.append(token)
        return self._logits[: len(written) + 1]


def retrace(
    sampler: Sampler, prompt: Sequence[int], logits: Sequence[Tensor], written: Sequence[int]
) -> tuple[Chooser, list[float]]:
    """The sampler's state after the written tokens, and the probability that it gave each."""
    chooser, probs = Chooser(sampler, prompt), []
    for row, token in zip(logits, written, strict=False):
        choices, taken = chooser.choices(row[None]), torch.tensor([[token]])
        probs.append(choices.log_probs(taken).exp().item())
        chooser.accept(choices, taken)
    return chooser, probs
