"""Chunks: the parts of an image that are read and restored at a time, so that memory is bounded.

A chunk is a plane, a volume, a window of a stack's planes, or a region of a plane that is too large
to hold. The chunks of an image depend on nothing but it and the settings, and never on the number
of threads, or the results would.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dictlearn_cli.arrays.tiles import MARGIN, SIDE, tiles

Region = tuple[slice, slice]  # rows and columns
WHOLE: Region = slice(None), slice(None)

# No chunk of several planes holds more samples: 256 MiB of float32.
MAX_SAMPLES = 2**26
# A plane so large that two would not fit in a chunk is taken by region.
LARGEST_PLANE = MAX_SAMPLES // 2
# An image gets a thread for each so many samples. This bounds the memory in use per thread,
# and how long an interrupted run waits for the files that it has begun.
SAMPLES_PER_THREAD = 2_000_000
# Cuts are moved onto a grid of 8, so a region may be this much wider than was asked for.
_GRID_SLACK = 16


class Chunk(NamedTuple):
    planes: Sequence[int]
    region: Region = WHOLE  # what is read of each, with any margin
    core: Region = WHOLE  # the part of that which is kept
    # Only in a window, whose planes may be in others too: the share of each plane's result.
    weights: Sequence[float] | None = None

    @property
    def is_volume(self) -> bool:
        return self.weights is None and len(self.planes) > 1

    @property
    def corner(self) -> tuple[int, int]:
        """The row and column at which `region` begins."""
        rows, columns = self.region
        return rows.start or 0, columns.start or 0

    @property
    def target(self) -> Region:
        """Where `core` lies in the plane."""
        if self.core == WHOLE:
            return self.region
        (top, left), (rows, columns) = self.corner, self.core
        return np.s_[top + rows.start : top + rows.stop, left + columns.start : left + columns.stop]

    @property
    def units(self) -> dict[int, slice]:
        """What counts as one picture: each plane of a window, but a volume as a whole.

        The key is the number of a unit's first plane, and the value is its place in the chunk.
        """
        if self.weights is None:
            return {self.planes[0]: slice(None)}
        return {number: slice(at, at + 1) for at, number in enumerate(self.planes)}


def chunks_of_plane(number: int, shape: tuple[int, ...], margin: int = MARGIN) -> list[Chunk]:
    """A plane (H, W, C) as one chunk or, if it is too large to hold, as overlapping regions."""
    if math.prod(shape) <= LARGEST_PLANE:
        return [Chunk([number])]
    # With its margins, a region is two by two of the tiles that a denoiser works in.
    regions = tiles(shape, 2 * (SIDE - margin - _GRID_SLACK), margin)
    return [Chunk([number], tile.outer[1:3], tile.core[1:3]) for tile in regions]


class FinishedPlane(NamedTuple):
    """The result for a plane, or for a region of one. Arrays are (H, W, C)."""

    number: int
    region: Region
    values: np.ndarray
    alpha: np.ndarray | None = None
    missing: np.ndarray | None = None  # one channel: what was filled or dropped


class Stitcher:
    """Joins the results of chunks: it cuts off margins, and cross-fades windows that overlap."""

    def __init__(self, chunks: Sequence[Chunk]) -> None:
        self._windows_due = Counter(at for chunk in chunks if chunk.weights for at in chunk.planes)
        self._means: dict[int, tuple[np.ndarray, float]] = {}  # so far, with their weights

    def add(
        self,
        chunk: Chunk,
        values: np.ndarray,
        alpha: np.ndarray | None = None,
        missing: np.ndarray | None = None,
    ) -> Iterator[FinishedPlane]:
        """The planes that the result (N, H, W, C) of a chunk completes, in order."""
        for at, number in sorted(enumerate(chunk.planes), key=lambda pair: pair[1]):
            plane = values[at][chunk.core]
            if chunk.weights:
                self._blend(number, plane, chunk.weights[at])
                if self._windows_due[number]:
                    continue
                plane = self._means.pop(number)[0]
            layers = (
                None if array is None else array[at][chunk.core] for array in (alpha, missing)
            )
            yield FinishedPlane(number, chunk.target, plane, *layers)

    def _blend(self, number: int, plane: np.ndarray, weight: float) -> None:
        """A running mean, so that a value on which the windows agree comes out exactly."""
        self._windows_due[number] -= 1
        mean, total = self._means.get(number, (plane, 0.0))
        if total:
            step = np.subtract(plane, mean, out=np.zeros_like(mean), where=np.isfinite(mean))
            mean += weight / (total + weight) * step
        elif self._windows_due[number]:
            mean = plane.copy()  # A view would keep the whole window in memory.
        self._means[number] = mean, total + weight
