"""Estimating the noise of one group of channels, grey or colour, from a sample.

    blocks → `features` → `network` → noise power of each block, and spectrum → `fitting` → Noise

The network separates noise from texture. The fit then gives a model with few parameters.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dictlearn_cli.noise import network
from dictlearn_cli.noise.blocks import CELL, Blocks, features
from dictlearn_cli.noise.colours import opponent_axes
from dictlearn_cli.noise.curves import PoissonGaussian
from dictlearn_cli.noise.defects import NORMAL_MAD
from dictlearn_cli.noise.fitting import (
    BlockPowers,
    Fitter,
    LineFitter,
    choose,
    fit_constant,
    fit_nonparametric,
    fit_shared,
    fit_speckle,
)
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.noise.sample import Sample
from dictlearn_cli.noise.spectrum import BAND, BANDS, BLOCK, levels_of, shrunk_to_white
from dictlearn_cli.noise.validity import is_bilevel
from dictlearn_cli.settings.restoration import DenoiseSettings

# Noise below this share of the contrast is lost in float32's rounding, which is 1.2e-7.
RESOLUTION = 1e-6
# The log odds that there is no noise. From the first (a chance of 5%) to the second (27%) the level
# falls to a third, at which a denoiser removes little, and past that a picture is left alone. They
# are negative since smoothing a clean picture costs more than leaving faint noise. Round guesses.
_DOUBTFUL_ODDS, _CLEAN_ODDS, _LEAST_LEVEL = -3, -1, 1 / 3
# Noise under this share of the power in nine blocks of ten can be neither measured nor seen, as in
# a zone plate. A round guess.
_BURIED_SHARE = 1e-3
# The level is also lowered by as much as its expected relative error exceeds this. A round guess.
_TOLERATED_ERROR = 0.25
# The network leans toward a high level on purpose, by less than this factor in power.
_LEEWAY = 1.1
# The RMS error of the log spectrum that is measured in white noise. The sites of a raw picture are
# read out apart, so there it takes more to believe in a correlation. Both were chosen by trial.
_SCATTER, _RAW_SCATTER = 0.07, 0.25
# The weakest opponent channel counts as at least this share of the strongest. A round guess.
_MIN_BALANCE = 0.1
# A model has few parameters, so it is fitted to this many blocks at most. A round guess.
_FITTED_BLOCKS = 2048
# The range of a few hundred Gaussian values, in standard deviations.
_DARK_SPAN = 6
# The share of dark blocks whose mean and power are on the same side of their medians. It is ½ for
# read noise, and this at a correlation of 0.37. Chosen by trial.
_MAX_AGREEMENT = 0.62
# Blocks under a caption or an overlay are left out only if this share remains. A round guess.
_MIN_CLEAR_SHARE = 0.25
# The blocks of one cell.
_MIN_BLOCKS = 4


class GroupEstimate(NamedTuple):
    noise: Noise | None
    error: float = 0  # the expected relative error of σ


def estimate_group(
    sample: Sample, settings: DenoiseSettings, *, raw: bool = False
) -> GroupEstimate:
    """The noise of channels that belong together, among the models that the settings allow.

    `raw` says that they are the colours of a CFA: one sensor, with a linear response.
    """
    if settings.sigma is not None:
        resolvable = settings.sigma > RESOLUTION * sample.scale.max()
        sigma = np.full(len(sample.scale), settings.sigma)
        return GroupEstimate(Noise.white(sigma, sample.typical) if resolvable else None)
    may_be_clean = settings.noise == "auto" and settings.gain is None
    if not sample.scale.any() or (may_be_clean and is_bilevel(sample.cells, sample.valid)):
        return GroupEstimate(None)
    if min(sample.cells.shape[1:3]) < CELL:
        return _from_differences(sample, settings.gain)
    blocks, _, shares = sample.blocks()
    if len(blocks) < _MIN_BLOCKS:
        return GroupEstimate(None, 1)
    inputs, unit = features(blocks, sample.area, sample.flatness(), sample.scale, raw)
    groups = network.memberships(inputs[..., 1], np.stack([blocks.positions] * len(inputs)))
    predicted = network.forward(network.shipped_weights(), inputs, groups)
    # An error in log σ is half of that in log σ².
    odds, error = float(predicted.clean.mean()), float(np.exp(predicted.error).mean()) / 2
    buried = np.quantile(predicted.powers - inputs[..., 0], 0.9) < np.log(_BURIED_SHARE)
    if may_be_clean and (odds > _CLEAN_ODDS or buried):
        return GroupEstimate(None)
    # Invalid pixels were filled in and hold no noise, so a block has only its valid share of it.
    powers = np.exp(predicted.powers.astype(float))
    powers = _present(powers, np.exp(inputs[..., 0]), groups[:, network.FAMILIES[1]])
    powers *= unit[:, None] / shares
    clear = np.flatnonzero(predicted.covered.mean(axis=0) < 0)
    if len(clear) >= max(_MIN_BLOCKS, _MIN_CLEAR_SHARE * len(blocks)):
        blocks, powers = blocks[clear], powers[:, clear]
    logs = predicted.spectrum.mean(axis=0) if len(inputs) == 3 else predicted.spectrum[:, 0]
    noise = fit_model(sample, blocks, powers, np.exp(logs.astype(float)), settings, raw)
    return GroupEstimate(noise.scaled(_caution(odds, error)) if may_be_clean else noise, error)


def _present(powers: np.ndarray, totals: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Lower the noise `powers` (C, n) wherever the blocks of one brightness do not hold that much.

    `totals` are the blocks' own powers, and `groups` (C, k, n) their memberships by brightness.
    """
    held = (groups @ (totals / powers)[..., None] + 1) / (groups.sum(axis=2, keepdims=True) + 1)
    return powers * (groups * np.minimum(_LEEWAY * held, 1)).sum(axis=1)


