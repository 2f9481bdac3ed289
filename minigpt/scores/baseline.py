"""The loss of a trigram model: what counting alone achieves on a text."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from minigpt.corpora.text import Text

MOST = 2_000_000  # characters counted, and scored. A trigram learns little from more


def trigram_loss(text: Text) -> float:
    """Nats per held-out character. Each order is mixed with the one below it (Witten and Bell, 1991)."""
    V, (train, held_out) = len(text.alphabet), text.characters
    train, held_out = train[-MOST:], np.concatenate((train[-2:], held_out[:MOST]))
    trigrams, times = np.unique(_trigrams(train, V), return_counts=True)
    asked, asked_times = np.unique(_trigrams(held_out, V), return_counts=True)
    p = np.full(len(asked), 1 / V)
    for order in (1, 2, 3):
        seen, place = np.unique(trigrams % V**order, return_inverse=True)
        counts = np.concatenate(([0], np.bincount(place, times).cumsum()))
        gram = asked % V**order
        # The n-grams that share a context are neighbours in `seen`.
        first, last, at, after = np.searchsorted(seen, [gram // V * V, gram // V * V + V, gram, gram + 1])
        kinds = np.maximum(last - first, 1)
        p = (counts[after] - counts[at] + kinds * p) / (counts[last] - counts[first] + kinds)
    return float(np.average(-np.log(p), weights=asked_times))


def _trigrams(ids: NDArray[Any], V: int) -> NDArray[np.int64]:
    wide = ids.astype(np.int64)
    return (wide[:-2] * V + wide[1:-1]) * V + wide[2:]
