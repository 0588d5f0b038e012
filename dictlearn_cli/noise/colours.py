"""Opponent colours for channels that have each been divided by their own noise level."""

import numpy as np

from dictlearn_cli.arrays.colour import OPPONENT


def opponent_axes(spread: np.ndarray) -> np.ndarray:
    """Orthonormal rows (C, C) for pixels that were divided by `spread` (C,).

    Grey holds most of a picture's detail, so the first axis should point along it. After the
    division grey points along 1 / `spread`. These are the opponent axes, turned by the smallest
    rotation that takes the first of them there.
    """
    if len(spread) != 3:
        return np.eye(len(spread), dtype=np.float32)
    grey = spread.min() / spread
    grey /= np.linalg.norm(grey)
    both = OPPONENT[0] + grey
    rotation = np.eye(3) + 2 * np.outer(grey, OPPONENT[0]) - np.outer(both, both) / (both @ grey)
    return (OPPONENT @ rotation.T).astype(np.float32)
