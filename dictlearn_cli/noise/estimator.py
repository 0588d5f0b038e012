"""Estimating the noise of one grey or colour image from a sample of it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dictlearn_cli.noise import network
from dictlearn_cli.noise.blocks import CELL, Blocks, features
from dictlearn_cli.noise.colours import opponent_axes
from dictlearn_cli.noise.curves import PoissonGaussian
from dictlearn_cli.noise.defects import NORMAL_MAD
from dictlearn_cli.noise.fitting import (
    Fitter,
    Line,
    Measured,
    choose,
    deviance,
    level,
    one_sensor,
    tones,
)
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.noise.sample import Sample
from dictlearn_cli.noise.spectrum import levels_of
from dictlearn_cli.noise.validity import is_drawn
from dictlearn_cli.settings.restoration import DenoiseSettings

# Noise below this share of the contrast is float32's own.
RESOLUTION = 1e-6
# The log odds past which a picture is taken to have no noise. They are below even, since smoothing
# a clean picture costs several times what leaving such faint noise does, which is said as well.
_CLEAN_ODDS = -1.5
# Noise under this share of nine blocks in ten leaves little to gain. With this error in its level
# as well, it is a guess that would do more harm than good.
_BURIED, _GUESSED = 0.3, 0.35
# The deviance from a flat spectrum past which noise is correlated: about 10% in its bands' levels.
_LEAST_CORRELATION = 0.02
# The weakest opponent channel counts as at least this share of the strongest, as in tuning.
_LEAST_BALANCE = 0.1
_FEWEST_BLOCKS = 4


class GroupEstimate(NamedTuple):
    noise: Noise | None
    error: float = 0  # the expected error of its level, as a share


def estimate_group(
    sample: Sample, settings: DenoiseSettings, *, raw: bool = False
) -> GroupEstimate:
    """The noise of channels that belong together, among the models that the settings allow.

    `raw` says that they are sites of one sensor, which is linear.
    """
    if settings.sigma is not None:
        felt = settings.sigma > RESOLUTION * sample.scale.max()
        sigma = np.full(len(sample.scale), settings.sigma)
        return GroupEstimate(Noise.white(sigma, sample.typical) if felt else None)
    may_be_clean = settings.noise == "auto" and settings.gain is None
    if not sample.scale.any() or (may_be_clean and is_drawn(sample.cells, sample.valid)):
        return GroupEstimate(None)
    if min(sample.cells.shape[1:3]) < CELL:
        return _from_differences(sample, settings.gain)
    blocks, _, shares = sample.blocks()
    if len(blocks) < _FEWEST_BLOCKS:
        return GroupEstimate(None, 1)
    seen, unit = features(blocks, sample.area)
    groups = network.memberships(seen[..., 1], np.stack([blocks.places] * len(seen)))
    reading = network.forward(network.shipped_weights(), seen, groups)
    error = float(np.exp(reading.error).mean()) / 2
    buried = np.quantile(reading.powers - seen[..., 0], 0.9) < np.log(_BURIED)
    if may_be_clean and (reading.clean.mean() > _CLEAN_ODDS or (buried and error > _GUESSED)):
        return GroupEstimate(None)
    powers = np.exp(reading.powers.astype(float)) * unit[:, None] / shares
    logs = reading.spectrum.mean(axis=0) if len(seen) == 3 else reading.spectrum[:, 0]
    noise = _fitted(sample, blocks, powers, np.exp(logs.astype(float)), settings, raw)
    return GroupEstimate(noise, error)


def estimate_joint_noise(image: np.ndarray, model: str = "auto") -> Noise | None:
    """The noise of all the channels of (..., H, W, C) together; None if it has none."""
    sample = Sample.of(image.reshape(-1, *image.shape[-3:]))
    noise, _ = estimate_group(sample, DenoiseSettings(noise=model))
    return noise and replace(noise, frame=(image.shape[-3], image.shape[-2]))


def true_noise(noisy: np.ndarray, clean: np.ndarray) -> Noise:
    """The model that fits the difference of two finite pictures (H, W, C) that differ."""
    both = Sample.of(np.concatenate([noisy, noisy - clean], axis=2)[None])
    sample, errors = map(both.channels, np.arange(len(both.scale)).reshape(2, -1).tolist())
    values = Blocks.of(errors.cells, errors.places).coefficients()
    values = values * (errors.scale / sample.scale)[:, None, None]
    blocks = Blocks.of(sample.cells, sample.places)
    lively = np.flatnonzero(np.ptp(blocks.pixels, axis=1).any(axis=0))
    powers, spectrum = powers_of(values[..., lively], sample.scale)
    noise = _fitted(sample, blocks[lively], powers, spectrum, DenoiseSettings())
    return replace(noise, frame=noisy.shape[:2])


def powers_of(values: np.ndarray, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What the network is to find in noise with the coefficients `scale · values` (C, 64, n)."""
    powers = (values[:, 1:] ** 2).mean(axis=1) + RESOLUTION**2
    spread = np.sqrt(powers.mean(axis=1))
    turned = np.tensordot(opponent_axes(spread * scale), values / spread[:, None, None], 1)
    return powers, (turned**2).mean(axis=2) + RESOLUTION


