"""The power spectrum of noise, as the variances of the 64 DCT coefficients of an 8×8 block.

    level of a band = √(mean variance of its coefficients)

Denoisers are told the levels of three bands. The DCT is orthonormal, so white noise has the level σ
in each. Camera noise, which demosaicing and JPEG have blurred, is strongest in the low band.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

BLOCK = 8  # as in JPEG
# The radial frequency of each coefficient, in DCT indices.
RADIUS = np.hypot(*np.mgrid[:BLOCK, :BLOCK]).ravel()
# The band of each coefficient: -1 for the block's mean, then low, middle and high. The edges are
# round guesses. Stored denoisers were trained with them, so they are fixed.
BAND_EDGES = 0.5, 2.5, 5.1
BAND = np.digitize(RADIUS, BAND_EDGES) - 1
BANDS = 3
# Its columns average coefficients over the block's mean and over each of the bands.
AVERAGES = np.eye(BANDS + 1)[BAND + 1] / np.bincount(BAND + 1)


def cosine_basis(size: int) -> np.ndarray:
    """The orthonormal DCT atoms of `size` × `size` patches, as rows."""
    waves = np.cos(np.pi * np.outer(np.arange(size), np.arange(size) + 0.5) / size)
    waves /= np.linalg.norm(waves, axis=1, keepdims=True)
    return np.kron(waves, waves).astype(np.float32)


_BASIS = cosine_basis(BLOCK)
_BAND_MEANS = AVERAGES[:, 1:].copy()


def band_levels(noise: np.ndarray) -> np.ndarray:
    """The levels (C, 3) of an (H, W, C) image of pure noise."""
    blocks = sliding_window_view(noise, (BLOCK, BLOCK), axis=(0, 1))[::BLOCK, ::BLOCK]
    coefficients = (blocks.reshape(-1, BLOCK**2) @ _BASIS.T).reshape(*blocks.shape[:3], -1)
    return np.sqrt((coefficients**2 @ _BAND_MEANS).mean(axis=(0, 1)))


def levels_of(powers: np.ndarray) -> np.ndarray:
    """The band levels (C, 3) of noise with the variances `powers` (C, 64) of its coefficients."""
    return np.sqrt(powers @ _BAND_MEANS)


def roughness(powers: np.ndarray) -> float:
    """How far spectra (C, 64) are from white: the standard deviation of their logarithm.

    A small correlation ρ between neighbours along one axis gives √2 ρ.
    """
    return float(np.log(powers[:, 1:]).std())


def shrunk_to_white(powers: np.ndarray, scatter: float) -> np.ndarray:
    """Spectra with a mean of one, by the positive-part James-Stein rule on their logarithm.

    Those no rougher than the `scatter` of a measurement become white. Rough ones hardly change.
    """
    measured = roughness(powers)
    shrunk = powers ** (1 - (scatter / measured) ** 2 if measured > scatter else 0)
    return shrunk / shrunk[:, 1:].mean()


def interpolation(length: int) -> np.ndarray:
    """Weights (8, length) that interpolate a block's frequencies at those of a whole line."""
    positions = np.arange(length) * BLOCK / length
    return np.array([np.interp(positions, np.arange(BLOCK), one) for one in np.eye(BLOCK)])


def patch_covariance(powers: np.ndarray, size: int) -> np.ndarray:
    """The covariance (C, size², size²) of such noise in a patch no larger than a block."""
    atoms = _BASIS.reshape(-1, BLOCK, BLOCK)[:, :size, :size].reshape(BLOCK**2, -1)
    return atoms.T @ (powers[:, :, None] * atoms)


def coloured(white: np.ndarray, powers: np.ndarray) -> np.ndarray:
    """White noise (H, W, C) filtered to about the spectrum `powers` (C, 64)."""

    def at_fourier(frequencies: np.ndarray) -> np.ndarray:
        """Weights (8, n) that interpolate the DCT's frequencies at those of the FFT."""
        positions = 2 * BLOCK * np.abs(frequencies)
        return np.array([np.interp(positions, np.arange(BLOCK), one) for one in np.eye(BLOCK)])

    height, width, _ = white.shape
    down, across = at_fourier(np.fft.fftfreq(height)), at_fourier(np.fft.rfftfreq(width))
    grid, every = powers.reshape(-1, BLOCK, BLOCK), at_fourier(np.fft.fftfreq(width))
    variances = down.mean(axis=1) @ grid @ every.mean(axis=1)
    response = np.sqrt(down.T @ grid @ across * (powers.mean(axis=1) / variances)[:, None, None])
    spectrum = np.fft.rfft2(np.moveaxis(white, 2, 0)) * response
    return np.moveaxis(np.fft.irfft2(spectrum, (height, width)), 0, 2)
