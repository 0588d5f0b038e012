"""How the noise of one channel changes with brightness.

A curve works on x, the distance from the typical intensity in units of the noise there. `even` is
the integral of 1 / `deviation`, which gives noise of one everywhere, and `back` undoes it for a
denoised value.
"""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

_ROOT = 1.5**0.5
# NumPy draws no larger count, and Gaussian noise is the same long before.
_MOST_COUNTS = 1e15


def tents(values: np.ndarray, count: int) -> np.ndarray:
    """Weights (..., count, n) that share each value from 0 to 1 between two of `count` knots."""
    knots = np.arange(count, dtype=values.dtype)[:, None]
    return np.maximum(1 - np.abs(values[..., None, :] * (count - 1) - knots), 0)


class Curve:
    kind: ClassVar[str]  # its name in stored denoisers

    def deviation(self, x: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def vst(self, x: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def inverse_vst(self, even: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def draw(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.deviation(x) * rng.standard_normal(x.shape)

    def as_values(self: Any) -> dict[str, Any]:
        values = {name: np.asarray(value).tolist() for name, value in asdict(self).items()}
        return {"kind": self.kind, **values}


@dataclass(frozen=True)
class SignalIndependent(Curve):
    """The same at every brightness."""

    kind = "level"

    def deviation(self, x: np.ndarray) -> np.ndarray:
        return np.ones_like(x)

    def vst(self, x: np.ndarray) -> np.ndarray:
        return x

    def inverse_vst(self, even: np.ndarray) -> np.ndarray:
        return even


@dataclass(frozen=True)
class PoissonGaussian(Curve):
    """Counts, in which read noise acts as some more photons. The variance is 1 + size · x."""

    kind = "photons"
    size: float  # of one photon

    def __post_init__(self) -> None:
        # One of NumPy's own floats would turn float32 arrays into float64.
        object.__setattr__(self, "size", float(self.size))

    def deviation(self, x: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(1 + self.size * x, 0))

    def vst(self, x: np.ndarray) -> np.ndarray:
        """2 √(counts + ⅜) − 2 / size, in a form that float32 holds for any number of counts."""
        moved = np.maximum(x + 3 / 8 * self.size, -1 / self.size)
        return 2 * moved / (1 + self.deviation(moved))

    def inverse_vst(self, even: np.ndarray) -> np.ndarray:
        even = np.maximum(even, _ROOT - 2 / self.size)
        root = np.maximum(even + 2 / self.size, _ROOT)
        bias = (_ROOT / 4 + (5 / 8 * _ROOT / root - 11 / 8) / root) / root - 1 / 8
        return even + (even**2 / 4 + bias) * self.size

    def draw(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        counts = ((x.astype(float) + 1 / self.size) / self.size).clip(0, _MOST_COUNTS)
        return (rng.poisson(counts) - counts) * self.size


@dataclass(frozen=True)
class Nonparametric(Curve):
    """Any shape, as a camera's tone curve gives: log deviations at knots, and level beyond."""

    kind = "tones"
    knots: tuple[float, ...]
    logs: tuple[float, ...]

    def deviation(self, x: np.ndarray) -> np.ndarray:
        return np.exp(np.interp(x, self.knots, self.logs))

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray]:
        """Values of x and of `even`, eight to a knot."""
        count = len(self.knots)
        x = np.interp(np.linspace(0, count - 1, 8 * count), np.arange(count), self.knots)
        even = np.r_[0, np.cumsum(np.diff(x) / self.deviation((x[1:] + x[:-1]) / 2))]
        return x, even - np.interp(0, x, even)

    def vst(self, x: np.ndarray) -> np.ndarray:
        return _along(x, *self._table)

    def inverse_vst(self, even: np.ndarray) -> np.ndarray:
        return _along(even, *self._table[::-1])


def _along(values: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Interpolate, and carry on straight past both ends."""
    slopes = np.diff(y) / np.diff(x)
    beyond = slopes[0] * np.minimum(values - x[0], 0) + slopes[-1] * np.maximum(values - x[-1], 0)
    return np.interp(values, x, y) + beyond


def curve_from_values(values: dict[str, Any]) -> Curve:
    match values:
        case {"kind": "level"}:
            return SignalIndependent()
        case {"kind": "photons", "size": size} if 0 < size < np.inf:
            return PoissonGaussian(size)
        case {"kind": "tones", "knots": knots, "logs": logs}:
            table = np.asarray_chkfinite([knots, logs], float)
            if np.diff(table[0]).min() > 0:
                return Nonparametric(*map(tuple, table.tolist()))
    raise ValueError("no such curve")
