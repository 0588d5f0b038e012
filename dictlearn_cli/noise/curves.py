"""How the noise of one channel depends on intensity, and its variance-stabilising transform (VST).

With x the distance from the channel's typical intensity, in units of the noise there,

    vst(x) = ∫ dx / deviation(x)

has noise of about unit variance at every x (Bartlett, "The use of transformations", 1947).
`inverse_vst` takes a denoised value back. A new kind of noise is a `Curve` here, an entry in
`curve_from_values`, and a fitter in `fitting`.
"""

import math
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

# The Anscombe transform of a count of zero: 2 √⅜.
_AT_ZERO = 1.5**0.5
# In counts. It avoids a division by zero; so short a toe has next to no bias.
_SHORTEST_FADE = 1e-6
# In σ: the length of a ramp that stands in for the normal distribution function. With it, the
# inverse is right to 0.04 photons on simulated counts.
_RAMP = 3
# NumPy refuses Poisson means over about 9e18. Noise is below float32's rounding long before this.
_MAX_COUNTS = 1e15
# Of speckle: that of a single look, and a tenth more for the error of its estimate.
MAX_CONTRAST = 1.1
# Float32 holds the square of the exponential of this.
_MAX_LOG = 40


def tents(values: np.ndarray, count: int) -> np.ndarray:
    """Linear interpolation weights (..., count, n) of values in [0, 1] on `count` even knots."""
    knots = np.arange(count, dtype=values.dtype)[:, None]
    return np.maximum(1 - np.abs(values[..., None, :] * (count - 1) - knots), 0)


