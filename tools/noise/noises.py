"""Kinds of noise that real files have, beyond those of `benchmarks.blind.noises`.

Each takes a picture from 0 to 255, and gives it clean and noisy. All ranges are round guesses.
"""

import numpy as np
from scipy import ndimage, special

from benchmarks.blind import noises
from benchmarks.blind.cameras import Rng, between, blurred, sensed
from benchmarks.blind.noises import Pair


def radar(clean: np.ndarray, rng: Rng) -> Pair:
    """Speckle on rough ground with bright scatterers, shown as an amplitude that saturates."""
    shape = (*clean.shape[:2], 1)
    rough = blurred(rng.standard_normal(shape, np.float32), between(0.8, 3, rng))
    power = (clean / 255 + between(0.05, 0.6, rng)) ** rng.uniform(1, 3)
    power *= np.exp(between(0.05, 0.7, rng) * rough / rough.std())
    towns = blurred(clean, 3).mean(axis=2, keepdims=True) > np.quantile(clean, rng.uniform(0.5, 1))
    scatterers = (rng.random(shape) < between(0.002, 0.1, rng)) * towns * rng.lognormal(2, 1, shape)
    power *= 1 + blurred(scatterers, rng.uniform(0.3, 0.8))
    waves = rng.standard_normal((2 * round(between(1, 6, rng)), *clean.shape), np.float32)
    factors = np.sqrt(np.mean(blurred(waves, between(0.25, 0.7, rng)) ** 2, axis=0))
    clean = np.sqrt(power)
    clean = clean * 255 / (clean.mean() + rng.uniform(2, 6) * max(clean.std(), clean.mean() / 2))
    return clean.clip(0, 255), (clean * factors / factors.mean()).clip(0, 255)


def echoes(clean: np.ndarray, rng: Rng) -> Pair:
    """Speckle on a logarithmic scale, as in ultrasound and OCT, in grains wider than deep."""
    depth = between(0.4, 1.1, rng)
    widths = rng.permutation([depth, depth * between(1, 3, rng)])
    looks = rng.choice([1, 1, 2, 4])
    waves = rng.standard_normal((2 * looks, *clean.shape[:2], 1), np.float32)
    logs = np.log(np.mean(ndimage.gaussian_filter(waves, widths, axes=(1, 2)) ** 2, axis=0))
    logs = blurred(logs, rng.uniform(0.2, 0.7))
    clean = (
        ndimage.gaussian_filter(clean.mean(axis=2, keepdims=True), widths, axes=(0, 1)) + 0 * clean
    )
    # A display's grey map is flatter in the dark.
    contrast = between(6, 30, rng) * (clean / 255 + 0.05) ** rng.choice([0, rng.uniform(0, 0.8)])
    return clean, clean + contrast * (logs - logs.mean())


def halftone(clean: np.ndarray, rng: Rng) -> Pair:
    """A scanned print: what is left of its screen of dots, and the grain of the paper."""
    clean = blurred(clean, rng.uniform(0.3, 1))
    down, across = np.indices((*clean.shape[:2], 1))[:2]
    turns = rng.choice([np.pi / 4, rng.uniform(0, np.pi)]) + np.arange(clean.shape[2]) * np.pi / 6
    place = (down + 1j * across) * np.exp(1j * turns) * 2 * np.pi / between(2.2, 5, rng)
    screen = np.cos(place.real) + np.cos(place.imag)
    screen *= (0.1 + clean / 255 * (1 - clean / 255)) * between(8, 50, rng)
    grain = blurred(rng.standard_normal(clean.shape, np.float32), rng.uniform(0.2, 0.7))
    return clean, clean + screen + grain / grain.std() * screen.std() * between(0.3, 1.5, rng)


def filtered(clean: np.ndarray, rng: Rng) -> Pair:
    """With a smooth, isotropic spectrum: falling in an electron microscope, or peaked as in CT."""
    radius = np.hypot(*np.ix_(np.fft.fftfreq(len(clean)), np.fft.rfftfreq(clean.shape[1])))
    response = (radius + 0.05) ** rng.uniform(-0.5, 0.6) * np.exp(
        -between(0.3, 12, rng) * radius**2
    )
    white = np.fft.rfft2(rng.standard_normal(clean.shape, np.float32), axes=(0, 1))
    noise = np.fft.irfft2(white * response[..., None], clean.shape[:2], axes=(0, 1))
    return clean, clean + noise * between(3, 150, rng) / noise.std()


def heavy_tailed(clean: np.ndarray, rng: Rng) -> Pair:
    """Of a sensor whose pixels differ in dark current, with a dark frame taken off or not."""
    clean, noisy = (noises.white if rng.random() < 0.6 else noises.photons)(clean, rng)
    odd = (rng.random(clean.shape) < between(0.005, 0.1, rng)) * rng.exponential(size=clean.shape)
    odd *= rng.choice([1, -1]) * rng.choice([1, rng.choice([1, -1])], clean.shape)
    return clean, noisy + (odd - odd.mean()) * between(1, 4, rng) * np.std(noisy - clean)


def rician(clean: np.ndarray, rng: Rng) -> Pair:
    """The magnitude of a complex signal, as in MRI. The clean picture is its expected value."""
    sigma, clean = between(2, 30, rng), (clean - np.quantile(clean, rng.uniform(0, 0.5))).clip(0)
    real, imaginary = sigma * rng.standard_normal((2, *clean.shape), np.float32)
    ratio = (clean / (2 * sigma)) ** 2
    mean = (1 + 2 * ratio) * special.i0e(ratio) + 2 * ratio * special.i1e(ratio)
    return sigma * (np.pi / 2) ** 0.5 * mean, np.hypot(clean + real, imaginary)


def dim_camera(clean: np.ndarray, rng: Rng) -> Pair:
    """A camera in the dark, with no noise reduction. The clean picture is near its mean."""
    colour = np.broadcast_to(clean / 255, (*clean.shape[:2], 3))
    light = blurred(colour**2, between(0.4, 1.6, rng))
    pair = sensed(light, rng, (1e-3, 5e-2)).clip(0, 1)
    truth, noisy = 255 * (pair + between(0.002, 0.03, rng)) ** (1 / rng.uniform(1.8, 2.6))
    truth = truth + blurred(noisy - truth, 6)  # Clipping and the tone curve shift the mean.
    if clean.shape[-1] == 1:
        return truth.mean(axis=2, keepdims=True), noisy.mean(axis=2, keepdims=True)
    return truth, np.rint(noisy)


_KINDS = radar, echoes, halftone, filtered, heavy_tailed, rician, dim_camera
NOISES = noises.NOISES | {kind.__name__: kind for kind in _KINDS}
