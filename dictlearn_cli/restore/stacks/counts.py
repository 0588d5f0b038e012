"""Evening out the noise of a stack with about a photon a pixel, or fewer.

There the Anscombe transform f leaves too little variance, and what it leaves depends on the
brightness. But the planes around give a guess μ of the brightness, about which f is made linear:

    z = f(μ) + (y − μ) / σ(μ)

Its noise has unit variance at any count, and a mean of planes is that of their photons.
"""

from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter

from dictlearn_cli.noise.curves import SignalIndependent
from dictlearn_cli.noise.model import Noise

# The blur that gives μ, in planes, rows and columns.
_BLUR = 8, 1.5, 1.5
# μ is a guess, so no variance is taken to be under this share of the plane's mean one.
_FLOOR = 0.1


class Linearised:
    """For planes (N, H, W, C) without gaps. `noise` counts photons in every channel."""

    def __init__(self, planes: np.ndarray, noise: Noise) -> None:
        self._noise = noise
        self._unit = replace(noise, curves=(SignalIndependent(),) * planes.shape[-1], field=None)
        self._guesses = gaussian_filter(planes, _BLUR, axes=(0, 1, 2))

    def even(self, number: int, plane: np.ndarray) -> np.ndarray:
        """In the place of `noise.normalise`."""
        guess, deviation, base = self._line(number)
        return self._unit.normalise(base + (plane - guess) / deviation)

    def back(self, number: int, denoised: np.ndarray) -> np.ndarray:
        """In the place of `noise.restore`."""
        guess, deviation, base = self._line(number)
        return guess + deviation * (self._unit.restore(denoised) - base)

    def _line(self, number: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """μ, σ(μ) relative to the typical one, and f(μ) in the image's units."""
        guess, noise = self._guesses[number], self._noise
        variance = (noise.deviation(guess) / noise.spread) ** 2
        deviation = np.sqrt(variance + _FLOOR * variance.mean(axis=(0, 1)).clip(_FLOOR))
        return (
            guess,
            deviation,
            noise.typical + 2 * deviation * noise.spread * (noise.spread / noise.gain),
        )
