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
