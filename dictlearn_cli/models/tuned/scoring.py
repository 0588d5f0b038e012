"""How much better one denoiser is than another, by Stein's unbiased risk estimate (SURE).

For a denoiser f, fresh noise z like that of the picture y, and a small ε,

    d   = mean of z · (f(y + εz) − f(y)) / ε                  the divergence of f
    MSE = mean of (f(y) − y)² + 2d − the variance of the noise

This needs no clean picture (Stein, 1981; Ramani, Blu and Unser, "Monte-Carlo SURE", 2008).

The variance is known only roughly, but it cancels in the difference between two denoisers. To give
that difference in decibels, the MSE of the new denoiser is needed too. SURE is one estimate of it,
and d is another, since an optimal denoiser has MSE = d. They are weighted by inverse variance.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from dictlearn_cli.models.tuned.crops import CROP
from dictlearn_cli.models.tuned.recorrupted import NoisyPicture
from dictlearn_cli.noise.model import Noise

Denoise = Callable[[np.ndarray, Noise], np.ndarray]

# In units of the noise. A round guess: small enough for f to be linear, large beside rounding.
_EPSILON = 0.1
# A gain counts once it is this many standard errors above zero: a one-sided test at about 2%.
_SIGNIFICANCE = 2
# The relative error of d as an estimate of the MSE. A rough figure, from photographs, text and
# textures.
_DIVERGENCE_ERROR = 0.4
# The relative error of the estimated variance, for white and for correlated noise. Rough figures.
_VARIANCE_ERROR = {False: 0.03, True: 0.3}
# z must be independent of y's noise, which in a simulation may well be drawn with a seed such as 0.
_SEED = list(b"the gain by SURE")


class Gain(NamedTuple):
    decibels: float
    error: float  # its standard error

    @property
    def is_real(self) -> bool:
        return self.decibels > _SIGNIFICANCE * self.error


def expected_gain(before: Denoise, after: Denoise, pictures: Sequence[NoisyPicture]) -> Gain:
    """The gain of `after` in PSNR, on pictures that it has not learned from."""
    rng, savings, sums = np.random.default_rng(_SEED), list[float](), np.zeros(3)
    for picture in pictures:
        z = picture.fresh_noise(rng) * picture.trusted
        (old, _), (new, divergence) = (_risk(one, picture, z) for one in (before, after))
        # The standard error comes from the scatter of bands of rows, taken to be independent.
        bands = np.array_split((old - new) * picture.trusted, 4 * len(z) // CROP)
        savings += [band.sum(dtype=float) for band in bands]
        terms = new * picture.trusted, divergence, z**2
        risk, total_divergence, variance = (term.sum(dtype=float) for term in terms)
        sums += (
            risk - variance,
            total_divergence,
            variance * _VARIANCE_ERROR[picture.noise.is_correlated],
        )
    remaining = _combined_mse(*sums)
    error = np.std(savings) * len(savings) ** 0.5
    previous = max(remaining + sum(savings), remaining / 100)
    return Gain(
        float(10 * np.log10(previous / remaining)), float(10 / np.log(10) * error / previous)
    )


def _combined_mse(stein: float, divergence: float, stein_error: float) -> float:
    """The weighted mean of both estimates. SURE is kept within a factor of two of d."""
    divergence = max(divergence, np.finfo(float).eps)
    weight = 1 / (1 + (stein_error / (_DIVERGENCE_ERROR * divergence)) ** 2)
    return divergence + weight * (np.clip(stein, divergence / 2, 2 * divergence) - divergence)


def _risk(denoise: Denoise, picture: NoisyPicture, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At each sample: the squared error plus the noise's variance, and the divergence."""
    estimate = denoise(picture.noisy, picture.noise)
    divergence = z * (denoise(picture.noisy + _EPSILON * z, picture.noise) - estimate) / _EPSILON
    if picture.pair is not None:
        return (estimate - picture.pair) ** 2, divergence
    return (estimate - picture.noisy) ** 2 + 2 * divergence, divergence
