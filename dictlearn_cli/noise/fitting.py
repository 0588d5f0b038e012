"""From the power of the noise in each block to the simplest model that explains it.

The candidates are a level, a line (photons) or a free curve over brightness, each with or without
a smooth field over the frame. One criterion chooses: the deviance of the blocks' powers, which is
about half the mean squared error of the log variance, plus a price for each parameter.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dictlearn_cli.noise.curves import (
    Curve,
    Nonparametric,
    PoissonGaussian,
    SignalIndependent,
    tents,
)

_KNOTS = 6
_FIELD_SIDE = 4
# The most that σ may change over the frame: four stops of vignetting. A wider field has only
# traced where the picture is bright.
_WIDEST_FIELD = 16
# The gain in deviance for which a candidate may have more parameters than a level. It is what an
# error of 7% in σ gives, which a denoiser hardly feels.
WORTHWHILE = 0.01
# What chance alone gains for each parameter, times the number of blocks, with room to spare.
_CHANCE = 0.1
# A block with more than this many times its expected power counts as no more.
_MOST_RATIO = 6
# The weight, in blocks, of the belief that a knot is like the others.
_PRIOR_BLOCKS = 2
# The most that σ may change over a step of σ in brightness. A noisy pixel says too little of its
# own brightness for a steeper curve to even it out.
_STEEPEST = 0.25
# White balance sets the variances of the colours further apart than this, even in calm blocks.
_BALANCED, _CALM = 1.9, 0.1
_ROUNDS = 4


class Fit(NamedTuple):
    """Of one channel, in the units of its blocks."""

    spread: float  # at a mean of zero
    curve: Curve
    variances: np.ndarray  # (n,)


class Measured(NamedTuple):
    """Of one channel: the means (n,) of the blocks, about zero, and the power of their noise."""

    means: np.ndarray
    powers: np.ndarray
    dark: float | None = None  # the mean with no light, if that is known


Fitter = Callable[[Measured], Fit]


def level(found: Measured) -> Fit:
    variance = np.exp(np.log(found.powers).mean())
    for _ in range(2):
        variance *= _ratios(found.powers, variance).mean()
    return Fit(variance**0.5, SignalIndependent(), np.full_like(found.powers, variance))


@dataclass(frozen=True)
class Line:
    """The variance `gain · (x − zero)`, by reweighted least squares; a level if it falls."""

    gain: float | None = None

    def __call__(self, found: Measured) -> Fit:
        means, powers, dark = found
        darkest = min(means.min() if dark is None else dark, 0)
        variances, least = powers, powers.min() / 2
        for _ in range(_ROUNDS + 1):
            weights = (variances.mean() / variances) ** 2
            weights /= weights.sum()
            kept, centre = np.minimum(powers, _MOST_RATIO * variances), weights @ means
            gain = self.gain or _slope(means - centre, kept, weights)
            floor = weights @ kept - gain * (centre - darkest)
            if floor < 0:
                gain, floor = self.gain or _slope(means - darkest, kept, weights), 0
            if gain <= 0:
                return level(found)
            variances = np.maximum(gain * (means - darkest) + floor, least)
        spread = max(floor - gain * darkest, least) ** 0.5
        return Fit(spread, PoissonGaussian(gain / spread), variances)


def _slope(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
    squares = weights @ x**2
    return float(weights @ (x * y) / squares) if squares > 0 else 0.0


def tones(found: Measured) -> Fit:
    """Half of the spacing of the knots follows the blocks, so that none is left without any."""
    ordered, flat = np.sort(found.means), level(found)
    if ordered[-1] - ordered[0] < flat.spread:
        return flat
    steps = np.linspace(0, 1, _KNOTS)
    knots = ordered[(steps * (len(ordered) - 1)).astype(int)] + ordered[0] + steps * np.ptp(ordered)
    weights = tents(np.interp(found.means, knots / 2, steps), _KNOTS)
    logs = _smooth_logs(found.powers / flat.variances, weights)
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
    """Values at knots whose interpolation, by `weights` (knots, n), is the log mean of `ratios`."""
    count = len(weights)
    prior = _PRIOR_BLOCKS * (np.eye(count) - 1 / count)
    inverse = np.linalg.inv(weights @ weights.T + prior)
    logs = inverse @ (weights @ np.log(ratios))
    for _ in range(2):
        logs += inverse @ (weights @ (_ratios(ratios, np.exp(logs @ weights)) - 1) - prior @ logs)
    return logs


def _ratios(powers: np.ndarray, variances: np.ndarray | float) -> np.ndarray:
    return np.minimum(powers / variances, _MOST_RATIO)


def deviance(ratios: np.ndarray) -> np.ndarray:
    """Of powers that are `ratios` times the expected ones. Past the limit it grows as the log."""
    kept = np.minimum(ratios, _MOST_RATIO)
    return kept - 1 - np.log(kept) + (_MOST_RATIO - 1) * np.log(ratios / kept)


class Choice(NamedTuple):
    cost: float
    fits: list[Fit]
    field: np.ndarray | None


def choose(channels: list[Measured], places: np.ndarray | None, fitters: list[Fitter]) -> Choice:
    """The best candidate for all channels. With no `places` (2, n), none has a field."""
    count = len(channels[0].powers)
    powers = np.array([found.powers for found in channels])

    def price(parameters: int) -> float:
        return WORTHWHILE * min(parameters, 2) + _CHANCE * parameters / count

    def judged(fitter: Fitter, factors: np.ndarray | float, field: np.ndarray | None) -> Choice:
        fits = [fitter(found._replace(powers=found.powers / factors)) for found in channels]
        misfit = deviance(powers / factors / [fit.variances for fit in fits]).mean()
        extra = price(0 if fitter is level else _KNOTS - 1 if fitter is tones else 1)
        return Choice(misfit + extra + price(0 if field is None else field.size), fits, field)

    choices = [judged(fitter, 1.0, None) for fitter in fitters]
    if places is not None:
        down, across = tents(places, _FIELD_SIDE)
        weights = (down[:, None] * across).reshape(-1, count)
        for fitter, plain in zip(fitters, choices.copy(), strict=True):
            ratios = np.mean(powers / [fit.variances for fit in plain.fits], axis=0)
            logs = _smooth_logs(ratios, weights)
            logs -= (logs @ weights).mean()
            if np.var(logs @ weights) < price(len(logs)):
                continue  # It would gain about half of that.
            field = logs.reshape(_FIELD_SIDE, _FIELD_SIDE) / 2
            if np.ptp(field) < np.log(_WIDEST_FIELD):
                choices.append(judged(fitter, np.exp(logs @ weights), field))
    return min(choices, key=lambda choice: choice.cost)


def one_sensor(channels: list[Measured], apart: np.ndarray, fitters: list[Fitter]) -> Fit | None:
    """One fit for channels whose means are `apart` (C,); None if they were scaled differently.

    Texture only ever adds to what is measured, so the quietest channel sets the level.
    """
    means = np.concatenate([found.means + at for found, at in zip(channels, apart, strict=True)])
    powers = np.array([found.powers for found in channels])
    dark = None if channels[0].dark is None else channels[0].dark + apart[0]

    def fitted(powers: np.ndarray) -> Fit:
        return choose([Measured(means, powers.ravel(), dark)], None, fitters).fits[0]

    ratios = _ratios(powers, fitted(powers).variances.reshape(powers.shape))
    calm, excess = np.quantile(ratios, _CALM, axis=1), ratios.mean(axis=1, keepdims=True)
    return fitted(powers * excess.min() / excess) if calm.max() < _BALANCED * calm.min() else None
