"""An image as numbered planes that are read a chunk at a time, be it a file or an array."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple, Protocol

import numpy as np

from dictlearn_cli.arrays.chunks import Chunk

# People type a float type's extreme to a few digits, as -3.4e38. So whatever lies within this
# share of it is taken for it.
_EXTREME_TOLERANCE = 0.01


class Pixels(NamedTuple):
    """What a chunk holds. Each array is (N, H, W, C), or None if it would say nothing."""

    values: np.ndarray
    invalid: np.ndarray | None = None  # declared to hold no data; they stay as they are
    alpha: np.ndarray | None = None  # one channel
    missing: np.ndarray | None = None  # marked for inpainting; one channel may serve for all

    @property
    def unknown(self) -> np.ndarray:
        """The values that may affect nothing: the invalid ones, NaN and infinity."""
        return invalid_pixels(self.values, self.invalid)


def invalid_pixels(pixels: np.ndarray, invalid: np.ndarray | None) -> np.ndarray:
    """What is declared `invalid`, and every value that is not finite, in the shape of `pixels`."""
    unknown = ~np.isfinite(pixels)
    return unknown if invalid is None else unknown | invalid


class Image(Protocol):
    """Planes are numbered as they lie in the file or array: by the axes of `sizes`, in order."""

    @property
    def name(self) -> str:
        """Relative to the folder that was searched, so it is the same wherever that lies."""

    @property
    def sizes(self) -> dict[str, int]:
        """The lengths of the axes that count planes, such as {"T": 100, "Z": 5}."""

    @property
    def shape(self) -> tuple[int, ...]:
        """That of a plane: (H, W, C)."""

    @property
    def colour(self) -> bool:
        """Whether three channels are R, G and B."""

    @property
    def spacing(self) -> dict[str, float]:
        """The steps along Z, Y and X in micrometres, where they are known."""

    @property
    def white(self) -> float:
        """The highest value that it can store."""

    def read(self, chunk: Chunk) -> Pixels: ...


@dataclass(frozen=True)
class ArrayImage:
    """An `Image` in memory."""

    pixels: Pixels  # all the planes
    sizes: dict[str, int]
    colour: bool
    name: str = "image"
    spacing: dict[str, float] = field(default_factory=dict)
    white: float = np.inf

    @property
    def shape(self) -> tuple[int, ...]:
        return self.pixels.values.shape[1:]

    def read(self, chunk: Chunk) -> Pixels:
        # A slice copies nothing, which matters for a single large plane.
        first = chunk.planes[0]
        at = slice(first, first + 1) if len(chunk.planes) == 1 else list(chunk.planes)
        arrays = (None if array is None else array[at, *chunk.region] for array in self.pixels)
        return Pixels(*arrays)  # type: ignore[arg-type]


def declared_invalid(
    values: np.ndarray,
    nodata: Sequence[float] = (),
    alpha: np.ndarray | None = None,
    masks: Sequence[np.ndarray] = (),
) -> np.ndarray | None:
    """Which values hold no data; None if all do. Every command takes this as its rule.

    They are those that equal a `nodata` value, are fully transparent, or are marked in a mask.
    So are the extremes of float32 and float64: no measurement is so large, and many files use them
    for nodata without saying so.
    """
    marks = [*masks, *(_equal_to(values, value) for value in nodata)]
    if alpha is not None:
        marks.append(alpha == 0)
    if values.dtype.kind == "f" and values.dtype.itemsize >= 4:
        threshold = (1 - _EXTREME_TOLERANCE) * np.finfo(values.dtype).max
        # fmin and fmax pass over NaN, and need no copy of a large plane.
        if np.fmin.reduce(values, None) < -threshold or np.fmax.reduce(values, None) > threshold:
            marks.append(np.isfinite(values) & (np.abs(values) > threshold))
    if not any(marked.any() for marked in marks):
        return None
    return reduce(np.logical_or, marks, np.zeros(values.shape, bool))


def _equal_to(values: np.ndarray, nodata: float) -> np.ndarray:
    """Floats are compared in their own precision, so that 0.1 as typed matches float32's 0.1."""
    fits = values.dtype.kind == "f" and abs(nodata) <= float(np.finfo(values.dtype).max)
    return values == (float(nodata) if fits else np.float64(nodata))
