"""Writes samples under any setting: by the generation loop, or by the search that the setting asks for."""

from collections.abc import Iterator
from dataclasses import dataclass

from minigpt import limits
from minigpt.decoding.generation import Batch, generate
from minigpt.decoding.prompt import Prompt
from minigpt.decoding.sample import Length, Sample
from minigpt.decoding.sampler import Sampler
from minigpt.decoding.window import Window
from minigpt.interfaces import Model
from minigpt.searches.beam_search import beam_search

TOKENS_AT_ONCE, LOGITS_AT_ONCE = 2**15, 2**22  # the most that a batch of samples may hold


@dataclass(frozen=True)
class Writer:
    model: Model
    prompt: Prompt
    sampler: Sampler
    length: Length
    seed: int = 0
    stride: int | None = None

    def __post_init__(self) -> None:
        limits.check_type("sampler", self.sampler, Sampler)
        limits.check_whole("seed", self.seed, least=0)

    def write(self, count: int) -> list[Sample]:
        """Returns this many samples, each written to its end."""
        by_number = {sample.number: sample for sample, _ in self.stream(count)}
        return [by_number[number] for number in range(count)]

    def stream(self, count: int) -> Iterator[tuple[Sample, str]]:
        """Yields a sample and its new text, whenever one has grown. A search yields each sample once, whole."""
        if self.new_sample(0).ending:  # there is no room to write
            yield from ((self.new_sample(number), "") for number in range(count))
        elif self.sampler.num_beams > 1:
            best = beam_search(self.new_batch([self.new_sample(0)]))
            for number in range(count):  # it writes one text, whatever the seed
                sample = best.fork()
                sample.number = number
                yield sample, sample.text
        else:
            for first in range(0, count, self.batch_size):
                samples = [self.new_sample(number) for number in range(first, min(first + self.batch_size, count))]
                for grown in generate(self.new_batch(samples)):
                    for sample in grown:
                        yield sample, sample.pieces[-1]

    def new_sample(self, number: int) -> Sample:
        return Sample(self.prompt, self.length, self.seed, number)

    def new_batch(self, samples: list[Sample]) -> Batch:
        return Batch(Window(self.model, self.stride), self.prompt, self.sampler, samples)

    @property
    def batch_size(self) -> int:
        visible = min(self.model.context, len(self.prompt.ids) + min(self.length.characters, self.length.tokens))
        return max(1, min(TOKENS_AT_ONCE // visible, LOGITS_AT_ONCE // len(self.prompt.tokenizer)))
