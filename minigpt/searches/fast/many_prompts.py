"""Writes for many prompts and settings in one batch, since a model takes little longer for many rows than for few.

Each prompt is read once. Samples that are equal so far share a row, and a sample that ends leaves the batch.
Each writer still runs the ordinary generation loop. Only its logits come from the shared batch.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor

from minigpt.decoding.generation import Batch, generate
from minigpt.decoding.sample import Sample
from minigpt.decoding.window import Window
from minigpt.interfaces import Cache, Truth
from minigpt.models.pretrained import Pretrained
from minigpt.searches import writing
from minigpt.searches.writing import Writer, Written
from minigpt.support.fast_paths import replaces

MOST_SAMPLES, MOST_TOKENS = 384, 2**16  # in one batch
Move = tuple[int, int]  # the row that a sample had, and its new token
CHARACTERS_PER_TOKEN = 3  # a guess, which only decides how many samples go together


class _SharedCache(NamedTuple):
    """A model that has read several prompts, with a row for each."""

    cache: Cache | Window
    logits: Tensor
    steps: Iterable[int]
    """The steps for which it has room."""


@replaces(writing.write_all)
def write_all(writers: Sequence[Writer], count: int) -> Iterator[Written]:
    model = writers[0].model
    can_pad = isinstance(model, Pretrained)
    for group in _groups(writers, count):
        batches: dict[int, dict[int, Writer]] = defaultdict(dict)  # without padding, there is one per prompt length
        for place in group:
            if _can_join(writers[place], count):
                batches[0 if can_pad else len(writers[place].prompt.ids)][place] = writers[place]
        left = set(group)
        for together in batches.values():
            for place, samples in _write_together(model, together, count):
                left.remove(place)
                yield place, samples
        yield from ((place, writers[place].write(count)) for place in sorted(left))


def _can_join(writer: Writer, count: int) -> bool:
    model = writer.model
    fits = not isinstance(model, Pretrained) or len(writer.prompt.ids) < model.longest_padded
    is_ordinary = not (writer.sampler.search or writer.stride or writer.written)
    return fits and is_ordinary and writer.length.characters > 0 and count <= MOST_SAMPLES


def _read(model: Truth, prompts: Sequence[Sequence[int]]) -> _SharedCache:
    if isinstance(model, Pretrained):
        cache, logits = model.read_padded(prompts)
        return _SharedCache(cache, logits, range(model.longest_padded - max(map(len, prompts))))
    window = Window(model)
    return _SharedCache(window, window.start_each([list(prompt) for prompt in prompts]), itertools.count())


def _groups(writers: Sequence[Writer], count: int) -> Iterator[list[int]]:
    """Yields the places of as many writers in a row as one batch may hold."""
    group: list[int] = []
    longest = 0
    for place, writer in enumerate(writers):
        tokens = min(writer.model.context, len(writer.prompt.ids) + writer.length.characters // CHARACTERS_PER_TOKEN)
        samples = (len(group) + 1) * count
        if group and (samples > MOST_SAMPLES or samples * max(longest, tokens) > MOST_TOKENS):
            yield group
            group, longest = [], 0
        group.append(place)
        longest = max(longest, tokens)
    yield group


class _WriterInBatch:
    """One writer's generation loop, inside the shared batch.

    The loop takes this object for its `Window`. But the object runs no model: `start` and `feed` ignore their input,
    and return the logits that the shared batch has already computed.
    """

    logits: Tensor
    moves: list[Move]
    """What each of its unfinished samples did in the last step."""

    def __init__(self, writer: Writer, count: int, row: int) -> None:
        self.samples = [Sample(writer.prompt, writer.length, writer.seed, number) for number in range(count)]
        self.steps = generate(Batch(cast(Window, self), writer.prompt, writer.sampler, self.samples))
        self.rows = [row] * count
        """The row of the shared batch that each of its unfinished samples uses."""

    def start(self, prompt: list[int], rows: int) -> Tensor:
        return self.logits

    def feed(self, ids: Tensor) -> Tensor:
        return self.logits

    def select(self, rows: Tensor) -> None:
        """The shared batch has dropped the samples that ended already."""


@torch.inference_mode()
def _write_together(model: Truth, writers: dict[int, Writer], count: int) -> Iterator[Written]:
    """Yields each writer's samples when they have all ended. If they grow too long, `write_all` writes them alone."""
    prompts = list(dict.fromkeys(tuple(writer.prompt.ids) for writer in writers.values()))
    members = {
        place: _WriterInBatch(writer, count, prompts.index(tuple(writer.prompt.ids)))
        for place, writer in writers.items()
    }
    cache, logits, steps = _read(model, prompts)
    for _ in steps:
        for place, member in list(members.items()):
            member.logits = logits[member.rows]
            grown = zip(member.rows, next(member.steps), strict=True)
            member.moves = [(row, sample.ids[-1]) for row, sample in grown if not sample.ending]
            if not member.moves:
                yield place, members.pop(place).samples
        if not members:
            return
        row_of = _new_rows([move for member in members.values() for move in member.moves])
        for member in members.values():
            member.rows = [row_of[move] for move in member.moves]
        parents, tokens = torch.tensor(sorted(row_of, key=row_of.__getitem__)).T
        cache.select(parents)
        logits = cache.feed(tokens[:, None])


def _new_rows(moves: list[Move]) -> dict[Move, int]:
    """Gives each distinct move a row. A text keeps its row where it can, so that the cache copies few rows."""
    distinct = list(dict.fromkeys(moves))
    staying = {row: (row, token) for row, token in distinct if row < len(distinct)}
    free = (row for row in range(len(distinct)) if row not in staying)
    return {move: move[0] if staying.get(move[0]) == move else next(free) for move in distinct}