class Curve:
    kind: ClassVar[str]  # its name in stored denoisers

    def __post_init__(self) -> None:
        # One of NumPy's own floats would turn float32 arrays into float64.
        for name, value in vars(self).items():
            if isinstance(value, np.floating):
                object.__setattr__(self, name, float(value))

    def deviation(self, x: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def vst(self, x: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def inverse_vst(self, stabilised: np.ndarray) -> np.ndarray:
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

    def inverse_vst(self, stabilised: np.ndarray) -> np.ndarray:
        return stabilised


@dataclass(frozen=True)
class PoissonGaussian(Curve):
    """Photon counts plus read noise: the variance is 1 + size · x (Foi et al., 2008).

    The VST is the generalised Anscombe transform. Its inverse is the closed form of Mäkitalo and
    Foi, "Optimal inversion of the generalized Anscombe transformation for Poisson-Gaussian noise",
    2013, which removes the bias that the algebraic inverse has at low counts.

    Below its `toe` the transform goes on as a straight line. The root would stretch the dark tail
    of read noise into specks, and has no value for a detail that is darker than the line's zero.
    """

    kind = "photons"
    size: float  # of one photon
    toe: float = 0  # in counts, which are photons plus the variance of the read noise

    def __post_init__(self) -> None:
        # Smaller photons change nothing, and the transform's terms would leave float32's range.
        object.__setattr__(self, "size", max(float(self.size), 1 / _MAX_COUNTS))
        object.__setattr__(self, "toe", min(float(self.toe), _MAX_COUNTS))

    def deviation(self, x: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(1 + self.size * x, 0))

    def vst(self, x: np.ndarray) -> np.ndarray:
        """2 √(counts + ⅜) − 2 / size, in a form that float32 holds for any number of counts."""
        above = np.maximum(x, self._x_at_toe)
        shifted = above + 3 / 8 * self.size
        return 2 * shifted / (1 + self.deviation(shifted)) + (x - above) / self._deviation_at_toe

    def inverse_vst(self, stabilised: np.ndarray) -> np.ndarray:
        above = np.maximum(stabilised, self._stabilised_toe)
        root = np.maximum(above + 2 / self.size, _AT_ZERO)
        bias = (_AT_ZERO / 4 + (5 / 8 * _AT_ZERO / root - 11 / 8) / root) / root + 1 / 4
        below = (stabilised - above) * self._deviation_at_toe
        # A straight line has no bias. So the bias shrinks by the share of the noise that reaches
        # below the toe, and what is left fades from there to a count of zero.
        bias *= 1 - self._share_below_toe(stabilised)
        bias *= np.maximum(1 + below / self.size / max(self.toe, _SHORTEST_FADE), 0)
        return above + (above**2 / 4 - 3 / 8 + bias) * self.size + below

    def _share_below_toe(self, stabilised: np.ndarray) -> np.ndarray:
        """About the chance that noise takes a pixel with this mean below the toe.

        It is scaled down for a toe near zero, since counts cannot fall below zero.
        """
        sigmas_above = stabilised - self._stabilised_toe
        return self.toe / (self.toe + 3 / 8) * np.clip(0.5 - sigmas_above / _RAMP, 0, 1)

    @property
    def _stabilised_toe(self) -> float:
        return 2 * math.sqrt(self.toe + 3 / 8) - 2 / self.size

    @property
    def _x_at_toe(self) -> float:
        return self.toe * self.size - 1 / self.size

    @property
    def _deviation_at_toe(self) -> float:
        return self.size * math.sqrt(self.toe + 3 / 8)

    def draw(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        counts = ((x.astype(float) + 1 / self.size) / self.size).clip(0, _MAX_COUNTS)
        return (rng.poisson(counts) - counts) * self.size


@dataclass(frozen=True)
class Speckle(Curve):
    """Multiplicative noise over a floor: the variance is u² + floor², u = contrast · (x − zero).

    The VST is asinh(u / floor) / contrast, which is a logarithm well above the floor. The mean of L
    looks has a gamma distribution and a contrast of 1 / √L (Goodman, "Some fundamental properties
    of speckle", 1976). Its logarithm has the bias ψ(L) − log L and the variance ψ′(L), with ψ the
    digamma function. The first terms of their series are used.
    """

    kind = "speckle"
    contrast: float  # σ over the intensity
    floor: float  # σ at the intensity of zero; at most one

    def deviation(self, x: np.ndarray) -> np.ndarray:
        return np.hypot(self._multiplied(x), self.floor)

    def vst(self, x: np.ndarray) -> np.ndarray:
        return (np.arcsinh(self._multiplied(x) / self.floor) - self._origin) / self._log_deviation

    def inverse_vst(self, stabilised: np.ndarray) -> np.ndarray:
        logs = (stabilised * self._log_deviation + self._origin).clip(-_MAX_LOG, _MAX_LOG)
        unbiased = self.floor * math.exp(self.contrast**2 / 2 + self.contrast**4 / 12)
        return (unbiased * np.sinh(logs) - self._multiplied(0.0)) / self.contrast

    def _multiplied(self, x: Any) -> Any:
        """u. The variance at x = 0 is one, which fixes the zero."""
        return self.contrast * x + math.sqrt(1 - self.floor**2)

    @property
    def _origin(self) -> float:
        return math.acosh(1 / self.floor)

    @property
    def _log_deviation(self) -> float:
        return math.sqrt(self.contrast**2 + self.contrast**4 / 2 + self.contrast**6 / 6)


@dataclass(frozen=True)
class Nonparametric(Curve):
    """Any shape, as a camera's tone curve gives: log σ is linear between knots, flat beyond."""

    kind = "tones"
    knots: tuple[float, ...]
    logs: tuple[float, ...]

    def deviation(self, x: np.ndarray) -> np.ndarray:
        return np.exp(np.interp(x, self.knots, self.logs))

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray]:
        """x and vst(x), integrated by the midpoint rule with eight points for each knot."""
        count = len(self.knots)
        x = np.interp(np.linspace(0, count - 1, 8 * count), np.arange(count), self.knots)
        stabilised = np.r_[0, np.cumsum(np.diff(x) / self.deviation((x[1:] + x[:-1]) / 2))]
        return x, stabilised - np.interp(0, x, stabilised)

    def vst(self, x: np.ndarray) -> np.ndarray:
        return _extrapolate(x, *self._table)

    def inverse_vst(self, stabilised: np.ndarray) -> np.ndarray:
        return _extrapolate(stabilised, *self._table[::-1])


def _extrapolate(values: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Linear interpolation, with linear extrapolation past both ends."""
    slopes = np.diff(y) / np.diff(x)
    beyond = slopes[0] * np.minimum(values - x[0], 0) + slopes[-1] * np.maximum(values - x[-1], 0)
    return np.interp(values, x, y) + beyond


def curve_from_values(values: dict[str, Any]) -> Curve:
    match values:
        case {"kind": "level"}:
            return SignalIndependent()
        case {"kind": "photons", "size": size} if 0 < size < np.inf:
            if 0 <= (toe := values.get("toe", 0)) < np.inf:
                return PoissonGaussian(size, toe)
        case {"kind": "speckle", "contrast": contrast, "floor": floor}:
            if 0 < contrast <= MAX_CONTRAST and 0 < floor <= 1:
                return Speckle(contrast, floor)
        case {"kind": "tones", "knots": knots, "logs": logs}:
            table = np.asarray_chkfinite([knots, logs], float)
            if np.diff(table[0]).min() > 0:
                return Nonparametric(*map(tuple, table.tolist()))
    raise ValueError("no such curve")
