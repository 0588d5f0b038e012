"""Checking the result for a still stack against planes that the denoiser has not seen.

Some planes of a small trial are held out, and the rest are denoised, to x̂, and blurred, to B y. The
noise of a held-out plane h is independent of both, so it scores them with no model of the noise, as
in Noise2Noise (Lehtinen et al. 2018). With d = B y − x̂, the best blend x̂ + w d has

    w = ⟨h − x̂, d⟩ / ⟨d, d⟩

and the blur alone beats x̂ if w > ½. Only then is the whole stack blended.

What changes from plane to plane would count against x̂, which follows it. So planes are held out in
pairs, and h is their linear extrapolation to the plane beside them, after registration. That cannot
follow fast changes of shape, which is why the stack must be still once it is registered.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from dictlearn_cli.arrays.image import Pixels
from dictlearn_cli.restore.stacks.registration import shifted

# The planes of a trial, at least and at most, and the side of their central square. With these,
# w is known to about 0.1.
MIN_PLANES, MAX_PLANES, _SIDE = 6, 12, 128
# The first plane of each pair that is held out. Each has two on either side that are not.
_FIRST, _SPACING = 2, 5
# The σ of the blurs that are tried, in planes and in pixels.
_BLURS = list(product((0, 1, 2), (0.7, 1.2, 2, 3.2)))
# A smaller RMS of d, in σ of the noise, is not worth the risk to faint events. On an empty ground,
# which a wide blur always wins, it is about half of this.
_MIN_DIFFERENCE = 0.1
# Where the mean of d² over so many pixels is over this factor on the trial's, x̂ has an edge or an
# event that the blur lost, and w falls in proportion. Round guesses.
_LOCAL, _USUAL = 7, 2


class Blend(NamedTuple):
    """The blur that one channel of a stack is mixed with."""

    channel: int
    blur: tuple[float, float]
    weight: float  # w
    size: float  # the RMS of d in the trial

    def apply(self, denoised: np.ndarray, noisy: Pixels) -> None:
        """Change `denoised` (N, H, W, C) in place. Pixels that were not denoised stay."""
        values, gaps = noisy.values[..., self.channel], noisy.unknown[..., self.channel]
        planes = denoised[..., self.channel], values, gaps, _blurred(values, gaps, self.blur)
        for result, given, its_gaps, blurred in zip(*planes, strict=True):
            if (free := ~its_gaps & (result != given)).any():
                difference = np.where(free, (blurred - result) / self.size, 0)
                change = difference / (ndimage.uniform_filter(difference**2, _LOCAL) / _USUAL).clip(
                    1
                )
                change = self.weight * self.size * (change[free] - change[free].mean())
                result[free] = (result[free] + change).clip(given[free].min(), given[free].max())


def central_square(shape: tuple[int, ...]) -> tuple[slice, slice]:
    """The region of a trial."""
    top, left = (max(side - _SIDE, 0) // 2 for side in shape[:2])
    return np.s_[top : top + _SIDE, left : left + _SIDE]


def better_blends(
    trial: Pixels,
    path: np.ndarray,
    channels: Sequence[int],
    denoised: Callable[[Pixels], np.ndarray],
) -> Iterator[Blend]:
    """One for each of the `channels` in which a blur wins. The scene moves along `path` (N, 2)."""
    firsts = np.arange(_FIRST, len(path) - 2, _SPACING)
    seen = np.delete(np.arange(len(path)), [firsts, firsts + 1])
    # A pair predicts the plane on either side of it.
    targets, near, far = (np.r_[firsts + a, firsts + b] for a, b in ((-1, 2), (0, 1), (1, 0)))
    scored = np.searchsorted(seen, targets)
    results = denoised(Pixels(trial.values[seen], trial.unknown[seen]))[scored]
    for channel in channels:
        values, gaps = trial.values[..., channel].astype(float), trial.unknown[..., channel]
        if not len(steps := np.abs(np.diff(values[:, ~gaps.any(axis=0)], axis=0)).ravel()):
            continue
        # In σ of the noise, so that no square overflows. For Gaussian steps, E|step| = 2 σ / √π.
        middle, sigma = values[~gaps].mean(), steps.mean() * np.pi**0.5 / 2 or 1
        values = np.where(gaps, 0, values - middle) / sigma
        first, second = (
            _moved(values[at], gaps[at], path[targets] - path[at]) for at in (near, far)
        )
        known = np.isfinite(first + second) & ~gaps[targets]
        result = (results[..., channel][known] - middle) / sigma
        blurs = (np.array(list(_blurred(values[seen], gaps[seen], blur))) for blur in _BLURS)
        differences = np.array([blurred[scored][known] - result for blurred in blurs])
        energies = np.square(differences).sum(axis=1)
        products = differences @ ((2 * first - second)[known] - result)
        wins = (products > energies / 2) & (energies > _MIN_DIFFERENCE**2 * len(result))
        if wins.any():
            weights = np.minimum(products / np.where(wins, energies, np.inf), 1)
            best = np.argmax(weights * (2 * products - weights * energies))  # the error saved
            size = sigma * (energies[best] / len(result)) ** 0.5
            yield Blend(channel, _BLURS[best], float(weights[best]), float(size))


def _moved(planes: np.ndarray, gaps: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """`planes` (N, H, W) shifted, with NaN where a gap or what lay outside them arrives."""
    pairs = zip(gaps, np.rint(shifts), strict=True)
    unknown = [ndimage.shift(its_gaps, shift, order=0, cval=1) for its_gaps, shift in pairs]
    return np.where(unknown, np.nan, shifted(planes, shifts))


def _blurred(
    values: np.ndarray, gaps: np.ndarray, blur: tuple[float, float]
) -> Iterator[np.ndarray]:
    """B y for planes (N, H, W), one at a time to save memory. Gaps have no weight."""
    along, across = blur
    mixes = np.eye(len(values))
    for mix in ndimage.gaussian_filter1d(mixes, along, truncate=3) if along else mixes:
        sums, weights = np.zeros((2, *values.shape[1:]))
        for number in np.flatnonzero(mix):
            sums += mix[number] * np.where(gaps[number], 0, values[number])
            weights += mix[number] * ~gaps[number]
        sums, weights = ndimage.gaussian_filter([sums, weights], across, axes=(1, 2))
        yield sums / np.where(weights > 0, weights, 1)
