"""Samples that a file stores as integers, and that stand for `slope * stored + intercept`."""

import math
from typing import NamedTuple

import numpy as np

from dictlearn_cli.io.images.samples import convert_samples


class Scaling(NamedTuple):
    """How the samples of one frame are stored."""

    stored: str  # their type
    slope: float = 1
    intercept: float = 0
    bits: int | None = None  # if not all those of the type are used

    @property
    def limits(self) -> tuple[int, int]:
        """The lowest and the highest integer that can be stored."""
        whole = np.iinfo(self.stored)
        unused = whole.bits - (self.bits or whole.bits)
        return whole.min >> unused, whole.max >> unused

    @property
    def dtype(self) -> str:
        """A type for the values: an integer of the stored size if one holds all, else a float."""
        stored = np.dtype(self.stored)
        if stored.kind == "f" or (self.slope, self.intercept) == (1, 0):
            return stored.name
        if self.slope == 1 and self.intercept % 1 == 0:
            low, high = (limit + int(self.intercept) for limit in self.limits)
            for kind in (np.iinfo(f"{letter}{stored.itemsize}") for letter in "ui"):
                if kind.min <= low and high <= kind.max:
                    return kind.dtype.name
        return np.promote_types(stored, np.float32).name

    def to_values(self, stored: np.ndarray) -> np.ndarray:
        if (self.slope, self.intercept) == (1, 0):
            return stored
        return (stored * np.float64(self.slope) + self.intercept).astype(self.dtype)

    def holding(self, values: np.ndarray) -> "Scaling":
        """With a larger slope, if some values would be clipped, as a sharpened peak would.

        It grows by a power of two and the intercept stays, so a background keeps its exact value.
        """
        if np.dtype(self.stored).kind == "f":
            return self
        extremes = np.array([np.fmin.reduce(values), np.fmax.reduce(values)], float)
        stored = np.sort(np.rint((extremes - self.intercept) / self.slope))
        growth = max(end / limit for end, limit in zip(stored, self.limits, strict=True) if limit)
        if not 1 < growth < math.inf:
            return self
        return self._replace(slope=self.slope * 2 ** math.ceil(math.log2(growth)))

    def to_stored(self, values: np.ndarray) -> np.ndarray:
        """Rounded and clipped, if integers are stored."""
        if (self.slope, self.intercept) != (1, 0):
            values = (values - np.float64(self.intercept)) / self.slope
        stored = convert_samples(values, self.stored)
        return stored.clip(*self.limits) if self.bits else stored
