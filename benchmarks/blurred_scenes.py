"""Seeded scenes for `benchmarks.deblurring`, and what a camera makes of them.

A scene's ground is about 1, and its brightest part is `span` times that.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, signal

from dictlearn_cli.io.psf_file import load_psf

# Scenes are drawn this many times finer than the pixels, so that nothing is aligned with them.
FINE = 4


class Shot(NamedTuple):
    picture: np.ndarray
    truth: np.ndarray  # the part of the scene that the picture shows
    psf: np.ndarray


def photograph(photo: np.ndarray, span: float, random: np.random.Generator) -> np.ndarray:
    """Its grey levels are taken as logarithms, as a tone curve makes them."""
    return span ** ((photo - photo.min()) / np.ptp(photo))


def beads(photo: np.ndarray, span: float, random: np.random.Generator) -> np.ndarray:
    """Disks of 2 to 5 pixels across, on the photograph as tissue."""
    rows, columns = np.indices(np.multiply(photo.shape, FINE)) / FINE
    layer = np.zeros(rows.shape)
    for row, column in random.uniform(0, photo.shape, (photo.size // 1000, 2)):
        inside = np.hypot(rows - row, columns - column) < random.uniform(1, 2.5)
        layer[inside] = random.uniform(0.1, 1)
    return photograph(photo, 4, random) / 2 + span * _binned(layer)


def stars(photo: np.ndarray, span: float, random: np.random.Generator) -> np.ndarray:
    """Points of one pixel's size, most of them faint, on a sky with a faint nebula."""
    layer, count = np.zeros(np.multiply(photo.shape, FINE)), photo.size // 300
    layer[*random.integers(0, layer.shape, (count, 2)).T] = 100 ** -(random.random(count) ** 0.5)
    layer = _binned(ndimage.uniform_filter(layer, FINE))
    return 1 + ndimage.gaussian_filter(photo, 8) / 1000 + span * layer / layer.max()


def filaments(photo: np.ndarray, span: float, random: np.random.Generator) -> np.ndarray:
    """Thin curves that cross, like microtubules."""
    layer = np.zeros(np.multiply(photo.shape, FINE))
    for start in random.uniform(0, layer.shape, (len(photo) // 8, 2)):
        angles = random.uniform(0, 2 * np.pi) + np.cumsum(random.normal(0, 0.03, len(layer)))
        path = (start + np.cumsum([np.sin(angles), np.cos(angles)], axis=1).T).astype(int)
        inside = ((path >= 0) & (path < layer.shape)).all(axis=1)
        np.add.at(layer, tuple(path[inside].T), 10 ** -random.random())
    layer = _binned(ndimage.gaussian_filter(layer, 0.6 * FINE))
    return 1 + span * layer / layer.max()


def shoot(scene: np.ndarray, psf: str, sigma: float | None, random: np.random.Generator) -> Shot:
    """Blur and crop, so that light enters from outside the frame. No `sigma` means photons."""
    kernel = load_psf(psf).values[..., 0]
    kernel = kernel / kernel.sum()
    blurred = signal.convolve(scene, kernel, "valid").clip(0)
    truth = scene[
        tuple(slice(n // 2, n // 2 + m) for n, m in zip(kernel.shape, blurred.shape, strict=True))
    ]
    picture = random.poisson(blurred) if sigma is None else random.normal(blurred, sigma)
    return Shot(picture.astype(float), truth, kernel)


def _binned(fine: np.ndarray) -> np.ndarray:
    return fine.reshape(len(fine) // FINE, FINE, -1, FINE).mean(axis=(1, 3))
