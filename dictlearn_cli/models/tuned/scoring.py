"""How much better one denoiser is than another, judged on noisy pictures alone.

For a denoiser f, noise z like that of the picture y, and a small ε, the divergence is
d = mean of z · (f(y + εz) − f(y)) / ε. By Stein (1981) the mean squared error is

    mean of (f(y) − y)² + 2d − the variance of the noise

The variance is known only roughly, but it cancels in the difference of two denoisers. To make
decibels of that, the error of the tuned one is needed too. For an optimal denoiser it would be d.
So there are two estimates of it, of which each counts by how precise it is.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from dictlearn_cli.models.tuned.crops import CROP
from dictlearn_cli.models.tuned.recorrupted import NoisyPicture
from dictlearn_cli.noise.model import Noise

Denoise = Callable[[np.ndarray, Noise], np.ndarray]

_EPSILON = 0.1
# A gain counts once it is this many standard errors above nothing.
_SURE = 2
# The share by which d typically misses the error, over photographs, text and textures.
_DIVERGENCE_OFF = 0.4
# The share by which an estimated variance is typically off, for white and for correlated noise.
_VARIANCE_OFF = {False: 0.03, True: 0.3}


class Gain(NamedTuple):
    decibels: float
    error: float  # its standard error

    @property
    def is_real(self) -> bool:
        return self.decibels > _SURE * self.error


def expected_gain(before: Denoise, after: Denoise, pictures: Sequence[NoisyPicture]) -> Gain:
    """The gain of `after` in PSNR, on pictures that it has not learned from."""
    rng, savings, sums = np.random.default_rng(0), list[float](), np.zeros(3)
    for picture in pictures:
        z = picture.fresh_noise(rng) * picture.trusted
        (old, _), (new, divergence) = (_risk(one, picture, z) for one in (before, after))
        # Bands of rows are far enough apart to err independently.
        bands = np.array_split((old - new) * picture.trusted, 4 * len(z) // CROP)
        savings += [band.sum(dtype=float) for band in bands]
        parts = new * picture.trusted, divergence, z**2
        risk, moved, variance = (part.sum(dtype=float) for part in parts)
        sums += risk - variance, moved, variance * _VARIANCE_OFF[picture.noise.is_correlated]
    remaining = _weighed(*sums)
    error = np.std(savings) * len(savings) ** 0.5
    previous = max(remaining + sum(savings), remaining / 100)
    return Gain(
        float(10 * np.log10(previous / remaining)), float(10 / np.log(10) * error / previous)
    )


def _weighed(stein: float, divergence: float, stein_error: float) -> float:
    """One error from the two estimates. No wrong variance takes it beyond twice or half of d."""
    divergence = max(divergence, np.finfo(float).eps)
    trust = 1 / (1 + (stein_error / (_DIVERGENCE_OFF * divergence)) ** 2)
    return divergence + trust * (np.clip(stein, divergence / 2, 2 * divergence) - divergence)


def _risk(denoise: Denoise, picture: NoisyPicture, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At each sample: the squared error plus the noise's variance, and the divergence."""
    estimate = denoise(picture.noisy, picture.noise)
    divergence = z * (denoise(picture.noisy + _EPSILON * z, picture.noise) - estimate) / _EPSILON
    if picture.twin is not None:
        return (estimate - picture.twin) ** 2, divergence
    return (estimate - picture.noisy) ** 2 + 2 * divergence, divergence
