"""From drawn tokens to text, which ends at its length or just before a stop."""

from collections.abc import Iterator, Sequence

from minigpt.decoding.generation import generate, uniforms_of
from minigpt.decoding.prompt import Prompt
from minigpt.decoding.sampler import Sampler
from minigpt.decoding.window import Window
from minigpt.interfaces import Model, Tokenizer


class Sample:
    """One text while it is written."""

    def __init__(self, tokenizer: Tokenizer, prompt: Prompt, length: int, stops: Sequence[str] = ()) -> None:
        self.spell, self.room, self.stops = tokenizer.speller(prompt.ids), length, stops
        self.ids: list[int] = []
        self.pieces: list[str] = []
        self.held = ""  # what may be the start of a stop
        self.finished = length == 0

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    def add(self, token: int) -> str:
        """Returns the text that is now certain."""
        self.ids.append(token)
        new = self.spell(token)[: self.room]
        self.room -= len(new)
        self.finished = self.room == 0
        if self.stops:
            new = self._before_stop(self.held + new)
        self.pieces.append(new)
        return new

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
    numbers, window = range(first, first + len(samples[0])), Window(model, stride)
    unfinished = sum(not sample.finished for row in samples for sample in row)
    steps = generate(window, prompt, samplers, uniforms_of(seed, numbers))
    while unfinished:
        for draw, row in zip(next(steps), samples, strict=True):
            for number, sample, (token,) in zip(numbers, row, draw.tokens.tolist(), strict=True):
                if not sample.finished:
                    yield number, sample.add(token)
                    unfinished -= sample.finished
