"""Noise levels by frequency band, which is how the denoisers are told of correlated noise.

Blocks of 8×8 pixels go through the orthonormal cosine transform, and a band's level is the RMS of
its coefficients. White noise has the level σ in every band. Camera noise, which demosaicing and
JPEG have smeared, is strong in the low band and weak in the high one.
"""

import numpy as np

BLOCK = 8
RADIUS = np.hypot(*np.mgrid[:BLOCK, :BLOCK]).ravel()
# The band of each coefficient: -1 for the block's mean, then low, middle and high.
BAND_EDGES = 0.5, 2.5, 5.1
BAND = np.digitize(RADIUS, BAND_EDGES) - 1
BANDS = 3
# Its columns average coefficients over the block's mean and over each of the bands.
AVERAGES = np.eye(BANDS + 1)[BAND + 1] / np.bincount(BAND + 1)


def cosine_basis(size: int) -> np.ndarray:
    """The orthonormal cosine atoms of `size` × `size` patches, as rows."""
    waves = np.cos(np.pi * np.outer(np.arange(size), np.arange(size) + 0.5) / size)
    waves /= np.linalg.norm(waves, axis=1, keepdims=True)
    return np.kron(waves, waves).astype(np.float32)


_BASIS = cosine_basis(BLOCK)
_BAND_MEANS = AVERAGES[:, 1:].copy()


def cut_blocks(image: np.ndarray, stride: int = BLOCK) -> np.ndarray:
    """A view of the blocks of an (H, W, C) image, as (rows, columns, C, 8, 8)."""
    windows = np.lib.stride_tricks.sliding_window_view(image, (BLOCK, BLOCK), axis=(0, 1))
    return windows[::stride, ::stride]


def coefficients(blocks: np.ndarray) -> np.ndarray:
    """The cosine transforms (..., 64) of blocks (..., 8, 8)."""
    return (blocks.reshape(-1, BLOCK**2) @ _BASIS.T).reshape(*blocks.shape[:-2], BLOCK**2)


def band_powers(blocks: np.ndarray) -> np.ndarray:
    """The mean squared coefficient (..., 3) in each band of blocks (..., 8, 8)."""
    return coefficients(blocks) ** 2 @ _BAND_MEANS


def band_levels(noise: np.ndarray) -> np.ndarray:
    """The levels (C, 3) of an (H, W, C) image of pure noise."""
    return np.sqrt(band_powers(cut_blocks(noise)).mean(axis=(0, 1)))


def levels_of(powers: np.ndarray) -> np.ndarray:
    """The band levels (C, 3) of noise with the variances `powers` (C, 64) of its coefficients."""
    return np.sqrt(powers @ _BAND_MEANS)


def patch_covariance(powers: np.ndarray, size: int) -> np.ndarray:
    """The covariance (C, size², size²) of such noise in a patch no larger than a block."""
    atoms = _BASIS.reshape(-1, BLOCK, BLOCK)[:, :size, :size].reshape(BLOCK**2, -1)
    return atoms.T @ (powers[:, :, None] * atoms)


def coloured(white: np.ndarray, powers: np.ndarray) -> np.ndarray:
    """White noise (H, W, C) filtered to about the spectrum `powers` (C, 64)."""

    def between(frequencies: np.ndarray) -> np.ndarray:
        places = 2 * BLOCK * np.abs(frequencies)
        return np.array([np.interp(places, np.arange(BLOCK), one) for one in np.eye(BLOCK)])

    height, width, _ = white.shape
    down, across = between(np.fft.fftfreq(height)), between(np.fft.rfftfreq(width))
    grid, every = powers.reshape(-1, BLOCK, BLOCK), between(np.fft.fftfreq(width))
    variances = down.mean(axis=1) @ grid @ every.mean(axis=1)
    response = np.sqrt(down.T @ grid @ across * (powers.mean(axis=1) / variances)[:, None, None])
    spectrum = np.fft.rfft2(np.moveaxis(white, 2, 0)) * response
    return np.moveaxis(np.fft.irfft2(spectrum, (height, width)), 0, 2)
