"""Anisotropic whitening: making noise equally strong in every direction.

A tuned denoiser is told the noise's level in three bands of frequency only. Noise that was
stretched or smeared has a direction too, so the denoiser takes it for streaks in the picture. With
P the noise's power spectrum and P̄ its mean over each ring of frequencies:

    x̂ = W⁻¹ D(W y),    W = √(P̄ / P)

This is classical prewhitening, but to an isotropic spectrum and not to a flat one.
"""

from dataclasses import dataclass, replace

import numpy as np

from dictlearn_cli.noise.model import Noise
from dictlearn_cli.noise.spectrum import BLOCK, RADIUS, interpolation
from dictlearn_cli.restore.denoisers.base import Denoiser

# P @ _RINGS is P̄. Each ring is about one coefficient wide.
_RINGS = np.exp(-2 * np.subtract.outer(RADIUS, RADIUS) ** 2)
_RINGS /= _RINGS.sum(axis=0)
# The limit of W², up or down. Empirical: W distorts the picture along with its noise.
_MAX_FACTOR = 9
# The share of the noise's power that W must move. Empirical: with less it gains nothing.
_MIN_ANISOTROPY = 0.1


@dataclass(frozen=True)
class Whitening(Denoiser[Noise]):
    inner: Denoiser[Noise]

    def __call__(self, noisy: np.ndarray, noise: Noise) -> np.ndarray:
        powers, isotropic = _spectra(noise)
        factors = (isotropic / powers).clip(1 / _MAX_FACTOR, _MAX_FACTOR)
        whitened = replace(noise, powers=noise.powers * factors)
        down, across = map(interpolation, noisy.shape[1:3])
        response = (down.T @ np.sqrt(factors).reshape(BLOCK, BLOCK) @ across)[..., None]
        response = (response * noise.levels[:, 0] / whitened.levels[:, 0]).astype(np.float32)
        return _filtered(self.inner(_filtered(noisy, response), whitened), 1 / response)

    def fitted(self, example: np.ndarray, noise: Noise) -> Denoiser[Noise]:
        """For noise that is isotropic already, it is the inner denoiser alone."""
        inner, (powers, isotropic) = self.inner.fitted(example, noise), _spectra(noise)
        moved = np.abs(isotropic - powers).sum() / 2
        return inner if moved < _MIN_ANISOTROPY * powers.sum() else Whitening(inner)


def _spectra(noise: Noise) -> tuple[np.ndarray, np.ndarray]:
    """P and P̄, for the 64 cosines of a block."""
    powers = noise.relative_powers.mean(axis=0)
    return powers, np.r_[powers[0], powers @ _RINGS[:, 1:]]


def _filtered(image: np.ndarray, response: np.ndarray) -> np.ndarray:
    from scipy.fft import dctn, idctn

    return idctn(dctn(image, axes=(1, 2)) * response, axes=(1, 2))
