"""Fitting a variance model to the noise power p of each block, and choosing among models.

The candidates are a constant, a line (Poisson-Gaussian) and a nonparametric curve over intensity,
each with or without a smooth field over the frame. For fitted variances v, the one chosen has the
least

    mean of (p/v − 1 − log(p/v))  +  a penalty for its parameters

The first term is half the deviance of a gamma distribution, which sample variances follow
(McCullagh and Nelder, "Generalized Linear Models", 1989). For small errors it is half the mean
squared error of log v. The line is the model of Foi, Trimeche, Katkovnik and Egiazarian, "Practical
Poissonian-Gaussian noise modeling and fitting for single-image raw-data", 2008.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dictlearn_cli.noise.curves import (
    MAX_CONTRAST,
    Curve,
    Nonparametric,
    PoissonGaussian,
    SignalIndependent,
    Speckle,
    tents,
)

# The knots of a curve, and of a field along each side. Round guesses: more would follow texture.
_KNOTS, _FIELD_SIDE = 6, 4
# The penalty for each of a candidate's first two parameters. It is the misfit of an error of 7% in
# σ, which a denoiser hardly feels.
_PENALTY = 0.01
# With many blocks, chance explains less, so the penalty falls to this times √parameters / blocks.
# A few bright cells on a wide ground then get their slope. By trial: at 4, faint stars get one too.
_TOTAL_PENALTY = 5
# Those of each curve, beside its level. Speckle's floor counts as half, since it is bounded.
_PARAMETERS = {SignalIndependent: 0, PoissonGaussian: 1, Speckle: 1.5, Nonparametric: _KNOTS - 1}
# p/v is capped here, so that a few outlying blocks cannot set the fit. A round guess.
_MAX_RATIO = 6
# Below this p/v, a block has ever less say in a line: part of it is a caption or a border, which
# has no noise. A round guess.
_LOW_RATIO = 1 / 3
# The weight, in blocks, of a ridge penalty that pulls each knot to their mean. A round guess.
_PRIOR_BLOCKS = 2
# The most that log σ may change over one σ of intensity. A noisy pixel says too little about its
# true intensity for a steeper curve to stabilise it. A round guess.
_STEEPEST = 0.25
# Colours whose variances differ by this factor, at this quantile of their blocks, have been white
# balanced. Guesses: a smaller factor would be met by texture alone.
_WHITE_BALANCED, _FLAT_QUANTILE = 1.9, 0.1
# The floor of speckle is at least this share of σ in the darkest block. The logarithm would
# otherwise throw the pixels near zero far out. A round guess.
_MIN_FLOOR = 0.5
# How strongly fine detail hides the noise. In trials, at 1 a field of sharp stars passed for photon
# noise, and at 10 bright filaments with photon noise passed for white.
_MASKING = 3
# The least misfit that a curve or a field must save in all, in blocks where noise is plainly seen.
# That is an error of a third in σ in one block. Chosen by trial: with less, print gets a curve.
_MIN_SAVED = 0.2
# The VST of photons is straight below this share of the darkest block's variance. By trial.
_TOE = 0.8
# Of reweighted least squares. A round guess.
_ROUNDS = 5


class Fit(NamedTuple):
    """Of one channel, in the units of its blocks."""

    spread: float  # σ at a mean of zero
    curve: Curve
    variances: np.ndarray  # (n,)


class BlockPowers(NamedTuple):
    """Of one channel: the means (n,) of the blocks, about zero, and the power of their noise."""

    means: np.ndarray
    powers: np.ndarray
    dark: float | None = None  # the mean with no light, if that is known
    detail: np.ndarray | float = 0  # (n,): the variance of the picture itself within each block
    fine_detail: np.ndarray | float = 0  # the same at the highest frequencies

    def visible(self, variances: np.ndarray | float) -> np.ndarray:
        """The weight of each block: the square of the share of its power that is noise."""
        return np.broadcast_to((variances / (variances + self.detail)) ** 2, self.powers.shape)


Fitter = Callable[[BlockPowers], Fit]


def fit_constant(measured: BlockPowers) -> Fit:
    """The mean of the capped powers, by two fixed-point steps from their geometric mean."""
    variance = np.exp(np.log(measured.powers).mean())
    for _ in range(2):
        # Weights from each block's own power would favour those that are high by chance.
        weights = measured.visible(variance)
        variance *= np.average(_ratios(measured.powers, variance), weights=weights)
    return Fit(variance**0.5, SignalIndependent(), np.full_like(measured.powers, variance))


@dataclass(frozen=True)
class LineFitter:
    """The variance `gain · (x − zero)`, by reweighted least squares; a constant if it falls."""

    gain: float | None = None

    def __call__(self, measured: BlockPowers) -> Fit:
        means, powers, dark = measured[:3]
        darkest = min(means.min() if dark is None else dark, 0)
        variances, least = np.maximum(powers, np.median(powers)), powers.min() / 2
        for _ in range(_ROUNDS):
            trust = np.minimum(powers / variances / _LOW_RATIO, 1)
            weights = (trust * variances.mean() / variances) ** 2
            weights /= weights.sum()
            kept, centre = np.minimum(powers, _MAX_RATIO * variances), weights @ means
            gain = self.gain or _slope(means - centre, kept, weights)
            floor = weights @ kept - gain * (centre - darkest)
            if floor < 0:  # No variance is negative, so refit with the line through zero.
                gain, floor = self.gain or _slope(means - darkest, kept, weights), 0
            if gain <= 0:
                return fit_constant(measured)
            variances = np.maximum(gain * (means - darkest) + floor, least)
        spread = max(floor - gain * darkest, least) ** 0.5
        toe = _TOE * float(floor) / float(gain) / float(gain)
        return Fit(spread, PoissonGaussian(gain / spread, toe), variances)


def _slope(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
    squares = weights @ x**2
    return float(weights @ (x * y) / squares) if squares > 0 else 0.0


def fit_speckle(measured: BlockPowers) -> Fit:
    """The variance `a + b t + c t²` at t above the darkest block; a constant unless c > 0."""
    above = measured.means - measured.means.min()
    terms, variances = above ** np.c_[:3], measured.powers
    terms[2] += measured.detail  # The mean of t² over a block is more than the square of its mean.
    for _ in range(_ROUNDS):
        weighted = terms / variances
        a, b, c = np.linalg.lstsq(
            weighted @ weighted.T, weighted @ _ratios(measured.powers, variances), rcond=0
        )[0]
        if c <= 0:
            return fit_constant(measured)
        a, c = max(a, measured.powers.min()), min(c, MAX_CONTRAST**2)
        # In the terms of `Speckle`, a = u² + floor² and b = 2 u √c at the darkest block.
        darkest = np.clip(b / (2 * c**0.5), 0, (a * (1 - _MIN_FLOOR**2)) ** 0.5)
        variances = np.array([a, 2 * darkest * c**0.5, c]) @ terms
    factor = min(_ratios(measured.powers, variances).mean(), MAX_CONTRAST**2 / c)
    floor = (a - darkest**2) ** 0.5
    spread = np.hypot(darkest - c**0.5 * measured.means.min(), floor)
    curve = Speckle(min(float(factor * c) ** 0.5, MAX_CONTRAST), float(floor / spread))
    return Fit(spread * factor**0.5, curve, variances * factor)


def fit_nonparametric(measured: BlockPowers) -> Fit:
    """The knots lie halfway between even spacing and quantiles, so each has blocks near it."""
    ordered, flat = np.sort(measured.means), fit_constant(measured)
    if ordered[-1] - ordered[0] < flat.spread:
        return flat
    steps = np.linspace(0, 1, _KNOTS)
    knots = ordered[(steps * (len(ordered) - 1)).astype(int)] + ordered[0] + steps * np.ptp(ordered)
    weights = tents(np.interp(measured.means, knots / 2, steps), _KNOTS)
    logs = _smooth_logs(measured.powers / flat.variances, weights)
    most = _STEEPEST * np.diff(knots) / (flat.spread * np.exp((logs[1:] + logs[:-1]) / 4))
    limited = np.r_[0, np.cumsum(np.diff(logs).clip(-most, most))]
    logs = limited + ((logs - limited) @ weights).mean()
    middle = np.interp(0, knots / 2, logs)
    spread = flat.spread * np.exp(middle / 2)
    curve = Nonparametric(
        tuple((knots / 2 / spread).tolist()), tuple(((logs - middle) / 2).tolist())
    )
    return Fit(spread, curve, flat.variances * np.exp(logs @ weights))


def _smooth_logs(ratios: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Values at knots whose interpolation, by `weights` (knots, n), is the log mean of `ratios`.

    Ridge regression on the logarithms is followed by two Fisher scoring steps for the deviance.
    """
    count = len(weights)
    prior = _PRIOR_BLOCKS * (np.eye(count) - 1 / count)
    inverse = np.linalg.inv(weights @ weights.T + prior)
    logs = inverse @ (weights @ np.log(ratios))
    for _ in range(2):
        logs += inverse @ (weights @ (_ratios(ratios, np.exp(logs @ weights)) - 1) - prior @ logs)
    return logs


