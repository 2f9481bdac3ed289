"""Draws the texts that whole-text scores are estimated from. Shape letters: S settings, N texts, V vocabulary."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from minigpt.decoding.drawing import pick_rows
from minigpt.decoding.prompt import Prompt
from minigpt.decoding.sampler import Sampler
from minigpt.decoding.state import SamplerState, checked_logits
from minigpt.decoding.window import window_for_similar_texts
from minigpt.interfaces import Truth


class Reader:
    """A model, or the truth, that reads texts from a prompt on. `logits` (rows, V) are for their next token."""

    def __init__(self, model: Truth, prompt: Prompt, rows: int) -> None:
        self.window = window_for_similar_texts(model)
        self.logits = prompt.restrict(self.window.start(prompt.ids, rows))

    def read(self, tokens: Tensor) -> None:
        self.logits = self.window.feed(tokens.reshape(-1, 1))


class Policy:
    """How one setting chooses the next token of N texts. Beam search writes one known text, which is `only_text`."""

    def __init__(self, sampler: Sampler, prompt: Prompt, texts: int, only_text: Sequence[int] | None = None) -> None:
        self.sampler, self.only_text = sampler, only_text
        self.state = SamplerState.after(prompt, sampler, texts)
        self.position = 0

    def log_probs(self, logits: Tensor) -> Tensor:
        if self.only_text is None:
            return self.sampler.process(logits, self.state).log_softmax(-1)
        token = self.only_text[min(self.position, len(self.only_text) - 1)]
        return torch.full_like(logits, -math.inf).index_fill_(1, torch.tensor(token), 0)

    def append(self, tokens: Tensor, log_probs: Tensor) -> None:
        self.position += 1
        self.state.append(tokens, log_probs.exp() if self.sampler.mirostat_tau else log_probs)


class Draw(NamedTuple):
    """One position in the texts."""

    log_probs: Tensor
    """The distributions (S, N, V) that the tokens were drawn from."""
    tokens: Tensor
    """(S, N, 1)."""


def draw_texts(model: Truth, prompt: Prompt, policies: Sequence[Policy], uniforms: Tensor) -> Iterator[Draw]:
    """Runs the generation loop for all the settings in one batch, on the same random numbers (length, N, 1).

    A text that has ended keeps its row, and whoever follows the texts ignores it. The loop stops when all have ended.
    """
    S, N = len(policies), uniforms.shape[1]
    reader = Reader(model, prompt, S * N)
    ends = torch.tensor(prompt.ends, dtype=torch.long)
    has_ended = torch.zeros(S, N, 1, dtype=torch.bool)
    for position, uniform in enumerate(uniforms, 1):
        logits = checked_logits(reader.logits).unflatten(0, (S, N))
        log_probs = torch.stack([policy.log_probs(rows) for policy, rows in zip(policies, logits, strict=True)])
        tokens = pick_rows(log_probs.exp().flatten(0, 1), uniform.repeat(S, 1)).view(S, N, 1)
        yield Draw(log_probs, tokens)
        if prompt.ends:
            has_ended |= torch.isin(tokens, ends)
        if position == len(uniforms) or has_ended.all():
            return
        for policy, own_tokens, own_log_probs in zip(policies, tokens, log_probs, strict=True):
            policy.append(own_tokens, own_log_probs)
        reader.read(tokens)
