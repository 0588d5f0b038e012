"""Showing one plane before and after a change, and what was removed, as 8-bit pictures."""

from typing import NamedTuple

import numpy as np
from PIL import Image

# The grey scale spans all but this share of the values at each end, so that a few hot pixels or
# stars do not leave the rest black. A round figure, as in most viewers' automatic contrast.
OUTLIERS = 0.001
# An 8-bit picture is shown as it is, unless it stays below a quarter of white.
DIM = 64
# Quantiles need no more pixels than this.
MAX_SAMPLED = 2**18

Box = tuple[int, int, int, int]  # left, top, right, bottom


class Panels(NamedTuple):
    before: Image.Image
    after: Image.Image
    removed: Image.Image  # before − after, with mid-grey for no change
    limit: float  # the difference that is drawn as white
    energy: np.ndarray  # (H, W): the squared difference


def display_range(plane: np.ndarray, invalid: np.ndarray) -> tuple[float, float]:
    """The values drawn as black and white. Instruments use a fraction of their type's range."""
    if invalid.all():
        return 0, 255
    sample = _sample(plane[~invalid])
    low, high = np.quantile(sample, [OUTLIERS, 1 - OUTLIERS])
    if plane.dtype == np.uint8 and high >= DIM:
        return 0, 255
    return (float(low), float(high)) if low < high else (float(sample.min()), float(sample.max()))


def draw_panels(before: np.ndarray, after: np.ndarray, invalid: np.ndarray) -> Panels:
    """From planes (H, W, C). Invalid pixels are black in both, and so show no difference."""
    low, high = display_range(before, invalid)
    unit = high - low or 1
    before, after = (
        np.where(invalid, 0, (plane.astype(float) - low) / unit).astype(np.float32)
        for plane in (before, after)
    )
    removed = before - after
    limit = float(np.quantile(np.abs(_sample(removed)), 1 - OUTLIERS) or np.abs(removed).max())
    shown, energy = _as_picture(0.5 + removed / (2 * limit or 1)), np.square(removed).sum(axis=2)
    return Panels(_as_picture(before), _as_picture(after), shown, limit * unit, energy)


def most_changed(energy: np.ndarray, side: int, count: int = 1) -> list[Box]:
    """Up to `count` squares that do not overlap, with the largest sums of `energy` first."""
    step = max(side // 4, 1)
    cells = energy
    for axis in 0, 1:
        cells = np.add.reduceat(cells, np.arange(0, energy.shape[axis], step), axis, float)
    # A square is 4 × 4 cells. Its middle counts more, so that a small change is not at its edge.
    weights = np.outer(*(np.array([1, 2, 2, 1])[:length] for length in cells.shape))
    sums = np.tensordot(np.lib.stride_tricks.sliding_window_view(cells, weights.shape), weights)
    boxes: list[Box] = []
    while len(boxes) < count and sums.max() >= 0:
        row, column = map(int, np.unravel_index(sums.argmax(), sums.shape))
        boxes.append(box_around((column * step + side // 2, row * step + side // 2), side, energy))
        sums[max(row - 3, 0) : row + 4, max(column - 3, 0) : column + 4] = -1
    return boxes


def box_around(centre: tuple[int, int], side: int, plane: np.ndarray) -> Box:
    """The square at a column and row, moved or cut to lie inside the plane."""
    height, width = plane.shape[:2]
    left, top = (
        max(0, min(middle - side // 2, length - side))
        for middle, length in zip(centre, (width, height), strict=True)
    )
    return left, top, min(left + side, width), min(top + side, height)


def _sample(values: np.ndarray) -> np.ndarray:
    """The step is odd and no multiple of three, so that it meets every channel."""
    return values.ravel()[:: values.size // MAX_SAMPLED // 6 * 6 + 1].astype(float)


def _as_picture(plane: np.ndarray) -> Image.Image:
    """From values of 0 to 1: three channels in colour, and any other number as their mean."""
    values = plane if plane.shape[2] == 3 else plane.mean(axis=2)
    return Image.fromarray(np.rint(255 * values.clip(0, 1)).astype(np.uint8))