def _ratios(powers: np.ndarray, variances: np.ndarray | float) -> np.ndarray:
    return np.minimum(powers / variances, _MAX_RATIO)


def deviance(ratios: np.ndarray) -> np.ndarray:
    """The misfit of each ratio p/v. Past the cap it grows only as the logarithm."""
    kept = np.minimum(ratios, _MAX_RATIO)
    return kept - 1 - np.log(kept) + (_MAX_RATIO - 1) * np.log(ratios / kept)


class Choice(NamedTuple):
    costs: np.ndarray  # (C, n): the misfit of each block, with the penalty
    fits: list[Fit]
    field: np.ndarray | None


def choose(
    channels: list[BlockPowers], positions: np.ndarray | None, fitters: list[Fitter]
) -> Choice:
    """The best candidate for all channels. With no `positions` (2, n), none has a field."""
    count = len(channels[0].powers)
    powers = np.array([measured.powers for measured in channels])

    def evaluate(fitter: Fitter, factors: np.ndarray | float, field: np.ndarray | None) -> Choice:
        fits = [
            fitter(measured._replace(powers=measured.powers / factors)) for measured in channels
        ]
        ratios = powers / factors / [fit.variances for fit in fits]
        extra = max(_PARAMETERS[type(fit.curve)] for fit in fits)
        penalty = _penalty(extra, count) + _penalty(0 if field is None else field.size, count)
        return Choice(deviance(ratios) + penalty, fits, field)

    choices = [evaluate(fitter, 1.0, None) for fitter in fitters]
    if positions is not None:
        down, across = tents(positions, _FIELD_SIDE)
        weights = (down[:, None] * across).reshape(-1, count)
        for fitter, plain in zip(fitters, choices.copy(), strict=True):
            ratios = np.mean(powers / [fit.variances for fit in plain.fits], axis=0)
            logs = _smooth_logs(ratios, weights)
            logs -= (logs @ weights).mean()
            # For speed: a field lowers the misfit by only about half of its variance.
            if np.var(logs @ weights) >= _penalty(len(logs), count):
                field = logs.reshape(_FIELD_SIDE, _FIELD_SIDE) / 2
                choices.append(evaluate(fitter, np.exp(logs @ weights), field))
    best = min(choices, key=lambda choice: choice.costs.mean())
    # The first candidate is the simplest. Another must also beat it where the noise can be seen,
    # if only at the highest frequencies. Under a sharp star or an edge, it is a guess.
    visible = [(one.powers / (one.powers + _MASKING * one.fine_detail)) ** 2 for one in channels]
    saved = np.mean(np.sum((choices[0].costs - best.costs) * visible, axis=1))
    return best if saved > _MIN_SAVED else choices[0]


