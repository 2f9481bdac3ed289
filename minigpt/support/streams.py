"""Makes private random streams. Each is a function of its purpose and keys, so none has a state to save."""

from enum import IntEnum

import numpy as np


class Purpose(IntEnum):
    BATCH = 1
    VALIDATION = 2
    CORPUS = 3
    SHUFFLE = 4
    DROPOUT = 5
    SAMPLE = 6
    LEAD_IN = 7
    TEXTS = 8
    HOLD_OUT = 9
    SPLIT = 10
    PARTICLES = 11
    QUESTIONS = 12


def stream(purpose: Purpose, *keys: int) -> np.random.Generator:
    """Returns a new generator. The same purpose and keys, such as a seed and a step, always give the same numbers."""
    return np.random.default_rng([purpose, *keys])
