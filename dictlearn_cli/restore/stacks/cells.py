"""Local means of a stack (N, H, W), kept for cells of a few pixels, which is cheap and enough."""

import numpy as np
from scipy import ndimage

CELL = 4


def cell_means(planes: np.ndarray) -> np.ndarray:
    """Cells that the border cuts short are completed by its pixels."""
    if any(lacking := [-side % CELL for side in planes.shape[1:]]):
        planes = np.pad(planes, [(0, 0), (0, lacking[0]), (0, lacking[1])], "edge")
    rows = planes.reshape(len(planes), -1, CELL, planes.shape[2]).sum(axis=2)
    return rows.reshape(*rows.shape[:2], -1, CELL) @ np.full(CELL, CELL**-2, np.float32)


def around(cells: np.ndarray, planes: int = 1) -> np.ndarray:
    """The mean of the 3×3 cells around each, in so many planes."""
    return ndimage.uniform_filter(cells, (planes, 3, 3))


def by_pixel(cells: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return cells.repeat(CELL, axis=2).repeat(CELL, axis=1)[:, : shape[-2], : shape[-1]]
