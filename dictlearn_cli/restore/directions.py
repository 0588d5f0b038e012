"""Making noise alike in every direction, for a denoiser that is told only of its three bands.

Stretched or smeared noise crowds into a few directions, where such a denoiser takes it for
streaks in the picture. A filter spreads it over each ring of frequencies, and is undone afterwards.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dictlearn_cli.noise.model import Noise
from dictlearn_cli.noise.spectrum import BLOCK, RADIUS

# Its columns average a spectrum over the ring, about one coefficient wide, that each lies on.
_RINGS = np.exp(-2 * np.subtract.outer(RADIUS, RADIUS) ** 2)
_RINGS /= _RINGS.sum(axis=0)
# The most that a power is raised or lowered, since the picture is filtered along with its noise.
_MOST_CHANGE = 9
# The share of the noise that must be out of place. With less, the filter gains nothing.
_LEAST_MOVED = 0.1
_AXES = -3, -2


def without_direction(
    denoise: Callable[[np.ndarray, Noise], np.ndarray], noisy: np.ndarray, noise: Noise
) -> np.ndarray:
    """`denoise(noisy, noise)`, for `noise.normalise` of an image (..., H, W, C)."""
    powers = noise.relative_powers.mean(axis=0)
    wanted = np.r_[powers[0], powers @ _RINGS[:, 1:]]
    if np.abs(wanted - powers).sum() / 2 < _LEAST_MOVED * powers.sum():
        return denoise(noisy, noise)
    factors = (wanted / powers).clip(1 / _MOST_CHANGE, _MOST_CHANGE)
    down, across = (_between(noisy.shape[axis]) for axis in _AXES)
    response = (down.T @ np.sqrt(factors).reshape(BLOCK, BLOCK) @ across)[..., None]
    spread = replace(noise, powers=noise.powers * factors)
    response = (response * noise.levels[:, 0] / spread.levels[:, 0]).astype(np.float32)
    return _filtered(denoise(_filtered(noisy, response), spread), 1 / response)


def _between(length: int) -> np.ndarray:
    """Weights (8, length) that interpolate a block's frequencies at those of a whole line."""
    places = np.arange(length) * BLOCK / length
    return np.array([np.interp(places, np.arange(BLOCK), one) for one in np.eye(BLOCK)])


def _filtered(image: np.ndarray, response: np.ndarray) -> np.ndarray:
    from scipy.fft import dctn, idctn

    return idctn(dctn(image, axes=_AXES) * response, axes=_AXES)
