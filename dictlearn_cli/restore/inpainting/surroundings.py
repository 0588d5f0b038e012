"""What gaps are filled from: bounding boxes around them, scaled to the picture's range."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dictlearn_cli.arrays.tiles import Tile, tiles

# The margin around a gap. Pixels further off, three patches or more, hardly affect its fill.
REACH = 24
# A box is split in two only if the halves, with their margins, have less than this share of its
# area. A smaller saving would not pay for a second run of the denoiser. A round guess.
_SPLIT_SAVING = 0.75
# Quantiles need no more pixels than this. A round figure, which bounds the time.
_SAMPLED = 2**19
# Outliers are clipped to this many times the range, so that float32 holds their products.
_FARTHEST = 1e4


class Scale(NamedTuple):
    """Units in which all but the extremes of the known pixels run from 0 to 1."""

    low: np.float64
    half_span: np.float64  # so that no difference overflows

    @classmethod
    def of(cls, pixels: np.ndarray, unknown: np.ndarray, extremes: float = 0.005) -> "Scale":
        known = pixels[~unknown]
        sample = known[:: len(known) // _SAMPLED | 1].astype(float) / 2
        low, high = np.quantile(sample, [extremes, 1 - extremes], method="nearest")
        half_span = high - low or float(known.max()) / 2 - float(known.min()) / 2 or 1
        return cls(2 * low, np.float64(half_span))

    def apply(self, pixels: np.ndarray) -> np.ndarray:
        halves = np.divide(pixels, 2, dtype=float) - self.low / 2
        reach = _FARTHEST * min(self.half_span, np.finfo(float).max / _FARTHEST)
        return (halves.clip(-reach, reach) / self.half_span).astype(np.float32)

    def undo(self, scaled: np.ndarray) -> np.ndarray:
        return 2 * (scaled.astype(float) * self.half_span + self.low / 2)


def boxes_around(missing: np.ndarray) -> Iterator[Tile]:
    """Tiles whose `inner`s hold all that is `missing` in (H, W, C), and little else."""
    marked = np.asarray(missing.any(axis=2))
    for tile in tiles(missing.shape):
        for box in _boxes(marked, np.array([(at.start, at.stop) for at in tile.inner[1:3]])):
            outer = np.c_[box[:, 0] - REACH, box[:, 1] + REACH].clip(0, np.c_[list(marked.shape)])
            spans = outer, box, box - outer[:, :1]
            yield Tile(*((..., slice(*at[0]), slice(*at[1]), slice(None)) for at in spans))


def _boxes(marked: np.ndarray, box: np.ndarray) -> list[np.ndarray]:
    """Tight boxes around what is marked in `box`, which is [[top, bottom], [left, right]]."""
    inside = marked[slice(*box[0]), slice(*box[1])]
    if not inside.any():
        return []
    box = box[:, :1] + [np.flatnonzero(inside.any(axis=at))[[0, -1]] + (0, 1) for at in (1, 0)]
    axis = int(np.argmax(sides := box[:, 1] - box[:, 0]))
    if sides[axis] <= 2 * REACH:
        return [box]
    first, second = box.copy(), box.copy()
    first[axis, 1] = second[axis, 0] = box[axis].sum() // 2
    parts = _boxes(marked, first) + _boxes(marked, second)
    return parts if sum(map(_area, parts)) < _SPLIT_SAVING * _area(box) else [box]


def _area(box: np.ndarray) -> int:
    return int(np.prod(box[:, 1] - box[:, 0] + 2 * REACH))
