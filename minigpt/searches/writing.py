"""Writes samples under any setting: by the generation loop, or by the search that the setting asks for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch

from minigpt import limits
from minigpt.decoding.generation import Batch, generate
from minigpt.decoding.prompt import Prompt
from minigpt.decoding.sample import Length, Sample
from minigpt.decoding.sampler import Sampler
from minigpt.decoding.window import Window, window_for_similar_texts
from minigpt.interfaces import Truth
from minigpt.limits import InputError
from minigpt.searches.beam_search import beam_search
from minigpt.searches.best_of import best_of
from minigpt.searches.particles import draw_by_particles
from minigpt.support.fast_paths import replaceable
from minigpt.support.streams import Purpose, stream

TOKENS_AT_ONCE, LOGITS_AT_ONCE = 2**15, 2**22  # the most that a batch of samples may hold


@dataclass(frozen=True)
class Writer:
    model: Truth
    prompt: Prompt
    sampler: Sampler
    length: Length
    seed: int = 0
    stride: int | None = None
    written: Sequence[int] = ()
    """Tokens with which every sample starts, as if it had drawn them."""

    def __post_init__(self) -> None:
        limits.check_type("sampler", self.sampler, Sampler)
        limits.check_whole("seed", self.seed, least=0)
        if self.sampler.search in ("num_beams", "particles"):
            limits.check("logits of all beams or particles", self.sampler.width * len(self.prompt.tokenizer))

    def write(self, count: int) -> list[Sample]:
        """Returns this many samples, each written to its end."""
        by_number = {sample.number: sample for sample, _ in self.stream(count)}
        return [by_number[number] for number in range(count)]

    def stream(self, count: int) -> Iterator[tuple[Sample, str]]:
        """Yields a sample and its new text, whenever one has grown. A search yields each sample once, whole."""
        if not self.length.characters or not self.length.tokens:
            yield from ((sample, "") for sample in self._empty_samples(count))
        elif self.sampler.search:
            yield from ((sample, sample.text) for sample in self._search(count))
        else:
            for batch in self._batches(count):
                for grown in generate(batch):
                    for sample in grown:
                        yield sample, sample.pieces[-1]

    def _search(self, count: int) -> Iterator[Sample]:
        width = self.sampler.width
        if self.sampler.search == "num_beams":
            best = beam_search(self.new_batch([0]))
            for number in range(count):  # it writes one text, whatever the seed
                sample = best.fork()
                sample.number = number
                yield sample
        elif self.sampler.search == "best_of":
            yield from best_of(width, self._batches(count * width), self.sampler.length_penalty)
        else:
            for numbers in _in_parts(count, max(1, self.batch_size // width)):
                batch = self.new_batch([number for number in numbers for _ in range(width)])
                yield from draw_by_particles(batch, [stream(Purpose.PARTICLES, self.seed, each) for each in numbers])

    def _batches(self, count: int) -> Iterator[Batch]:
        return map(self.new_batch, _in_parts(count, self.batch_size))

    @torch.inference_mode()
    def new_batch(self, numbers: Sequence[int]) -> Batch:
        """Returns a batch of the samples with these numbers. A sample's number decides its random numbers."""
        samples = [Sample(self.prompt, self.length, self.seed, number) for number in numbers]
        window = (window_for_similar_texts if self.sampler.search else Window)(self.model, self.stride)
        batch = Batch(window, self.prompt, self.sampler, samples)
        for token in self.written:
            probs = self.sampler.probs(batch.next_logits(), batch.state)
            batch.append(torch.full((len(samples), 1), token), probs)
        if self.written and samples[0].ending:
            raise InputError(f"The sample has ended ({samples[0].ending}), so there is nothing left to search.")
        return batch

    def _empty_samples(self, count: int) -> list[Sample]:
        batch = self.new_batch(range(count))
        if matchers := batch.state.matchers:
            for sample in batch.samples:
                sample.failed = not matchers.rows[0].constraint.is_satisfied_by("")
        return batch.samples

    @property
    def batch_size(self) -> int:
        visible = min(self.model.context, len(self.prompt.ids) + min(self.length.characters, self.length.tokens))
        return max(1, min(TOKENS_AT_ONCE // visible, LOGITS_AT_ONCE // len(self.prompt.tokenizer)))


Written = tuple[int, list[Sample]]  # a writer's place in a list, and its samples


@replaceable
def write_all(writers: Sequence[Writer], count: int) -> Iterator[Written]:
    """Yields this many samples from each of the writers, which share a model. The fast form may change their order."""
    return ((place, writer.write(count)) for place, writer in enumerate(writers))


def write_each(writers: Sequence[Writer], count: int) -> list[list[Sample]]:
    """Returns this many samples from each of the writers, which share a model, in the writers' order."""
    by_place = dict(write_all(writers, count)) if writers else {}
    return [by_place[place] for place in range(len(writers))]


def _in_parts(count: int, size: int) -> Iterator[range]:
    return (range(first, min(first + size, count)) for first in range(0, count, size))
