"""Supervised examples for tuning: random crops of clean images, with synthetic noise added.

Each crop gets its own σ, log-uniform over a range, and white or spatially correlated noise.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dictlearn_cli.arrays.colour import to_opponent
from dictlearn_cli.models.tuned.model import describe_noise
from dictlearn_cli.noise.spectrum import BANDS, band_levels
from dictlearn_cli.settings.errors import InputError

# A multiple of every `TunedDenoiser.cell`. A round guess: larger crops waste less on their edges,
# and smaller ones give a batch more variety.
CROP = 48
# Validation examples. A round guess that trades the time of an evaluation against its scatter.
HELD_OUT_EXAMPLES = 48
# This share of the examples has up to ten times less noise than the range, which teaches the
# denoiser to leave a clean picture alone. A round guess.
_FAINT_SHARE = 0.06
# This share has its channels permuted, scaled and perhaps negated, if `recolour` is on. A guess.
_RECOLOURED_SHARE = 0.6
# A round figure: with fewer valid positions, finding a crop would cost more than training on it.
_MIN_VALID_SHARE = 0.001
_SQUARED_FREQUENCY = np.add.outer(np.fft.fftfreq(CROP) ** 2, np.fft.rfftfreq(CROP) ** 2)[..., None]


class Example(NamedTuple):
    """Images (CROP, CROP, C) in units of the noise, and the weight of their squared error."""

    clean: np.ndarray
    noisy: np.ndarray
    descriptor: np.ndarray
    weight: float | np.ndarray  # one for all, or (CROP, CROP, 1)


@dataclass(frozen=True)
class Crops:
    """`Examples` from images (H, W, C). No crop holds NaN, so each image `has_valid_crops`."""

    images: Sequence[np.ndarray]
    validation: Sequence[np.ndarray]  # the images of the held-out examples
    sigmas: tuple[float, float]
    correlated_share: float
    recolour: bool
    batch_size: int
    seed: int

    def draw(self, step: int) -> list[Example]:
        rng = np.random.default_rng([self.seed, 0, step])
        return [self._example(self.images, rng) for _ in range(self.batch_size)]

    @cached_property
    def held_out(self) -> list[Example]:
        rng = np.random.default_rng([self.seed, 1])
        return [self._example(self.validation, rng) for _ in range(HELD_OUT_EXAMPLES)]

    def _example(self, images: Sequence[np.ndarray], rng: np.random.Generator) -> Example:
        crop = to_opponent(self._crop(images[int(rng.integers(len(images)))], rng))
        channels = crop.shape[-1]
        if rng.random() < self.correlated_share:
            noise, levels = _camera_noise(channels, rng)
        else:
            noise, levels = rng.standard_normal(crop.shape), np.ones((channels, BANDS))
        sigma = np.exp(rng.uniform(*np.log(self.sigmas)))
        if rng.random() < _FAINT_SHARE:
            sigma = self.sigmas[0] / 10 ** rng.random()
        clean = ((crop - crop.mean(axis=(0, 1))) / (sigma * levels[:, 0])).astype(np.float32)
        noisy = (clean + noise / levels[:, 0]).astype(np.float32)
        # The error in units of the noise falls about as 1 / σ. This weight undoes that, so that a
        # decibel is worth the same at every level.
        weight = sigma / np.sqrt(np.prod(self.sigmas))
        return Example(clean, noisy, describe_noise(levels), float(weight))

    def _crop(self, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        while True:  # Rejection sampling.
            top, left = rng.integers(np.array(image.shape[:2]) - CROP + 1)
            if not np.isnan(crop := image[top : top + CROP, left : left + CROP]).any():
                break
        crop = np.rot90(crop, int(rng.integers(4)))
        crop = crop[:: rng.choice([-1, 1])].astype(np.float32)
        if self.recolour and rng.random() < _RECOLOURED_SHARE:
            gains = np.exp(rng.normal(0, 0.2, crop.shape[-1])) * rng.choice([-1, 1])
            return crop[..., rng.permutation(crop.shape[-1])] * gains
        return crop


def require_crop_size(name: object, shape: tuple[int, ...]) -> None:
    if min(shape[:2]) < CROP:
        raise InputError(f"{name}: tuning needs images of {CROP}x{CROP} pixels or more")


def has_valid_crops(image: np.ndarray) -> bool:
    """Whether enough of the crops of an image (H, W, C) hold no NaN."""
    if not (invalid := np.isnan(image).any(axis=2)).any():
        return True
    for axis in (0, 1):
        invalid = sliding_window_view(invalid, CROP, axis).any(axis=-1)
    return bool(1 - invalid.mean() >= _MIN_VALID_SHARE)


def _camera_noise(channels: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Noise that is blurred, more so in colour than in brightness, and its band levels.

    The levels are those of a second draw, so they are a little wrong, as estimates are.
    The ranges below are guesses at what demosaicing and JPEG make of sensor noise.
    """
    blur = rng.uniform(0.15, 1.15) * np.array([1, *[rng.uniform(1, 2.5)] * 2])[:channels]

    def blurring(width: np.ndarray) -> np.ndarray:
        return np.exp(-2 * np.pi**2 * width**2 * _SQUARED_FREQUENCY)

    white, coarse = rng.uniform(0, 0.6) ** 2, rng.uniform(-0.3, 0.8)
    coarse_by_channel = coarse + np.array([0, *[rng.uniform(0, 1.2) ** 2] * 2])[:channels]
    response = white + blurring(blur) + coarse_by_channel * blurring(2.5 * blur)
    strength = np.exp(rng.uniform(-1.0, 0.3) + rng.normal(0, 0.15, channels))
    strength[0] = 1
    spectra = np.fft.rfft2(rng.standard_normal((2, CROP, CROP, channels)), axes=(1, 2))
    noise, second_draw = np.fft.irfft2(spectra * response * strength, axes=(1, 2))
    levels = band_levels(second_draw)
    return noise / levels[0, 0], levels / levels[0, 0]
