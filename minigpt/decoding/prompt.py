"""A prompt, as the model is given it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from minigpt.interfaces import Framing, Model, Tokenizer


@dataclass(frozen=True)
class Prompt:
    """The ids that the model reads first. For the text `the ki`, `ids` may spell `the`, and `tail` is then ` ki`."""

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
    if not typed or not model:
        return framed_prompt(typed, tokenizer, framing)
    ids, tail = _likeliest_reading(typed, list(framing.lead_in), tokenizer, model)
    return framed_prompt(ids, tokenizer, framing, tail)


def framed_prompt(typed: list[int], tokenizer: Tokenizer, framing: Framing, tail: str = "") -> Prompt:
    """An item always follows the lead-in. In prose and in a language, only an empty prompt is replaced by it."""
    lead_in = list(framing.lead_in) if framing.end is not None or not typed else []
    ends = () if framing.end is None else (framing.end,)
    return Prompt(lead_in + typed, tokenizer, ends, len(lead_in), tail)


def split_inside_a_token(tokens: Sequence[str], typed: str) -> tuple[int, str] | None:
    """Finds the token in which the typed start of a text ends. Returns its place, and the part of it that was typed.

    For the tokens `of`, ` your` and the start `of you`, that is (1, ` you`). If no token is split, it returns None.
    """
    for place, token in enumerate(tokens):
        if not typed.startswith(token):
            return (place, typed) if typed and token.startswith(typed) else None
        typed = typed.removeprefix(token)
    return None


class _Reading(NamedTuple):
    """One way to split the end of a prompt into tokens."""

    before: list[int]
    """The ids before the last token."""
    last_choices: Tensor
    """Marks the tokens (V,) that the last one may be."""
    tail: str
    """The typed text with which the last token starts, if that token goes on beyond the prompt."""


@torch.inference_mode()
def _likeliest_reading(ids: list[int], lead_in: list[int], tokenizer: Tokenizer, model: Model) -> tuple[list[int], str]:
    """Returns the ids to give the model, and the text with which the next token must start. This is token healing.

    A prompt that ends in a space or inside a word is split as no training text was. After `the ki`, the next token may
    be ` king`, with ` ki` as its start. Each such ending of the prompt is one reading, and the model says which is
    likeliest.
    """
    text, tokens = tokenizer.decode(ids), _as_array(tuple(tokenizer.tokens))
    sizes = np.strings.str_len(tokens)
    readings = [_Reading(ids[:-1], torch.arange(len(tokens)) == ids[-1], "")]
    for size in range(1, min(len(text) + 1, sizes.max())):
        longer = torch.from_numpy(np.strings.startswith(tokens, text[-size:]) & (sizes > size))
        if longer.any():
            readings.append(_Reading(tokenizer.encode(text[:-size]), longer, text[-size:]))
    if len(readings) == 1:
        return ids, ""
    # The readings go through the model together. Padding comes after each one, so it changes none of their logits.
    texts = [lead_in + reading.before for reading in readings]
    first_seen = max(0, max(map(len, texts)) - model.context)
    seen = [torch.tensor(text[first_seen:] or text[-1:]) for text in texts]
    all_log_probs = model(pad_sequence(seen, batch_first=True)).log_softmax(-1)  # (readings, T, V)
    totals = []
    for reading, own_ids, log_probs in zip(readings, seen, all_log_probs, strict=True):
        of_earlier_tokens = log_probs.gather(1, own_ids[1:, None]).sum()
        of_last_token = log_probs[len(own_ids) - 1, reading.last_choices].logsumexp(0)
        totals.append(of_earlier_tokens + of_last_token)
    best = readings[int(torch.stack(totals).argmax())]
    return (best.before, best.tail) if best.tail else (ids, "")


@lru_cache(2)
def _as_array(tokens: tuple[str, ...]) -> NDArray[np.str_]:
    return np.array(tokens)
