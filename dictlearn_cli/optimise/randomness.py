"""Random numbers as pure functions of the seed, so that no generator's state needs to be saved."""

from enum import IntEnum, auto

import numpy as np


class Purpose(IntEnum):
    """Each has its own stream. Add a new one last, or every seed would give other results."""

    SAMPLING = auto()
    HOLDING_OUT = auto()
    INITIALISATION = auto()
    SHUFFLING = auto()


def generator(seed: int, purpose: Purpose, *indices: int) -> np.random.Generator:
    """The stream for one purpose and, within it, one epoch or file."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(purpose, *indices)))
