"""What deblurring measures once for a whole image, so that its tiles and planes agree."""

from dataclasses import dataclass, replace

import numpy as np

from dictlearn_cli.noise.curves import Nonparametric, SignalIndependent
from dictlearn_cli.noise.estimate import NoiseEstimate
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.noise.validity import invalid_pixels
from dictlearn_cli.restore.light import block_sums
from dictlearn_cli.settings.errors import InputError

# No PSF is known so well that weaker noise than this share of the contrast could be relied on.
_LEAST_NOISE = 1e-3
# Blurred texture looks like smeared noise. But a camera's noise is no more than this many times as
# strong at low frequencies as at high ones.
_STEEPEST = 5
_MOST_SAMPLED = 2**18


@dataclass(frozen=True)
class Part:
    """Channels that are deblurred together."""

    channels: list[int]
    noise: Noise  # white, with the level that the real noise has at low frequencies
    contrast: float  # in units of that noise
    darkest: np.ndarray  # (C,): the least that the scene can hold


def parts_of(
    sample: np.ndarray, invalid: np.ndarray | None, found: NoiseEstimate, strength: float
) -> list[Part]:
    """From planes or regions (..., H, W, C) of an image and their survey.

    Constant channels are in no part.
    """
    if found.period > 1:
        raise InputError("it is a raw mosaic, whose pixels differ in colour; demosaic it first")
    gaps = invalid_pixels(sample, invalid).reshape(-1, *sample.shape[-3:])
    sample = sample.reshape(gaps.shape)
    # Every few bands of eight rows, of all planes as if they were one.
    bands = np.arange(gaps[..., 0, 0].size) // 8 % -(-gaps[..., 0].size // _MOST_SAMPLED)
    at = np.unravel_index(np.flatnonzero(bands == 0), gaps.shape[:2])
    rows = np.where(gaps[at], np.nan, sample[at].astype(float))
    parts = (_part(rows[..., own], own, noise, strength) for own, noise in found.groups)
    return [part for part in parts if part]


def _part(
    rows: np.ndarray, channels: list[int], noise: Noise | None, strength: float
) -> Part | None:
    if np.isnan(rows).all(axis=(0, 1)).any() or np.nanmin(rows) == np.nanmax(rows):
        return None
    noise = _without_tones(noise, rows) if noise else _faint_noise(rows)
    means = block_sums(rows, 2) / block_sums(np.ones_like(rows), 2)
    even = replace(noise, field=None).stabilise(rows if np.isnan(means).all() else means)
    contrast = float(np.ptp(np.nanquantile(even, [0.005, 0.995])))
    low, _, high = noise.levels[0]
    level = max(strength * min(low, _STEEPEST * high), _LEAST_NOISE * contrast, _LEAST_NOISE)
    powers = np.ones_like(noise.powers) * (level * noise.levels[:, :1] / low) ** 2
    # No scene is darker than no light, which is zero or else where the photons' noise ends.
    darkest = np.where(np.nanmin(rows, axis=(0, 1)) >= 0, 0, -np.inf)
    if noise.gain.all():
        blocks = block_sums(rows) / block_sums(np.ones_like(rows))
        unlit = noise.typical - noise.spread * (noise.spread / noise.gain)
        darkest = np.fmax(darkest, np.fmin(unlit, np.fmin.reduce(blocks, axis=(0, 1))))
    return Part(channels, replace(noise, powers=powers), max(contrast / level, 1), darkest)


def _without_tones(noise: Noise, rows: np.ndarray) -> Noise:
    """Clipping and tone curves hide noise but add errors, so no tone is trusted more."""
    if not any(isinstance(curve, Nonparametric) for curve in noise.curves):
        return noise
    spread = np.nanquantile(replace(noise, field=None).deviation(rows), 0.75, axis=(0, 1))
    return replace(noise, spread=spread, curves=(SignalIndependent(),) * len(spread))


def _faint_noise(rows: np.ndarray) -> Noise:
    """What is too weak to denoise, such as rounding, still matters to a deconvolution."""
    typical = np.nanmedian(rows, axis=(0, 1))
    unit = np.nanmax(np.abs(rows - typical)) or 1
    finest = np.abs(np.diff(np.diff((rows - typical) / unit, 2, axis=0), 2, axis=1)) / 6
    size = np.nanmedian(finest) / 0.6745 if np.isfinite(finest).any() else 0
    rounding = 12**-0.5 if np.nanmax(rows % 1) == 0 and unit > 1 else 0
    sigma = max(unit * max(size, _LEAST_NOISE / 10), rounding)
    return Noise.white(np.full(len(typical), sigma), typical)
