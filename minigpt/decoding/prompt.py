"""A prompt, as the model is given it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from minigpt.interfaces import Framing, Model, Tokenizer


@dataclass(frozen=True)
class Prompt:
    ids: list[int]
    tokenizer: Tokenizer
    ends: tuple[int, ...] = ()
    """The tokens that end a text."""
    lead_in: int = 0
    """How many of the first ids were not typed, such as a start token. Penalties do not see them."""
    tail: str = ""
    """What was typed after `ids`. The first token that is written must start with it."""
    written: int = 0
    """How many of the last ids were written by the model, after what was typed."""

    @property
    def typed_ids(self) -> list[int]:
        return self.ids[self.lead_in :]

    def restrict(self, logits: Tensor) -> Tensor:
        """Returns the first token's logits (B, V), with only the tokens left that start with the tail."""
        if not self.tail:
            return logits
        starts_with_tail = np.strings.startswith(_as_array(tuple(self.tokenizer.tokens)), self.tail)
        return logits.masked_fill(~torch.from_numpy(starts_with_tail), -math.inf)

    def followed_by(self, written: Sequence[int]) -> "Prompt":
        if not written:
            return self
        return replace(self, ids=[*self.ids, *written], tail="", written=self.written + len(written))


def own_prompt(text: str, tokenizer: Tokenizer, framing: Framing, model: Model | None) -> Prompt:
    """Returns the prompt in our own tokens. Given the model, it heals a prompt that ends inside a token."""
    typed = tokenizer.encode(text)
    prompt = _framed(typed, tokenizer, framing)
    if not typed or not model:
        return prompt
    ids, tail = _likeliest_reading(prompt.ids, list(framing.lead_in), tokenizer, model)
    return replace(_framed(ids[prompt.lead_in :], tokenizer, framing), tail=tail) if tail else prompt


def _framed(typed: list[int], tokenizer: Tokenizer, framing: Framing) -> Prompt:
    """An item always follows the lead-in. In prose and in a language, only an empty prompt is replaced by it."""
    lead_in = list(framing.lead_in) if framing.end is not None or not typed else []
    return Prompt(lead_in + typed, tokenizer, () if framing.end is None else (framing.end,), len(lead_in))


@torch.inference_mode()
def _likeliest_reading(ids: list[int], lead_in: list[int], tokenizer: Tokenizer, model: Model) -> tuple[list[int], str]:
    """Returns the ids to give the model, and the text with which the next token must start. This is token healing.

    A prompt that ends in a space or inside a word is split as no training text was. After `the ki`, the next token may
    be ` king`, with ` ki` as its start. Each such ending of the prompt is one reading, and the model says which is
    likeliest.
    """
    text, tokens = tokenizer.decode(ids), _as_array(tuple(tokenizer.tokens))
    sizes = np.strings.str_len(tokens)
    # A reading is (the ids before the last token, the choices for the last token, the tail).
    readings = [(ids[:-1], torch.arange(len(tokens)) == ids[-1], "")]
    for size in range(1, min(len(text) + 1, sizes.max())):
        longer = torch.from_numpy(np.strings.startswith(tokens, text[-size:]) & (sizes > size))
        if longer.any():
            readings.append((tokenizer.encode(text[:-size]), longer, text[-size:]))
    if len(readings) == 1:
        return ids, ""
    first_seen = max(0, max(len(lead_in) + len(before) for before, _, _ in readings) - model.context)

    def log_prob(before: list[int], last: Tensor) -> float:
        seen = torch.tensor([(lead_in + before)[first_seen:] or (lead_in + before)[-1:]])
        log_probs = model(seen)[0].log_softmax(-1)
        return float(log_probs[:-1].gather(1, seen[0, 1:, None]).sum() + log_probs[-1, last].logsumexp(0))

    before, _, tail = max(readings, key=lambda reading: log_prob(reading[0], reading[1]))
    return (before, tail) if tail else (ids, "")


@lru_cache(2)
def _as_array(tokens: tuple[str, ...]) -> NDArray[np.str_]:
    return np.array(tokens)
