"""From drawn tokens to text, which ends at its length or just before a stop."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from minigpt.decoding.beam_search import beam_search
from minigpt.decoding.generation import generate, uniforms_of
from minigpt.decoding.prompt import Prompt
from minigpt.decoding.sampler import Sampler
from minigpt.decoding.window import Window
from minigpt.interfaces import Model, Tokenizer


class Sample:
    """One text while it is written."""

    def __init__(self, tokenizer: Tokenizer, prompt: Prompt, length: int, stops: Sequence[str] = ()) -> None:
        self.spell, self.room, self.stops = tokenizer.streaming_decoder(), length, stops
        self.tokenizer, self.ends, self.typed = tokenizer, prompt.ends, len(prompt.tail)
        self.ids: list[int] = []
        self.pieces: list[str] = []  # the text that each of them added
        self.held = ""  # what may be the start of a stop
        self.finished = length == 0

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    def add(self, token: int) -> str:
        """Returns the text that is now certain."""
        ended = token in self.ends
        new = "" if ended else self.spell(token)[self.typed : self.typed + self.room]
        self.room, self.typed = self.room - len(new), 0
        self.finished = ended or self.room == 0
        if self.stops:
            new = self._before_stop(self.held + new)
        self.ids.append(token)
        self.pieces.append(new)
        return new

    def would_finish(self, ids: Tensor) -> Tensor:
        """Marks the rows of ids (k, T) whose last token would finish this sample."""
        texts = [self.tokenizer.decode(row).removesuffix("\ufffd")[self.typed :] for row in ids.tolist()]
        full = torch.tensor([len(text) >= self.room or any(stop in text for stop in self.stops) for text in texts])
        return full | torch.isin(ids[:, -1], torch.tensor(self.ends, dtype=torch.long))

    def _before_stop(self, text: str) -> str:
        if found := [text.index(stop) for stop in self.stops if stop in text]:
            self.finished = True
            return text[: min(found)]
        safe = len(text)
        if not self.finished:
            safe = next(i for i in range(len(text) + 1) if any(stop.startswith(text[i:]) for stop in self.stops))
        self.held = text[safe:]
        return text[:safe]


def write(
    model: Model,
    prompt: Prompt,
    samplers: Sequence[Sampler],
    samples: Sequence[Sequence[Sample]],
    seed: int = 0,
    first: int = 0,
    stride: int | None = None,
) -> Iterator[tuple[int, str]]:
    """Fills each sampler's samples, which are numbered from `first`. Yields (number, new text) as it goes."""
    numbers = range(first, first + len(samples[0]))
    drawing = [(sampler, row) for sampler, row in zip(samplers, samples, strict=True) if sampler.num_beams == 1]
    unfinished = sum(not sample.finished for _, row in drawing for sample in row)
    steps = generate(Window(model, stride), prompt, [sampler for sampler, _ in drawing], uniforms_of(seed, numbers))
    while unfinished:
        for draw, (_, row) in zip(next(steps), drawing, strict=True):
            for number, sample, (token,) in zip(numbers, row, draw.tokens.tolist(), strict=True):
                if not sample.finished:
                    yield number, sample.add(token)
                    unfinished -= sample.finished

    for sampler, row in zip(samplers, samples, strict=True):
        if sampler.num_beams > 1 and not row[0].finished:  # it writes one text, whatever the seed
            best = beam_search(Window(model, stride), prompt, sampler, row[0].would_finish)
            for number, sample in zip(numbers, row, strict=True):
                yield number, "".join(sample.add(token) for token in best if not sample.finished)
