"""Cutting an image into overlapping tiles, so that memory does not grow with its size."""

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


def tiles(shape: tuple[int, ...]) -> Iterator[Tile]:
    """Tiles of about equal size for an image (H, W, C), and narrower ones for a volume."""
    *depth, height, width, _ = shape
    side = max(int(SIDE / math.sqrt(math.prod(depth))), 4 * MARGIN)
    for rows, columns in product(_spans(height, side), _spans(width, side)):
        yield Tile(*((..., a, b, slice(None)) for a, b in zip(rows, columns, strict=True)))


def _spans(length: int, side: int) -> list[tuple[slice, slice, slice]]:
    count = -(-length // side)
    cuts = [length * number // count // _GRID * _GRID for number in range(count)] + [length]
    spans = []
    for start, stop in pairwise(cuts):
        first = max(start - MARGIN, 0)
        outer = slice(first, min(stop + MARGIN, length))
        spans.append((outer, slice(start, stop), slice(start - first, stop - first)))
    return spans
