"""Measuring the noise of a stack in the differences between planes, where a still scene cancels.

Three neighbouring planes a, b, c give two differences, each with the noise of one plane:

    slope = (c − a) / √2        bend = (a − 2 b + c) / √6

Their noises are independent. So blocks can be ranked by how much the slope says that they change,
and the noise measured in the bend of the stillest, without bias. A steady drift cancels there too.

Whatever change is left counts as noise, as texture does in an estimate from single pictures. Both
estimates can so only err upward, and where the scene changes everywhere the lower one is taken.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dictlearn_cli.noise.blocks import CELL, Blocks
from dictlearn_cli.noise.estimator import RESOLUTION, fit_model, powers_of
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.noise.sample import Sample
from dictlearn_cli.noise.spectrum import BAND, BLOCK, cosine_basis
from dictlearn_cli.settings.restoration import DenoiseSettings

RUN = 3  # a, b and c
_SLOPE, _BEND = (np.array([[-1, 0, 1], [1, -2, 1]]) / np.sqrt([[2], [6]])).astype(np.float32)
# Blocks are ranked among those of about their own brightness, in so many groups, so that each part
# of the curve keeps some. A round guess.
_BRIGHTNESS_GROUPS = 8
# Blocks are taken or left by quarters. With this many, the low band of a quarter has 224
# coefficients, which give its power to 9%.
_MIN_BLOCKS = 128
# Powers within this factor count as equal. It is 12% in σ, and twice that scatter.
_ALIKE = 1.25
# In pixels: about the error of a measured shift. And the power of a moving scene's detail, in that
# of the noise, up to which it may count as still: misaligned by up to half a pixel, about a
# twentieth of the low band's detail is left in a difference.
_MAX_STILL_SHIFT, _MAX_MOVING_DETAIL = 0.15, 3
# The least r that is assumed: that of a scene whose detail spans about three planes. A lower one
# would take more off the noise.
_MIN_SMOOTHNESS = 8
# In standard errors: chance takes one of a spectrum's 63 cosines this far, in about half the cases.
_SIGNIFICANCE = 2.5
_COSINES = cosine_basis(BLOCK)
# Differences with under this share of the pictures' σ in all bands are of planes that share their
# noise, as repeated frames do. A round guess.
_MIN_SHARE = 0.6
# Under this share, 15% of the variance is a fixed pattern, which any other plane would confirm.
_MIN_OWN_SHARE = 0.92


class Measured(NamedTuple):
    noise: Noise | None = None  # None if the estimate from single planes is the better
    # Whether aligned planes differ by little but their noise, and each has noise of its own.
    is_still: bool = False


def measured_noise(
    runs: np.ndarray,
    invalid: np.ndarray,
    shifts: np.ndarray,
    guess: Noise,
    settings: DenoiseSettings,
    raw: bool = False,
) -> Measured:
    """The noise of `runs` (n, 3, H, W, C), for which single planes gave the `guess`.

    The scene moves by `shifts` (n, 2, 2) from plane to plane. `raw` is as in `estimate_group`.
    """
    channels, aligned = runs.shape[-1], _aligned(runs, shifts)
    if min(aligned.shape[1:3]) < CELL:
        return Measured()
    sample = Sample.of(aligned, _aligned(invalid, shifts))
    middle, blocks = sample.channels(list(range(channels, 2 * channels))), sample.blocks().blocks
    if len(blocks) < _MIN_BLOCKS or not middle.scale.all():
        return Measured()
    # The three planes as (3, C, 64, n), all in the units of the middle one.
    typical, scale = (one.reshape(RUN, -1, 1, 1) for one in (sample.typical, sample.scale))
    pixels = blocks.pixels.reshape(RUN, channels, *blocks.pixels.shape[1:]) * (scale / scale[1])
    pixels = (pixels + (typical - typical[1]) / scale[1]).astype(np.float32)
    mean = replace(blocks, pixels=pixels.mean(axis=0))
    slopes, bends = (
        replace(blocks, pixels=np.tensordot(weights, pixels, 1)).coefficients()
        for weights in (_SLOPE, _BEND)
    )

    chosen, is_still = _stillest(slopes, bends, mean.means.sum(axis=0))
    if np.abs(shifts).mean() > _MAX_STILL_SHIFT:
        # Whole pixels align the planes only roughly, so strong detail does not cancel.
        detail, rest = (_low_power(one[..., chosen]).mean() for one in (mean.coefficients(), bends))
        is_still &= detail < _MAX_MOVING_DETAIL * rest
    if not is_still:
        bends *= np.sqrt(_share_of_noise(slopes, bends))[:, None]
    powers, spectrum = powers_of(bends[..., chosen], middle.scale)
    spectrum = _without_scatter(spectrum, bends[..., chosen])
    noise = fit_model(middle, mean[chosen], powers, spectrum, settings, raw)
    ratios = _band_levels(noise, middle, mean) / _band_levels(guess, middle, mean)
    if ratios.max() < _MIN_SHARE or (ratios[0] > 1 and not is_still):
        return Measured()
    # What the differences lack in every band is the sensor's fixed pattern, which is noise too.
    noise = replace(noise.scaled(max(1 / ratios.max(), 1)), frame=guess.frame)
    return Measured(noise, bool(is_still and ratios.max() > _MIN_OWN_SHARE))


def _aligned(runs: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """What the planes of each run have in common, side by side as channels: (n, h, w, 3 C)."""
    paths = np.rint(np.cumsum(np.pad(shifts, ((0, 0), (1, 0), (0, 0))), axis=1)).astype(int)
    corners = paths - paths.min(axis=1, keepdims=True)
    height, width = np.maximum(runs.shape[2:4] - corners.max(axis=(0, 1)), 0)
    aligned = np.empty((len(runs), height, width, RUN, runs.shape[-1]), runs.dtype)
    for run, plane in np.ndindex(runs.shape[:2]):
        top, left = corners[run, plane]
        aligned[run, :, :, plane] = runs[run, plane, top : top + height, left : left + width]
    return aligned.reshape(len(runs), height, width, RUN * runs.shape[-1])


def _low_power(coefficients: np.ndarray) -> np.ndarray:
    """That of each block of (C, 64, n) in the low band, where a scene has the most."""
    return np.mean(coefficients[:, BAND == 0] ** 2, axis=(0, 1))


def _stillest(
    slopes: np.ndarray, bends: np.ndarray, brightness: np.ndarray
) -> tuple[np.ndarray, bool]:
    """The numbers of the blocks to measure, and whether those seem to hold nothing but noise.

    They do if the second stillest quarter has the power of the first, and as much in both
    differences, which are (C, 64, n).
    """
    slope, bend = _low_power(slopes), _low_power(bends)
    quarters = np.empty(len(slope), int)
    for group in np.array_split(np.argsort(brightness, kind="stable"), _BRIGHTNESS_GROUPS):
        quarters[group[np.argsort(slope[group], kind="stable")]] = (
            np.arange(len(group)) * 4 // len(group)
        )
    powers = np.bincount(quarters, bend) / np.bincount(quarters)
    count = int(np.cumprod(powers <= _ALIKE * powers[0]).sum())
    is_still = count > 1 and np.median(slope) < _ALIKE * np.median(bend)
    return np.flatnonzero(quarters < count), bool(is_still)


def _share_of_noise(slopes: np.ndarray, bends: np.ndarray) -> np.ndarray:
    """That in the bend at each frequency (64,), for a scene that changes smoothly.

    With N the noise and S the scene's part of the bend, the slope has N + r S. The greatest ratios
    of the two differences are a lower bound of r.
    """
    slope, bend = (
        np.median(one**2, axis=(0, 2)).astype(float) + RESOLUTION**2 for one in (slopes, bends)
    )
    ratios = slope / bend
    shares = 1 - (ratios - 1).clip(0) / (max(np.sort(ratios)[-3], _MIN_SMOOTHNESS) - 1)
    # Noise is seldom weaker at any frequency than at the highest.
    return np.maximum(shares, np.median(bend[BAND == 2]) / bend).clip(max=1).astype(np.float32)


def _without_scatter(spectrum: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """A `spectrum` (C, 64) less the error of measuring it in few blocks, which is independent at
    each frequency. True spectra are smooth, so the cosines of its logarithm are shrunk.
    """
    squares = coefficients.astype(float) ** 2
    errors = np.var(squares / squares.mean(axis=2, keepdims=True).clip(RESOLUTION**2), axis=2)
    threshold = _SIGNIFICANCE**2 * errors.mean() / squares.shape[2]
    cosines = np.log(spectrum) @ _COSINES.T
    cosines[:, 1:] *= 1 - threshold / np.maximum(cosines[:, 1:] ** 2, threshold + RESOLUTION**2)
    smooth = np.exp(cosines @ _COSINES)
    return smooth / smooth[:, 1:].mean()


def _band_levels(noise: Noise, sample: Sample, blocks: Blocks) -> np.ndarray:
    """σ (3,) in the low, middle and high band, averaged over the blocks, in the sample's units."""
    means = sample.typical + sample.scale * blocks.means.T[None]
    deviation = (replace(noise, field=None).deviation(means) / sample.scale).mean()
    return deviation * np.sqrt(np.mean(noise.levels**2, axis=0))