def _fitted(
    sample: Sample,
    blocks: Blocks,
    powers: np.ndarray,
    spectrum: np.ndarray,
    settings: DenoiseSettings,
    raw: bool = False,
) -> Noise:
    """The model for the `powers` (C, n) of the noise in some blocks, and its `spectrum` (C, 64)."""
    model, gain, offset = settings.noise, settings.gain, settings.offset
    means = blocks.means.astype(float)
    centre = means.mean(axis=1)
    typical = sample.typical + sample.scale * centre
    spectrum = spectrum / spectrum[:, 1:].mean()
    correlated = deviance(levels_of(spectrum) ** 2).mean() > _LEAST_CORRELATION
    if correlated := "correlated" in model or (correlated and model == "auto"):
        low = levels_of(spectrum)[:, :1]
        spectrum *= np.maximum(_LEAST_BALANCE * low.max() / low, 1) ** 2
    # All channels in one unit, so that a gain means the same in each.
    unit = sample.scale.max()
    ratios = np.maximum(sample.scale / unit, RESOLUTION)[:, None]
    darks = [None if offset is None else (offset - middle) / unit for middle in typical]
    channels = list(map(Measured, (means - centre[:, None]) * ratios, powers * ratios**2, darks))
    fitters: list[Fitter] = [level]
    places = None
    if gain or "poisson" in model:
        fitters = [Line(gain and gain / unit)]
    elif model == "auto":
        fitters, places = [level, Line(), *[tones] * (not raw)], blocks.places
    _, fits, field = choose(channels, places, fitters)
    apart = (typical - typical.mean()) / unit
    if raw and field is None and (shared := one_sensor(channels, apart, fitters)):
        fits, typical = [shared] * len(fits), np.full_like(typical, typical.mean())
    spread = unit * np.array([fit.spread for fit in fits])
    curves = tuple(fit.curve for fit in fits)
    return Noise(typical, spread, curves, spectrum if correlated else np.ones_like(spectrum), field)


def _from_differences(sample: Sample, gain: float | None) -> GroupEstimate:
    """For an image too thin for a cell: the typical second difference along its longer side."""
    axis = 1 + int(np.argmax(sample.cells.shape[1:3]))
    sizes = np.abs(np.diff(sample.cells, 2, axis)) / 6**0.5
    if sizes[..., 0].size < CELL:
        return GroupEstimate(None, 1)
    sigma = np.median(sizes, axis=(0, 1, 2)) / NORMAL_MAD
    if gain:  # Most differences of sparse counts are zero.
        sigma = np.where(sigma > 0, sigma, np.sqrt(np.mean(sizes**2, axis=(0, 1, 2))))
    if sigma.max() < RESOLUTION:
        return GroupEstimate(None)
    spread = np.maximum(sigma * sample.scale, _LEAST_BALANCE * np.max(sigma * sample.scale))
    noise = Noise.white(spread, sample.typical + sample.scale * sample.cells.mean(axis=(0, 1, 2)))
    return GroupEstimate(
        replace(noise, curves=tuple(map(PoissonGaussian, gain / spread))) if gain else noise, 1
    )
