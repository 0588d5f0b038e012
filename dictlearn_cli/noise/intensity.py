"""How the variance of one channel's noise depends on intensity, read from the high band."""

from typing import NamedTuple

import numpy as np

from dictlearn_cli.noise.blocks import around, lowest
from dictlearn_cli.noise.spectrum import BAND

_HIGH = (BAND == 2).astype(np.float32)
_REST = np.isin(BAND, (0, 1)).astype(np.float32)
_BINS = 12
_FLAT_SHARE = 0.25
# The power of float32's rounding, in an image of unit contrast.
_NOTHING = 1e-12


class Curve(NamedTuple):
    """The variance `gain · x + floor`, and the factor by which it grows over the image."""

    gain: float
    floor: float
    growth: float
    misfit: float  # RMS of the logarithm of measured over fitted

    @property
    def is_convincing(self) -> bool:
        return self.growth > 1.5 and self.misfit < min(0.15 * np.log(self.growth), 0.7)


class Channel:
    """The usable blocks of one channel: their means, their high-band power and their activity."""

    def __init__(self, means: np.ndarray, squares: np.ndarray, usable: np.ndarray) -> None:
        rest = squares @ _REST
        self.activity = (rest + 0.5 * around(rest))[usable]
        self.power = (squares @ _HIGH)[usable] / _HIGH.sum()
        self.means, self.darkest = means[usable], float(means.min())

    def variance(self) -> float:
        """Of noise that is the same everywhere."""
        return _typical(self.power[lowest(self.activity, _FLAT_SHARE, 64)])

    def curve(self) -> Curve | None:
        """The line through the flat blocks of each intensity, if it rises."""
        # A block that caught no photon at all says nothing about the line.
        lit = np.flatnonzero(self.power > _NOTHING)
        if len(lit) < 16 * _BINS:
            return None
        # Bins of equal count, with the brightest split further, since that is where they are wide.
        edges = np.r_[np.arange(1, _BINS), _BINS - 0.5, _BINS - 0.25] / _BINS * len(lit)
        bins = np.split(lit[np.argsort(self.means[lit], kind="stable")], edges.astype(int))
        flat = [some[lowest(self.activity[some], _FLAT_SHARE, 16)] for some in bins]
        x = np.array([self.means[some].mean(dtype=float) for some in flat])
        variance = np.array([_typical(self.power[some]) for some in flat])
        if np.ptp(x) < _NOTHING**0.5:
            return None
        fitted, trust = variance, np.ones(len(x))
        for _ in range(5):
            gain, floor = np.polyfit(x, variance, 1, w=trust / fitted)
            fitted = np.maximum(gain * x + floor, variance.min() / 2)
            # Texture only ever adds, so points far above the line count for little.
            trust = 1 / np.maximum((variance / fitted - 1) / 0.1, 1)
        if gain <= 0:
            return None
        misfit = np.sqrt(np.mean(np.log(variance / fitted) ** 2))
        floor = max(floor, -gain * self.darkest)
        return Curve(gain, floor, fitted[-1] / fitted[0], misfit)


def _typical(powers: np.ndarray) -> float:
    """The mean, without the few blocks that hold a dot or a hot pixel."""
    return float(powers[powers <= 4 * np.quantile(powers, 0.75)].mean(dtype=float))
