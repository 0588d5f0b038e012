"""Local means of a stack (N, H, W), on a coarse grid of square cells to save time and memory."""

import numpy as np
from scipy import ndimage

# The side of a cell: half that of a patch, the finest scale at which these means are used.
CELL = 4


def cell_means(planes: np.ndarray) -> np.ndarray:
    """Cells at the border are completed by repeating its last pixels."""
    if any(lacking := [-side % CELL for side in planes.shape[1:]]):
        planes = np.pad(planes, [(0, 0), (0, lacking[0]), (0, lacking[1])], "edge")
    rows = planes.reshape(len(planes), -1, CELL, planes.shape[2]).sum(axis=2)
    return rows.reshape(*rows.shape[:2], -1, CELL) @ np.full(CELL, CELL**-2, np.float32)


def local_means(cells: np.ndarray, planes: int = 1) -> np.ndarray:
    """The mean of the 3×3 cells around each, over so many planes."""
    return ndimage.uniform_filter(cells, (planes, 3, 3))


def by_pixel(cells: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The value of each cell at all its pixels."""
    return cells.repeat(CELL, axis=2).repeat(CELL, axis=1)[:, : shape[-2], : shape[-1]]
