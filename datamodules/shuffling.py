"""These functions cut shuffled windows from one fixed text."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from minigpt.corpora.chain import Ints
from minigpt.support.streams import Purpose, stream


def shuffled_batch(text: NDArray[Any], context: int, size: int, number: int, seed: int) -> Ints:
    """Returns batch `number` (size, context + 1) of an endless series of passes over the text.

    Each pass cuts the text at a new offset and reads the pieces in a new order. That teaches more
    than windows drawn independently, which miss a third of the text in the time of a pass.
    """
    slack = min(context, len(text) - context)
    windows_per_pass = (len(text) - slack) // context
    window_numbers = np.arange(number * size, (number + 1) * size)
    passes, places = np.divmod(window_numbers, windows_per_pass)
    starts_by_pass = []
    for pass_number in np.unique(passes).tolist():  # a batch can span several passes
        shuffled = _shuffled_starts(len(text), context, windows_per_pass, seed, pass_number)
        starts_by_pass.append(shuffled[places[passes == pass_number]])
    starts = np.concatenate(starts_by_pass)  # (size,)
    return text[starts[:, None] + np.arange(context + 1)].astype(np.int64)


@lru_cache(maxsize=2)
def _shuffled_starts(length: int, context: int, count: int, seed: int, pass_number: int) -> Ints:
    """Returns where each of the `count` windows of one pass starts, in the order that they are read."""
    random = stream(Purpose.SHUFFLE, seed, pass_number)
    order = random.permutation(count)
    offset = random.integers(length - count * context)
    return order * context + offset


def shuffled_items(text: NDArray[Any], starts: Ints, context: int, size: int, number: int, seed: int) -> Ints:
    """Returns batch `number` (size, context + 1) of a list, whose items begin at `starts`.

    A window is random whole items in a row, of which the last is cut. An item has other neighbours in each window,
    so it tells nothing of the next.
    """
    random = stream(Purpose.SHUFFLE, seed, number)
    lengths = np.diff(starts)
    items_per_window = context // lengths.min() + 1  # enough even if all are the shortest
    items = random.integers(len(lengths), size=(size, items_per_window))
    ends = lengths[items].cumsum(1)  # (size, items_per_window): where each item ends in its window

    positions = np.arange(context + 1)
    slots = (ends[:, None, :] <= positions[:, None]).sum(-1)  # (size, context + 1): which item each position is in
    distance_to_end = np.take_along_axis(ends, slots, 1) - positions
    end_in_text = starts[np.take_along_axis(items, slots, 1) + 1]
    return text[end_in_text - distance_to_end].astype(np.int64)
