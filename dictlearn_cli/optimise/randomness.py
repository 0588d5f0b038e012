"""Random numbers as pure functions of the seed, so that no generator's state needs to be saved."""

from enum import IntEnum, auto

import numpy as np


class Purpose(IntEnum):
    """Each has its own stream. A new one goes last, or every seed would change its meaning."""

    SAMPLING = auto()
    HOLDING_OUT = auto()
    FIRST_ATOMS = auto()
    SHUFFLING = auto()


def generator(seed: int, purpose: Purpose, *indices: int) -> np.random.Generator:
    """The stream for one purpose and, within it, one epoch or file."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(purpose, *indices)))
