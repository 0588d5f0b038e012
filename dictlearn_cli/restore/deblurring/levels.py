"""The noise level and contrast that deblurring works with.

They are measured once for a whole image, so that its tiles and planes are treated alike.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.ndimage import grey_opening

from dictlearn_cli.arrays.image import Pixels
from dictlearn_cli.noise.curves import Nonparametric, SignalIndependent
from dictlearn_cli.noise.estimate import NoiseEstimate
from dictlearn_cli.noise.immerkaer import immerkaer_sigma
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.restore.deblurring.sources import window_for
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
# The darkest and the brightest values are these quantiles. Round figures, which pass over outliers.
_EXTREMES = 0.005, 0.995
# An opening takes about a sixth off a photograph's contrast, which this factor restores. A guess.
_OPENING_LOSS = 1.2


@dataclass(frozen=True)
class GroupLevels:
    """For a group of channels that are deblurred together."""

    channels: list[int]
    noise: Noise  # white, with the level that the real noise has at low frequencies
    contrast: float  # of the ground, without bright sources; in units of that noise
    darkest: np.ndarray  # (C,): the lower bound of the scene


class _Overview(NamedTuple):
    """A sample at a lower resolution."""

    means: np.ndarray  # (N, h, w, C), of 2×2 pixels; NaN if none of them is known
    window: tuple[int, ...]  # of the opening that leaves the ground, at this resolution


def measure_levels(
    pixels: Pixels, estimate: NoiseEstimate, psf: np.ndarray, strength: float
) -> list[GroupLevels]:
    """From planes or regions of an image, or from a volume if the PSF is 3-D.

    Constant channels are left out, since there is nothing to deblur.
    """
    if estimate.period > 1:
        raise InputError("it is a raw mosaic, whose pixels differ in colour; demosaic it first")
    sample, gaps = pixels.values, pixels.unknown
    # Evenly spaced bands of rows, from all the planes as if they were one tall picture.
    bands = np.arange(gaps[..., 0, 0].size) // _BAND_ROWS % -(-gaps[..., 0].size // _MAX_SAMPLED)
    at = np.unravel_index(np.flatnonzero(bands == 0), gaps.shape[:2])
    rows = np.where(gaps[at], np.nan, sample[at].astype(float))
    overview = _overview(sample, gaps, psf)
    groups = (
        _measure_group(rows[..., own], overview, own, noise, strength)
        for own, noise in estimate.groups
    )
    return [group for group in groups if group]


def _measure_group(
    rows: np.ndarray, overview: _Overview, channels: list[int], noise: Noise | None, strength: float
) -> GroupLevels | None:
    if np.isnan(rows).all(axis=(0, 1)).any() or np.nanmin(rows) == np.nanmax(rows):
        return None
    noise = _without_tone_curve(noise, rows) if noise else _faint_noise(rows)
    contrast = _contrast(
        replace(noise, field=None).stabilise(overview.means[..., channels]), overview.window
    )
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


def _overview(sample: np.ndarray, gaps: np.ndarray, psf: np.ndarray) -> _Overview:
    step = max(math.isqrt(gaps[..., 0].size // _MAX_SAMPLED), 2)
    sums, counts = (np.zeros(sample[:, ::step, ::step].shape) for _ in range(2))
    for top, left in np.ndindex(2, 2):
        values, unknown = (array[:, top::step, left::step] for array in (sample, gaps))
        at = np.s_[:, : values.shape[1], : values.shape[2]]
        sums[at] += np.where(unknown, 0, values)
        counts[at] += ~unknown
    # Half of the window for sources, so that a solid object such as a nucleus counts as ground.
    # In trials with the whole window, its edge lost 2 to 3 dB.
    *depth, height, width, _ = (side // 2 | 1 for side in window_for(psf))
    window = *(depth or [1]), height // step | 1, width // step | 1, 1
    return _Overview(sums / np.where(counts > 0, counts, np.nan), window)


def _contrast(stabilised: np.ndarray, window: tuple[int, ...]) -> float:
    """The range of the values, without the peaks that are narrower than the window."""
    if not (known := np.isfinite(stabilised)).any():
        return 0
    ground = grey_opening(np.where(known, stabilised, np.inf), window)[known]
    darkest, brightest = np.quantile(stabilised[known], _EXTREMES)
    # A dense texture has no ground but its darkest spots. It reaches as far above its median.
    texture = 2 * (np.median(stabilised[known]) - darkest)
    of_ground = _OPENING_LOSS * np.ptp(np.quantile(ground, _EXTREMES))
    return float(min(max(of_ground, texture), brightest - darkest))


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

    Rounding to integers leaves at least √(1/12).
    """
    typical = np.nanmedian(rows, axis=(0, 1))
    unit = np.nanmax(np.abs(rows - typical)) or 1
    size = immerkaer_sigma((rows - typical) / unit)
    rounding = 12**-0.5 if np.nanmax(rows % 1) == 0 and unit > 1 else 0
    sigma = max(unit * max(size, _MIN_NOISE / 10), rounding)
    return Noise.white(np.full(len(typical), sigma), typical)
