"""Opponent colours for channels that have been scaled apart."""

import numpy as np

from dictlearn_cli.arrays.colour import OPPONENT


def opponent_axes(spread: np.ndarray) -> np.ndarray:
    """Orthonormal rows (C, C) for pixels that were divided by `spread` (C,).

    Dividing turns grey, which holds most of a picture's detail, into a colour. These are the
    opponent axes, rotated the shortest way that makes the first of them follow it.
    """
    if len(spread) != 3:
        return np.eye(len(spread), dtype=np.float32)
    grey = spread.min() / spread
    grey /= np.linalg.norm(grey)
    both = OPPONENT[0] + grey
    rotation = np.eye(3) + 2 * np.outer(grey, OPPONENT[0]) - np.outer(both, both) / (both @ grey)
    return (OPPONENT @ rotation.T).astype(np.float32)
