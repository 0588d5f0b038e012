"""An image as numbered planes, of which a few are read at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

Region = tuple[slice, slice]
WHOLE: Region = slice(None), slice(None)
# A plane that is too large to hold is sampled in so many by so many squares of this side.
_GRID, _SQUARE = 8, 128


class Pixels(NamedTuple):
    """Planes (N, H, W, C), and which of their values are declared invalid, if any are."""

    values: np.ndarray
    invalid: np.ndarray | None


class Planes(Protocol):
    """A file or an array."""

    @property
    def sizes(self) -> dict[str, int]:
        """The lengths of the axes that count planes."""

    @property
    def shape(self) -> tuple[int, ...]:
        """That of a plane: (H, W, C)."""

    @property
    def colour(self) -> bool:
        """Whether three channels are R, G and B."""

    def read(self, numbers: Sequence[int], region: Region = WHOLE) -> Pixels: ...


@dataclass(frozen=True)
class ArrayPlanes:
    pixels: Pixels
    sizes: dict[str, int]
    colour: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return self.pixels.values.shape[1:]

    def read(self, numbers: Sequence[int], region: Region = WHOLE) -> Pixels:
        at = slice(numbers[0], numbers[0] + 1) if len(numbers) == 1 else list(numbers)
        values, invalid = self.pixels
        return Pixels(values[at, *region], None if invalid is None else invalid[at, *region])


def sample_squares(planes: Planes, number: int) -> tuple[Pixels, np.ndarray]:
    """Equal squares spread over one plane, and their even corners (n, 2)."""
    tops, lefts = (
        np.unique(np.linspace(0, max(side - _SQUARE, 0), _GRID).astype(int) // 2 * 2)
        for side in planes.shape[:2]
    )
    corners = [(top, left) for top in tops.tolist() for left in lefts.tolist()]
    squares = [planes.read([number], np.s_[y : y + _SQUARE, x : x + _SQUARE]) for y, x in corners]
    gaps = [np.zeros(values.shape, bool) if its is None else its for values, its in squares]
    values = np.concatenate([square.values for square in squares])
    return Pixels(values, np.concatenate(gaps)), np.array(corners)


def nodata_pixels(pixels: np.ndarray, nodata: float) -> np.ndarray:
    """Those that hold the value. People type float32's extremes to a few digits, as -3.4e38."""
    if pixels.dtype.kind != "f":
        return pixels == np.float64(nodata)
    largest = float(np.finfo(pixels.dtype).max)
    if 0.99 * largest < abs(nodata) < 1.01 * largest:
        return pixels * int(np.sign(nodata)) > 0.99 * largest
    return pixels == (nodata if abs(nodata) < largest else np.float64(nodata))


def any_of(marks: Sequence[np.ndarray], shape: tuple[int, ...]) -> np.ndarray | None:
    """The union of some masks, in the given shape; None if they mark nothing."""
    union = np.zeros(shape, bool)
    for marked in marks:
        union |= marked
    return union if marks and union.any() else None