def _caution(odds: float, error: float) -> float:
    """The factor on the level: where the evidence is split, less is removed."""
    for_odds = np.interp(odds, (_DOUBTFUL_ODDS, _CLEAN_ODDS), (1, _LEAST_LEVEL))
    return float(min(for_odds, np.exp(_TOLERATED_ERROR - error)))


def estimate_joint_noise(image: np.ndarray, model: str = "auto") -> Noise | None:
    """The noise of all the channels of (..., H, W, C) together; None if it has none."""
    sample = Sample.of(image.reshape(-1, *image.shape[-3:]))
    noise, _ = estimate_group(sample, DenoiseSettings(noise=model))
    return noise and replace(noise, frame=(image.shape[-3], image.shape[-2]))


def true_noise(noisy: np.ndarray, clean: np.ndarray) -> Noise:
    """The model that fits `noisy − clean`, both (H, W, C). Benchmarks compare estimates with it."""
    both = Sample.of(np.concatenate([noisy, noisy - clean], axis=2)[None])
    sample, errors = map(both.channels, np.arange(len(both.scale)).reshape(2, -1).tolist())
    values = Blocks.of(errors.cells, errors.positions).coefficients()
    values = values * (errors.scale / sample.scale)[:, None, None]
    blocks = Blocks.of(sample.cells, sample.positions)
    varying = np.flatnonzero(np.ptp(blocks.pixels, axis=1).any(axis=0))
    powers, spectrum = powers_of(values[..., varying], sample.scale)
    noise = fit_model(sample, blocks[varying], powers, spectrum, DenoiseSettings())
    return replace(noise, frame=noisy.shape[:2])


