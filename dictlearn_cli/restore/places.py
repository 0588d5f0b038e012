"""Pieces of an image whose results do not overlap: planes, volumes, and regions of huge planes."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from dictlearn_cli.arrays.tiles import MARGIN, SIDE, Tile, tiles
from dictlearn_cli.compute.parallel import map_in_order
from dictlearn_cli.restore.stacks.planes import WHOLE, Region
from dictlearn_cli.restore.stacks.windows import MOST_SAMPLES

# A plane of more samples, of which no window holds two, goes by region.
LARGEST_PLANE = MOST_SAMPLES // 2


class Place(NamedTuple):
    planes: list[int]
    tile: Tile | None = None  # the region, if it is less than the plane

    @property
    def region(self) -> Region:
        """Where its result belongs."""
        return WHOLE if self.tile is None else self.tile.inner[1:3]

    @property
    def outer(self) -> Region:
        """What it reads: that, and a margin."""
        return WHOLE if self.tile is None else self.tile.outer[1:3]

    @property
    def corner(self) -> tuple[int, int]:
        return self.outer[0].start or 0, self.outer[1].start or 0

    def core(self, planes: np.ndarray) -> np.ndarray:
        """The `region` of planes that cover `outer`."""
        return planes if self.tile is None else planes[self.tile.core]


def places_of(number: int, shape: tuple[int, ...], margin: int = MARGIN) -> list[Place]:
    """A plane (H, W, C) as one place or, if it is too large to hold, as many."""
    if math.prod(shape) <= LARGEST_PLANE:
        return [Place([number])]
    # With its margins, a region is two by two tiles.
    return [Place([number], tile) for tile in tiles(shape, 2 * (SIDE - margin - 16), margin)]


def fill_places(
    out: np.ndarray, places: Sequence[Place], work: Callable[[int, int], np.ndarray], threads: int
) -> None:
    """Write to `out` (n, H, W, C) what `work(index, threads)` gives for the `outer` of each."""
    apart = threads if len(places) == len(out) >= threads else 1
    results = map_in_order(lambda at: work(at, threads // apart), range(len(places)), apart)
    for place, result in zip(places, results, strict=True):
        out[place.planes, *place.region] = place.core(result)
