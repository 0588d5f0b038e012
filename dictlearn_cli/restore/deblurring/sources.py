"""Bright sources on a ground: stars, beads, filaments and glints.

A denoiser for photographs expects one contrast everywhere. Around a source that far exceeds it, the
data step rings, and the denoiser keeps the rings as detail. Two things prevent that:

- `compress`: the excess of a source over its ground is compressed, as by a square root. The source
  then moves freely in the data step, while its ground does not.
- `floor_near_sources`: the scene may not sink below its ground near a source. This bound does for a
  star on a bright sky what positivity does for one on black.

The ground is the morphological opening: what is left when every peak narrower than a window is cut
off. All arrays are ([D,] H, W, C).
"""

from functools import partial

import numpy as np
from scipy.ndimage import (
    gaussian_filter,
    grey_opening,
    maximum_filter,
    minimum_filter,
    uniform_filter,
)

# All these were chosen by trial, on simulated photographs, beads, stars and filaments.
# The window is the PSF and so many pixels more. That is the size of the largest source.
_SOURCE_SIZE = 8
# The σ of the Gaussian that lowers the noise, so that the minimum in a window is near the ground.
_SMOOTHING = 1.5
# The side of the mean that takes the steps out of a ground or a floor.
_BLEND = 5
# A source rises above its ground by this many times the ground's own range in the window, and by
# this many times the geometric mean of all that rises there. Grass and print on paper do not.
_OVER_RANGE, _OVER_TYPICAL = 2.0, 9.0
# Everything counts as rising by at least this many σ, about the noise that smoothing leaves.
_NOISE_LEFT = 0.3
# A pixel is low if it is within the noise, and this share of the sources around, of the window's
# minimum. There is a floor only where so much of the surroundings is low.
_LOW, _MIN_LOW_SHARE = 0.06, 0.55


def window_for(psf: np.ndarray) -> tuple[int, ...]:
    return (*(side + _SOURCE_SIZE for side in psf.shape[:-1]), 1)


def smoothed(picture: np.ndarray) -> np.ndarray:
    return gaussian_filter(picture, _SMOOTHING, axes=range(picture.ndim - 1))


def compress(
    scene: np.ndarray, window: tuple[int, ...], knee: float
) -> tuple[np.ndarray, np.ndarray]:
    """The compressed scene, and the factor by which a small change in it is expanded again.

    An excess u, in units of the `knee`, is kept up to one, and becomes 2√u − 1 above.
    """
    ground = _blended(grey_opening(scene, window))
    excess = np.maximum((scene - ground) / np.float32(knee), 1)
    factor = np.sqrt(excess)
    return scene - knee * (factor - 1) ** 2, factor


def floor_near_sources(
    smooth: np.ndarray, deviation: np.ndarray, window: tuple[int, ...]
) -> np.ndarray:
    """A lower bound on the scene: near a source the minimum in the window, and elsewhere −∞.

    `smooth` is the picture, `smoothed`, and `deviation` the σ of its noise before that.
    """
    highest, mean = (partial(one, size=window) for one in (maximum_filter, uniform_filter))
    lowest = minimum_filter(smooth, window)
    ground = highest(lowest)
    excess, ground_range = smooth - ground, highest(ground) - lowest
    typical = np.exp(mean(np.log(np.maximum(excess, _NOISE_LEFT * deviation))))
    is_source = excess > np.maximum(_OVER_RANGE * ground_range, _OVER_TYPICAL * typical)
    # The blur fills thin dark detail, and the valleys between crowded sources. A floor there
    # would squeeze the sources into beads, so the minimum must be that of a wide area.
    is_low = smooth - lowest < _LOW * highest(highest(excess)) + deviation
    is_wide = mean(mean(is_low.astype(np.float32))) > _MIN_LOW_SHARE
    return np.where(highest(is_source) & is_wide, _blended(lowest), -np.inf)


def _blended(values: np.ndarray) -> np.ndarray:
    return uniform_filter(values, _BLEND, axes=range(values.ndim - 1))