def powers_of(values: np.ndarray, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The true block powers and spectrum of noise with the DCT `scale · values` (C, 64, n)."""
    powers = (values[:, 1:] ** 2).mean(axis=1) + RESOLUTION**2
    spread = np.sqrt(powers.mean(axis=1))
    opponent = np.tensordot(opponent_axes(spread * scale), values / spread[:, None, None], 1)
    # The spectrum is that after the VST, so the noisiest blocks must not outweigh the others.
    weights = 1 / np.maximum((powers / spread[:, None] ** 2).mean(axis=0) / 2, 1)
    spectrum = opponent**2 @ weights / len(weights) + RESOLUTION
    return powers, spectrum / spectrum[:, 1:].mean()


def fit_model(
    sample: Sample,
    blocks: Blocks,
    powers: np.ndarray,
    spectrum: np.ndarray,
    settings: DenoiseSettings,
    raw: bool = False,
) -> Noise:
    """The model for the `powers` (C, n) of the noise in some blocks, and its `spectrum` (C, 64)."""
    model, gain, offset = settings.noise, settings.gain, settings.offset
    chosen = np.linspace(0, len(blocks) - 1, min(len(blocks), _FITTED_BLOCKS)).astype(int)
    blocks, powers = blocks[chosen], powers[:, chosen]
    means = np.array(list(map(_pooled_dark, blocks.means.astype(float), powers)))
    centre = means.mean(axis=1)
    typical = sample.typical + sample.scale * centre
    # All channels in one unit, so that a gain means the same in each.
    unit = sample.scale.max()
    ratios = np.maximum(sample.scale / unit, RESOLUTION)[:, None]
    darks = [None if offset is None else (offset - middle) / unit for middle in typical]
    means, details = means - centre[:, None], np.maximum(blocks.pixels.var(axis=1) - powers, 0)
    fine = np.maximum(np.mean(blocks.coefficients()[:, BAND == BANDS - 1] ** 2, axis=1) - powers, 0)
    powers, details, fine = (values * ratios**2 for values in (powers, details, fine))
    channels = list(map(BlockPowers, means * ratios, powers, darks, details, fine))
    fitters: list[Fitter] = [fit_constant]
    positions = None
    if gain or "poisson" in model:
        fitters = [LineFitter(gain and gain / unit)]
    elif model == "auto":
        fitters, positions = [fit_constant, LineFitter()], blocks.positions
        if not raw:
            fitters += [fit_speckle, fit_nonparametric]
    _, fits, field = choose(channels, positions, fitters)
    offsets = (typical - typical.mean()) / unit
    if raw and field is None and (shared := fit_shared(channels, offsets, fitters)):
        fits, typical = [shared] * len(fits), np.full_like(typical, typical.mean())
    spread = unit * np.array([fit.spread for fit in fits])
    curves = tuple(fit.curve for fit in fits)
    return Noise(typical, spread, curves, _believed(spectrum, model, raw), field)


def _pooled_dark(means: np.ndarray, powers: np.ndarray) -> np.ndarray:
    """The blocks' `means`, with one value for those that differ from the darkest only by chance.

    On a dark ground, their scatter would flatten the fitted slope (regression dilution). But among
    few photons the brighter blocks are the noisier ones, by chance too, and that shows the slope.
    """
    darkest = means.argsort()[:_MIN_BLOCKS]
    dark = means <= means.min() + _DARK_SPAN * np.sqrt(powers[darkest].mean()) / BLOCK
    brighter, noisier = (one[dark] > np.median(one[dark]) for one in (means, powers))
    is_chance = np.mean(brighter == noisier) < _MAX_AGREEMENT
    return np.where(dark & is_chance, means[dark].mean(), means)


def _believed(spectrum: np.ndarray, model: str, raw: bool) -> np.ndarray:
    """The measured spectrum (C, 64), shrunk toward white by as much as it may be in error."""
    if model in ("white", "poisson"):
        return np.ones_like(spectrum)
    low = levels_of(spectrum)[:, :1]
    spectrum = spectrum * np.maximum(_MIN_BALANCE * low.max() / low, 1) ** 2
    scatter = 0 if "correlated" in model else _RAW_SCATTER if raw else _SCATTER
    return shrunk_to_white(spectrum, scatter)


def _from_differences(sample: Sample, gain: float | None) -> GroupEstimate:
    """For an image too thin for a cell: σ = MAD of second differences / (0.6745 √6)."""
    axis = 1 + int(np.argmax(sample.cells.shape[1:3]))
    sizes = np.abs(np.diff(sample.cells, 2, axis)) / 6**0.5
    if sizes[..., 0].size < CELL:
        return GroupEstimate(None, 1)
    sigma = np.median(sizes, axis=(0, 1, 2)) / NORMAL_MAD
    if gain:  # Most differences of sparse counts are zero.
        sigma = np.where(sigma > 0, sigma, np.sqrt(np.mean(sizes**2, axis=(0, 1, 2))))
    if sigma.max() < RESOLUTION:
        return GroupEstimate(None)
    spread = np.maximum(sigma * sample.scale, _MIN_BALANCE * np.max(sigma * sample.scale))
    noise = Noise.white(spread, sample.typical + sample.scale * sample.cells.mean(axis=(0, 1, 2)))
    return GroupEstimate(
        replace(noise, curves=tuple(map(PoissonGaussian, gain / spread))) if gain else noise, 1
    )
