"""A sample of an image's 8×8 blocks, each with what tells whether it holds noise alone.

Choosing the blocks with the least energy and measuring that same energy would find too little
noise. So a block is judged by other coefficients than those that are measured, and by its
neighbours, whose noise is independent of its own (after Ponomarenko et al. 2007).
"""

from dataclasses import dataclass

import numpy as np

from dictlearn_cli.noise.spectrum import BLOCK, coefficients, cut_blocks

_STRIDE = 4
# A larger image is sampled by a grid of windows that hold about this many pixels.
_MOST_PIXELS = 600_000
_WINDOW = 96
_NEIGHBOURS = [
    (down, across) for down in (0, 2, 4) for across in (0, 2, 4) if (down, across) != (2, 2)
]


def sample_windows(image: np.ndarray) -> np.ndarray:
    """Windows (n, h, w, C) spread over an image (H, W, C) or a volume (Z, H, W, C)."""
    planes = image.reshape(-1, *image.shape[-3:])
    if planes[..., 0].size <= _MOST_PIXELS:
        return planes
    height, width = np.minimum(planes.shape[1:3], _WINDOW)
    grid = len(planes), planes.shape[1] // height, planes.shape[2] // width
    cells = int(np.prod(grid))
    # Steps of the golden ratio spread evenly over a grid of any shape.
    chosen = np.unique(np.arange(_MOST_PIXELS // (height * width)) * 0.6180339887 % 1 * cells // 1)
    corners = np.transpose(np.unravel_index(chosen.astype(int), grid)) * (1, height, width)
    return np.stack([planes[z, y : y + height, x : x + width] for z, y, x in corners])


@dataclass(frozen=True)
class Blocks:
    """Overlapping blocks on the grid (windows, rows, columns)."""

    means: np.ndarray  # (..., C)
    values: np.ndarray  # (..., C, 64): cosine coefficients
    squares: np.ndarray

    @classmethod
    def of(cls, windows: np.ndarray) -> "Blocks":
        values = np.stack([coefficients(cut_blocks(window, _STRIDE)) for window in windows])
        return cls(values[..., 0] / BLOCK, values, values**2)


def share_in_blocks(marked: np.ndarray) -> np.ndarray:
    """The share of marked pixels in each block of windows (n, h, w, C)."""
    n, height, width, channels = marked.shape
    rows, columns = height // _STRIDE, width // _STRIDE
    cells = marked[:, : rows * _STRIDE, : columns * _STRIDE].astype(np.float32)
    cells = cells.reshape(n, rows, _STRIDE, -1).sum(axis=2)
    cells = np.einsum("nijkc->nijc", cells.reshape(n, rows, columns, _STRIDE, channels))
    pairs = cells[:, 1:] + cells[:, :-1]
    return (pairs[:, :, 1:] + pairs[:, :, :-1]) / BLOCK**2


def around(energy: np.ndarray) -> np.ndarray:
    """The mean of `energy` (windows, rows, columns) over the eight blocks that touch each."""
    rows, columns = energy.shape[1:]
    padded = np.pad(energy, ((0, 0), (2, 2), (2, 2)), "reflect")
    return np.mean([padded[:, i : i + rows, j : j + columns] for i, j in _NEIGHBOURS], axis=0)


def lowest(scores: np.ndarray, share: float, at_least: int) -> np.ndarray:
    """The indices of the lowest of some scores."""
    count = min(max(round(share * len(scores)), at_least), len(scores))
    return np.argpartition(scores, count - 1)[:count]