def _penalty(parameters: float, blocks: int) -> float:
    return min(_PENALTY * min(parameters, 2), _TOTAL_PENALTY * parameters**0.5 / blocks)


def fit_shared(
    channels: list[BlockPowers], offsets: np.ndarray, fitters: list[Fitter]
) -> Fit | None:
    """One fit for the colours of one sensor, or None if white balance has scaled them apart.

    `offsets` (C,) are the channels' mean intensities. Texture only ever adds to what is measured,
    so the quietest channel sets the level.
    """
    means = np.concatenate(
        [measured.means + at for measured, at in zip(channels, offsets, strict=True)]
    )
    powers = np.array([measured.powers for measured in channels])
    dark = None if channels[0].dark is None else channels[0].dark + offsets[0]

    def fitted(powers: np.ndarray) -> Fit:
        return choose([BlockPowers(means, powers.ravel(), dark)], None, fitters).fits[0]

    ratios = _ratios(powers, fitted(powers).variances.reshape(powers.shape))
    quiet, excess = np.quantile(ratios, _FLAT_QUANTILE, axis=1), ratios.mean(axis=1, keepdims=True)
    return (
        fitted(powers * excess.min() / excess)
        if quiet.max() < _WHITE_BALANCED * quiet.min()
        else None
    )
