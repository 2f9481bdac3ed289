"""Writes for many prompts and settings in one batch of a pretrained model, which is too slow to take them one by one.

Each prompt is read once. Samples that are equal so far share a row, and a sample that ends leaves the batch.
Each writer still runs the ordinary generation loop. Only its logits come from the shared batch.
"""

from collections.abc import Iterator, Sequence
from typing import cast

import torch
from torch import Tensor

from minigpt.decoding.generation import Batch, generate
from minigpt.decoding.sample import Sample
from minigpt.decoding.window import Window
from minigpt.interfaces import Cache
from minigpt.models.pretrained import Pretrained
from minigpt.searches import writing
from minigpt.searches.writing import Writer, Written
from minigpt.support.fast_paths import replaces

MOST_SAMPLES, MOST_TOKENS = 384, 2**16  # in one batch
CHARACTERS_PER_TOKEN = 3  # a guess, which only decides how many samples go together


@replaces(writing.write_all)
def write_all(writers: Sequence[Writer], count: int) -> Iterator[Written] | None:
    model = writers[0].model
    can_pad = isinstance(model, Pretrained) and model.longest_padded
    return _write_all(cast(Pretrained, model), writers, count) if can_pad else None


def _write_all(model: Pretrained, writers: Sequence[Writer], count: int) -> Iterator[Written]:
    for group in _groups(writers, count):
        together = {place: writers[place] for place in group if _can_join(writers[place], model, count)}
        left = set(group)
        for place, samples in _write_together(model, together, count) if together else ():
            left.remove(place)
            yield place, samples
        yield from ((place, writers[place].write(count)) for place in sorted(left))


def _can_join(writer: Writer, model: Pretrained, count: int) -> bool:
    has_room = writer.length.characters > 0 and len(writer.prompt.ids) < model.longest_padded
    return has_room and not writer.sampler.search and count <= MOST_SAMPLES


def _groups(writers: Sequence[Writer], count: int) -> Iterator[list[int]]:
    """Yields the places of as many writers in a row as one batch may hold."""
    group: list[int] = []
    longest = 0
    for place, writer in enumerate(writers):
        tokens = len(writer.prompt.ids) + writer.length.characters // CHARACTERS_PER_TOKEN
        samples = (len(group) + 1) * count
        if group and (samples > MOST_SAMPLES or samples * max(longest, tokens) > MOST_TOKENS):
            yield group
            group, longest = [], 0
        group.append(place)
        longest = max(longest, tokens)
    yield group


class _Seat:
    """Stands in for one writer's window. It hands over the logits that the shared batch has computed."""

    logits: Tensor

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
def _write_together(model: Pretrained, writers: dict[int, Writer], count: int) -> Iterator[Written]:
    """Yields each writer's samples when they have all ended. It leaves out a writer whose texts grow too long."""
    prompts = list(dict.fromkeys(tuple(writer.prompt.ids) for writer in writers.values()))
    seats = {place: _Seat(writer, count, prompts.index(tuple(writer.prompt.ids))) for place, writer in writers.items()}
    cache, logits = model.read_padded(prompts)
    for _ in range(model.longest_padded - max(map(len, prompts))):
        row_of: dict[tuple[int, int], int] = {}  # by the row that a sample had, and its new token
        for place, seat in list(seats.items()):
            seat.logits = logits[seat.rows]
            grown = zip(seat.rows, next(seat.steps), strict=True)
            seat.rows = [row_of.setdefault((row, each.ids[-1]), len(row_of)) for row, each in grown if not each.ending]
            if not seat.rows:
                yield place, seats.pop(place).samples
        if not seats:
            return
        logits = _step(cache, list(row_of), seats)


def _step(cache: Cache, steps: list[tuple[int, int]], seats: dict[int, _Seat]) -> Tensor:
    """Feeds each (row, token). A text keeps its row where it can, so that the cache copies as few rows as possible."""
    places: list[int | None] = [None] * len(steps)
    free = set(range(len(steps)))
    for number, (row, _) in enumerate(steps):
        if row in free:
            free.remove(row)
            places[number] = row
    new_rows = [free.pop() if place is None else place for place in places]
    for seat in seats.values():
        seat.rows = [new_rows[number] for number in seat.rows]
    parents, tokens = torch.tensor(steps)[torch.tensor(new_rows).argsort()].T
    cache.select(parents)
    return cache.feed(tokens[:, None])
