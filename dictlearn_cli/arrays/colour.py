"""The opponent colour space, in which photographs keep nearly all their detail in one channel."""

import numpy as np

# Rows: brightness, red against blue, green against both. Orthonormal, so white noise stays white.
OPPONENT = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]] / np.sqrt([[3], [2], [6]]), np.float32)


def to_opponent(image: np.ndarray) -> np.ndarray:
    """RGB on the last axis becomes opponent colours; one channel stays as it is."""
    return image @ OPPONENT.T if image.shape[-1] == 3 else image


def from_opponent(image: np.ndarray) -> np.ndarray:
    return image @ OPPONENT if image.shape[-1] == 3 else image
