"""Windows from one fixed text."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from minigpt.corpora.chain import Ints
from minigpt.support.streams import Purpose, stream


def shuffled_batch(text: NDArray[Any], context: int, size: int, number: int, seed: int) -> Ints:
    """Batch `number` (size, context + 1) of an endless series of passes over the text.

    Each pass cuts the text at a new offset and reads the pieces in a new order. That teaches more
    than windows drawn independently, which miss a third of the text in the time of a pass.
    """
    slack = min(context, len(text) - context)
    per_pass = (len(text) - slack) // context
    passes, places = np.divmod(np.arange(number * size, (number + 1) * size), per_pass)
    starts = np.concatenate(
        [
            _starts(len(text), context, per_pass, seed, each)[places[passes == each]]
            for each in np.unique(passes).tolist()
        ]
    )
    return text[starts[:, None] + np.arange(context + 1)].astype(np.int64)


@lru_cache(maxsize=2)
def _starts(length: int, context: int, count: int, seed: int, number: int) -> Ints:
    random = stream(Purpose.SHUFFLE, seed, number)
    return random.permutation(count) * context + random.integers(length - count * context)


def shuffled_items(text: NDArray[Any], starts: Ints, context: int, size: int, number: int, seed: int) -> Ints:
    """The same for a list, whose items begin at `starts`. A window is whole items in a row, of which the last is cut.

    Each window has other neighbours, so no item tells anything of the next.
    """
    lengths, random = np.diff(starts), stream(Purpose.SHUFFLE, seed, number)
    items = random.integers(len(lengths), size=(size, context // lengths.min() + 1))
    ends = lengths[items].cumsum(1)  # (size, items)
    place = np.arange(context + 1)
    item = (ends[:, None, :] <= place[:, None]).sum(-1)  # (size, context + 1): the item that each place is in
    back = np.take_along_axis(ends, item, 1) - place  # how far it is from that item's end
    return text[starts[np.take_along_axis(items, item, 1) + 1] - back].astype(np.int64)
