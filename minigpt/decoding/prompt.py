"""A prompt, as the model is given it."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from minigpt.interfaces import Model, Tokenizer


@dataclass(frozen=True)
class Prompt:
    ids: list[int]
    ends: tuple[int, ...] = ()
    """The tokens that end a text."""
    tail: str = ""
    """What was typed after `ids`, and so must start the first token."""
    allowed: Tensor | None = None
    """Marks the tokens (V,) that start with it."""

    def constrain(self, logits: Tensor) -> Tensor:
        """The first token's logits (B, V), with only those left that agree with what was typed."""
        return logits if self.allowed is None else logits.masked_fill(~self.allowed, -math.inf)


@torch.inference_mode()
def healed(prompt: Prompt, lead_in: list[int], tokenizer: Tokenizer, model: Model) -> Prompt:
    """A prompt that ends in a space or inside a word is split as no training text was.

    `the ki` may be the start of the token ` king`. So each of its endings that starts a longer token is a reading of
    it, and the model says which reading is likeliest.
    """
    text, tokens = tokenizer.decode(prompt.ids), _as_array(tuple(tokenizer.tokens))
    readings = [(prompt.ids[:-1], torch.arange(len(tokens)) == prompt.ids[-1], "")]
    sizes = np.strings.str_len(tokens)
    for size in range(1, min(len(text) + 1, sizes.max())):
        longer = torch.from_numpy(np.strings.startswith(tokens, text[-size:]) & (sizes > size))
        if longer.any():
            readings.append((tokenizer.encode(text[:-size]), longer, text[-size:]))
    if len(readings) == 1:
        return prompt
    first = max(0, max(len(lead_in) + len(ids) for ids, _, _ in readings) - model.context)

    def log_prob(ids: list[int], last: Tensor) -> float:
        seen = torch.tensor([(lead_in + ids)[first:] or (lead_in + ids)[-1:]])
        log_probs = model(seen)[0].log_softmax(-1)
        return float(log_probs[:-1].gather(1, seen[0, 1:, None]).sum() + log_probs[-1, last].logsumexp(0))

    ids, _, tail = max(readings, key=lambda reading: log_prob(*reading[:2]))
    if not tail:
        return prompt
    return replace(prompt, ids=ids or lead_in, tail=tail, allowed=torch.from_numpy(np.strings.startswith(tokens, tail)))


@lru_cache(2)
def _as_array(tokens: tuple[str, ...]) -> NDArray[np.str_]:
    return np.array(tokens)
