"""The generation loop: logits, probabilities, a draw, and round again."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from minigpt.decoding.adaptive import Mirostat
from minigpt.decoding.fast_sampling import Shortlist, pick, require_finite, shortlist
from minigpt.decoding.prompt import Prompt
from minigpt.decoding.sampler import Sampler
from minigpt.decoding.window import Window
from minigpt.support.streams import Purpose, stream


class Draw(NamedTuple):
    """One sampler's step in N samples."""

    tokens: Tensor
    """(N, 1)."""
    choices: Shortlist
    """What they were drawn from."""


@torch.inference_mode()
def generate(
    window: Window, prompt: Prompt, samplers: Sequence[Sampler], uniforms: Iterable[Tensor]
) -> Iterator[list[Draw]]:
    """For each of `uniforms` (N, 1), draws the next token of N samples under every sampler, all in one batch."""
    choosers = [Chooser(sampler, prompt.ids) for sampler in samplers]
    draws: list[Draw] = []
    for uniform in uniforms:
        if draws:
            logits = window.feed(torch.cat([draw.tokens for draw in draws]) if len(draws) > 1 else draws[0].tokens)
        else:
            logits = prompt.constrain(window.start(prompt.ids, len(samplers) * len(uniform)))
        require_finite(logits.amax(-1))
        parts = logits.chunk(len(samplers)) if len(samplers) > 1 else [logits]
        draws = [chooser.draw(rows, uniform) for chooser, rows in zip(choosers, parts, strict=True)]
        yield draws


class Chooser:
    """A sampler at work on N samples. It keeps what they have written, and Mirostat's cut-offs."""

    def __init__(self, sampler: Sampler, prompt: Sequence[int]) -> None:
        self.sampler = sampler
        self.history = torch.tensor([prompt], dtype=torch.long) if sampler.reads_history else None
        self.mirostat = Mirostat(sampler.mirostat_tau, sampler.mirostat_eta) if sampler.mirostat_tau else None

    def draw(self, logits: Tensor, uniform: Tensor) -> Draw:
        choices = self.choices(logits)
        tokens = choices.tokens(pick(choices.logits.softmax(-1), uniform))
        self.accept(choices, tokens)
        return Draw(tokens, choices)

    def choices(self, logits: Tensor) -> Shortlist:
        if self.history is not None:
            self.history = self.history.expand(len(logits), -1)
        found = shortlist(self.sampler.steps, logits, self.history)
        return Shortlist(self.mirostat.cut(found.logits), found.ids) if self.mirostat else found

    def accept(self, choices: Shortlist, tokens: Tensor) -> None:
        if self.mirostat:
            self.mirostat.accept(choices.log_probs(tokens))
        if self.history is not None:
            self.history = torch.cat((self.history, tokens), dim=1)


def uniforms_of(seed: int, samples: range) -> Iterator[Tensor]:
    """Endless random numbers (N, 1). Sample i has its own, whatever the sampler and however many others there are."""
    streams = [stream(Purpose.SAMPLE, seed, sample) for sample in samples]
    while True:
        yield from torch.from_numpy(np.stack([random.random(128) for random in streams], axis=1)).unsqueeze(-1)
