"""The noise level and contrast that deblurring works with.

They are measured once for a whole image, so that its tiles and planes are treated alike.
"""

from dataclasses import dataclass, replace

import numpy as np

from dictlearn_cli.noise.curves import Nonparametric, SignalIndependent
from dictlearn_cli.noise.estimate import NoiseEstimate
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.noise.validity import invalid_pixels
from dictlearn_cli.restore.flux import block_sums
from dictlearn_cli.settings.errors import InputError

# The noise is taken to be at least this share of the contrast (60 dB). No PSF is known well enough
# to invert the blur more finely than that. A round guess.
_MIN_NOISE = 1e-3
# Blurred texture can pass for correlated noise. So the level at low frequencies is capped at this
# many times that at high ones, which is about the most that a camera's processing gives.
_MAX_SPECTRAL_SLOPE = 5
# Quantiles need no more pixels than this. They are taken in bands of rows, for the block means.
# Both are round figures, which trade precision for time.
_MAX_SAMPLED, _BAND_ROWS = 2**18, 8


@dataclass(frozen=True)
class GroupLevels:
    """For a group of channels that are deblurred together."""

    channels: list[int]
    noise: Noise  # white, with the level that the real noise has at low frequencies
    contrast: float  # in units of that noise
    darkest: np.ndarray  # (C,): the lower bound of the scene


def measure_levels(
    sample: np.ndarray, invalid: np.ndarray | None, estimate: NoiseEstimate, strength: float
) -> list[GroupLevels]:
    """From planes or regions (..., H, W, C) of an image.

    Constant channels are left out, since there is nothing to deblur.
    """
    if estimate.period > 1:
        raise InputError("it is a raw mosaic, whose pixels differ in colour; demosaic it first")
    gaps = invalid_pixels(sample, invalid).reshape(-1, *sample.shape[-3:])
    sample = sample.reshape(gaps.shape)
    # Evenly spaced bands of rows, from all the planes as if they were one tall picture.
    bands = np.arange(gaps[..., 0, 0].size) // _BAND_ROWS % -(-gaps[..., 0].size // _MAX_SAMPLED)
    at = np.unravel_index(np.flatnonzero(bands == 0), gaps.shape[:2])
    rows = np.where(gaps[at], np.nan, sample[at].astype(float))
    groups = (
        _measure_group(rows[..., own], own, noise, strength) for own, noise in estimate.groups
    )
    return [group for group in groups if group]


def _measure_group(
    rows: np.ndarray, channels: list[int], noise: Noise | None, strength: float
) -> GroupLevels | None:
    if np.isnan(rows).all(axis=(0, 1)).any() or np.nanmin(rows) == np.nanmax(rows):
        return None
    noise = _without_tone_curve(noise, rows) if noise else _faint_noise(rows)
    means = block_sums(rows, 2) / block_sums(np.ones_like(rows), 2)
    stabilised = replace(noise, field=None).stabilise(rows if np.isnan(means).all() else means)
    contrast = float(np.ptp(np.nanquantile(stabilised, [0.005, 0.995])))
    low, _, high = noise.levels[0]
    level = max(strength * min(low, _MAX_SPECTRAL_SLOPE * high), _MIN_NOISE * contrast, _MIN_NOISE)
    powers = np.ones_like(noise.powers) * (level * noise.levels[:, :1] / low) ** 2
    # The scene cannot be negative, unless the picture is. With photon noise, it cannot be below the
    # value of zero photons either, which is where the variance falls to zero.
    darkest = np.where(np.nanmin(rows, axis=(0, 1)) >= 0, 0, -np.inf)
    if noise.gain.all():
        blocks = block_sums(rows) / block_sums(np.ones_like(rows))
        zero_photons = noise.typical - noise.spread * (noise.spread / noise.gain)
        darkest = np.fmax(darkest, np.fmin(zero_photons, np.fmin.reduce(blocks, axis=(0, 1))))
    return GroupLevels(channels, replace(noise, powers=powers), max(contrast / level, 1), darkest)


def _without_tone_curve(noise: Noise, rows: np.ndarray) -> Noise:
    """One level for all brightnesses, where a tone curve or clipping has shaped the noise.

    They make some tones less noisy, but also make the model of the blur less true there.
    """
    if not any(isinstance(curve, Nonparametric) for curve in noise.curves):
        return noise
    spread = np.nanquantile(replace(noise, field=None).deviation(rows), 0.75, axis=(0, 1))
    return replace(noise, spread=spread, curves=(SignalIndependent(),) * len(spread))


def _faint_noise(rows: np.ndarray) -> Noise:
    """Noise too weak to be worth denoising, such as rounding, which deconvolution still amplifies.

    Its level is the median absolute response to Immerkær's (1996) second-difference filter, whose
    norm is 6, over 0.6745, the median of |Normal(0, 1)|. Rounding to integers adds √(1/12).
    """
    typical = np.nanmedian(rows, axis=(0, 1))
    unit = np.nanmax(np.abs(rows - typical)) or 1
    finest = np.abs(np.diff(np.diff((rows - typical) / unit, 2, axis=0), 2, axis=1)) / 6
    size = np.nanmedian(finest) / 0.6745 if np.isfinite(finest).any() else 0
    rounding = 12**-0.5 if np.nanmax(rows % 1) == 0 and unit > 1 else 0
    sigma = max(unit * max(size, _MIN_NOISE / 10), rounding)
    return Noise.white(np.full(len(typical), sigma), typical)
