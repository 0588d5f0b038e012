"""Splitting an image into overlapping tiles, so that memory does not grow with its size."""

import math
from collections.abc import Iterator
from itertools import pairwise, product
from typing import Any, NamedTuple

SIDE = 1024
# Wider than the reach of a patch group, and than all but a trace of a tuned denoiser's.
MARGIN = 48
# Tiles begin at multiples of this, so that patches fall where they would in the whole image.
_GRID = 8


class Tile(NamedTuple):
    """Indices for arrays (..., H, W, C)."""

    outer: tuple[Any, ...]  # the tile with its margin, in the image
    inner: tuple[Any, ...]  # the tile itself, in the image
    core: tuple[Any, ...]  # the tile itself, in `outer`

    @property
    def corner(self) -> tuple[int, int]:
        """The row and column at which `outer` begins."""
        return self.outer[1].start, self.outer[2].start


def tiles(shape: tuple[int, ...], side: int = SIDE, margin: int = MARGIN) -> Iterator[Tile]:
    """Tiles of about equal size for an image (H, W, C), and narrower ones for a volume."""
    *depth, height, width, _ = shape
    margin = -(-margin // _GRID) * _GRID
    side = max(int(side / math.sqrt(math.prod(depth))), 4 * margin)
    for rows, columns in product(_spans(height, side, margin), _spans(width, side, margin)):
        yield Tile(*((..., a, b, slice(None)) for a, b in zip(rows, columns, strict=True)))


def _spans(length: int, side: int, margin: int) -> list[tuple[slice, slice, slice]]:
    count = -(-length // side)
    cuts = [length * number // count // _GRID * _GRID for number in range(count)] + [length]
    spans = []
    for start, stop in pairwise(cuts):
        first = max(start - margin, 0)
        outer = slice(first, min(stop + margin, length))
        spans.append((outer, slice(start, stop), slice(start - first, stop - first)))
    return spans
