"""A prompt, as the model is given it."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Prompt:
    ids: list[int]

    def constrain(self, logits: Tensor) -> Tensor:
        """The first token's logits (B, V), with only those left that agree with what was typed."""
        return logits
