"""The generation loop. Shape letters: B samples that are still being written, V vocabulary."""

from collections.abc import Iterator

import torch
from torch import Tensor

from minigpt.decoding.drawing import pick_rows
from minigpt.decoding.endings import append_under_constraint
from minigpt.decoding.prompt import Prompt
from minigpt.decoding.sample import Sample
from minigpt.decoding.sampler import Sampler
from minigpt.decoding.state import SamplerState
from minigpt.decoding.window import Window


@torch.inference_mode()
def generate(batch: "Batch") -> Iterator[list[Sample]]:
    """Writes the batch's samples until all have ended. After each step, it yields those that have a new token."""
    while batch.samples:
        logits = batch.next_logits()  # 1. The model scores every token, (B, V).
        probs = batch.sampler.probs(logits, batch.state)  # 2. The sampler makes probabilities of the scores.
        tokens = pick_rows(probs, batch.next_uniforms())  # 3. One random number per sample draws a token, (B, 1).
        batch.append(tokens, probs)  # 4. The token joins the text.
        yield batch.samples
        batch.drop_ended()


class Batch:
    """Samples that grow side by side from one prompt. Each has a row in the model's cache and the sampler's state."""

    logits: Tensor
    """The model's latest logits (B, V). Best-of-N reads them to rank the samples."""

    def __init__(self, window: Window, prompt: Prompt, sampler: Sampler, samples: list[Sample]) -> None:
        self.window = window
        self.prompt = prompt
        self.sampler = sampler
        self.samples = samples
        self.state = SamplerState.after(prompt, sampler, len(samples), samples[0].length.stops)
        self.unread: Tensor | None = None
        """The last tokens (B, 1), which the model has not read yet. At the start there are none."""

    def next_logits(self) -> Tensor:
        if self.unread is None:
            logits = self.window.start(self.prompt.ids, len(self.samples))
            self.logits = self.prompt.restrict(logits)  # token healing, for a prompt that ends inside a token
        else:
            self.logits = self.window.feed(self.unread)
        return self.logits

    def next_uniforms(self) -> Tensor:
        return torch.tensor([[next(sample.uniforms)] for sample in self.samples], dtype=torch.float64)

    def append(self, tokens: Tensor, probs: Tensor) -> None:
        self.unread = tokens
        if self.state.matchers:  # a ban, a pattern or a schema is on
            append_under_constraint(self.samples, self.state, tokens, probs)
            return
        self.state.append(tokens, probs)
        for sample, (token,) in zip(self.samples, tokens.tolist(), strict=True):
            sample.add(token)

    def drop_ended(self) -> None:
        going = [row for row, sample in enumerate(self.samples) if not sample.ending]
        if len(going) < len(self.samples):
            self.select(going)

    def select(self, rows: list[int]) -> None:
        """Goes on with the samples in these rows. If a row comes twice, as in beam search, the samples are copied."""
        self.samples = [self.samples[row] for row in rows]
        if len(set(rows)) < len(rows):
            self.samples = [sample.fork() for sample in self.samples]
        if rows:
            index = torch.tensor(rows)
            self.window.select(index)
            self.state.select(index)
            self.unread = None if self.unread is None else self.unread[index]
