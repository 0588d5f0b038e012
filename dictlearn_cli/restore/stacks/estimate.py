"""What is estimated once for a whole stack: its noise, its fixed defects, and its steadier axis."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import median_filter

from dictlearn_cli.arrays.chunks import MAX_SAMPLES, Chunk
from dictlearn_cli.arrays.image import Image, Pixels
from dictlearn_cli.models.prior import Prior
from dictlearn_cli.noise.cfa import join_cfa, split_cfa
from dictlearn_cli.noise.defects import defective_pixels, sure_defects
from dictlearn_cli.noise.differences import RUN, measured_noise
from dictlearn_cli.noise.estimate import UNSURE, ChannelGroup, NoiseEstimate
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.restore.channels import as_floats, estimate_noise_for
from dictlearn_cli.restore.pipeline import Restored, Step
from dictlearn_cli.restore.repairs import removes_stripes, repaired
from dictlearn_cli.restore.stacks.held_out import (
    MAX_PLANES,
    MIN_PLANES,
    Blend,
    better_blends,
    central_square,
)
from dictlearn_cli.restore.stacks.motion import Motion, links
from dictlearn_cli.restore.stripes import destriped, mean_plane
from dictlearn_cli.settings.restoration import DenoiseSettings

# Round guesses, which trade time for certainty. The noise is estimated in so many planes.
# Neighbours are compared in so many pairs along each axis, in a central square of this side.
_SAMPLED_PLANES, _PAIRS, _SIDE = 16, 5, 256
# With a smaller share of related pairs (under two in five), the file is a set of pictures. A round
# guess.
_MIN_RELATED = 1 / 3
# Windows span both T and Z unless planes differ this much more along the outer one. Empirical.
_MAX_CHANGE_RATIO = 1.2


@dataclass(frozen=True)
class StackEstimate:
    noise: NoiseEstimate
    outer_is_closer: bool = (
        False  # whether planes differ no more along the outer axis than the inner
    )
    # The rows, columns and channels of the pixels that are always hot.
    hot: tuple[np.ndarray, ...] = (np.zeros(0, int),) * 3
    stripes: np.ndarray | None = None  # (H, W, C): the offsets that every plane has
    stripe_level: float = 0  # their RMS
    # The channels that held-out planes can check, the planes to do that in, and its result.
    still: tuple[int, ...] = ()
    trial: tuple[int, ...] = ()
    blends: tuple[Blend, ...] = ()

    def read(self, image: Image, planes: Sequence[int], settings: DenoiseSettings) -> Pixels:
        """Whole planes, without their defects."""
        pixels = self.without_fixed_defects(image.read(Chunk(planes)))
        return repaired(pixels, settings, lambda _: self.noise).pixels

    def checked(
        self, image: Image, settings: DenoiseSettings, denoised: Callable[[Pixels, Step], Restored]
    ) -> "StackEstimate":
        """With a blend for each still channel in which held-out planes show a blur to be better."""
        if not self.still or settings.strength != 1 or settings.adapt:
            return self
        whole, region = self.read(image, self.trial, settings), central_square(image.shape)
        values, gaps = whole.values[:, *region], whole.unknown[:, *region]
        at, noise = next(group for group in self.noise.groups if self.still[0] in group.channels)
        assert noise is not None
        planes = _centres(values[..., at], gaps[..., at], noise.at(Chunk([], region).corner))
        path = Motion(planes, noise.relative_powers[0]).path(0, len(planes))

        def as_window(pixels: Pixels) -> np.ndarray:
            chunk = Chunk(range(len(pixels.values)), region, weights=[1] * len(pixels.values))
            return denoised(pixels, Step(chunk, StackEstimate(self.noise))).values

        blends = better_blends(Pixels(values, gaps), path, self.still, as_window)
        return replace(self, blends=tuple(blends))

    def without_fixed_defects(self, pixels: Pixels) -> Pixels:
        """Whole planes with the stripes subtracted, and the hot pixels marked as invalid."""
        invalid, (rows, columns, channels) = pixels.invalid, self.hot
        if len(rows):
            invalid = pixels.unknown
            invalid[:, rows, columns, channels] = True
        return Pixels(_without(self.stripes, pixels).values, invalid)


class _Likeness(NamedTuple):
    """Of neighbouring planes."""

    related: float  # the share of pairs that show one scene
    change: float  # the variance of their difference


def estimate_stack(
    image: Image, stack: np.ndarray, settings: DenoiseSettings, prior: Prior
) -> StackEstimate | None:
    """For one of `separate_stacks`. None if its planes are better taken one by one.

    They are if they have no noise, are unrelated, or are mosaics of a wider layout than Bayer's.
    """
    most = min(_SAMPLED_PLANES, MAX_SAMPLES // int(np.prod(image.shape)))
    given = image.read(Chunk(_evenly_spaced(stack.ravel(), most)))
    estimate = partial(estimate_noise_for, prior, settings=settings, colour=image.colour)
    sample, noise, *_ = repaired(given, settings, estimate)
    stripes, stripe_level = None, 0.0
    if removes_stripes(settings, noise):
        stripes, stripe_level = _fixed_stripes(given.values, sample.unknown, noise, settings)
    if stripes is not None:
        sample, noise, *_ = repaired(_without(stripes, given), settings, estimate)
    del given
    if noise.cfa_layout is not None or not any(group.noise for group in noise.groups):
        return None
    outer, inner = (_compare_along(image, lines, noise) for lines in (stack.T, stack))
    if max(outer.related, inner.related) < _MIN_RELATED:
        return None
    outer_is_closer = outer.change < _MAX_CHANGE_RATIO * inner.change
    hot = _always_hot(sample, noise, settings.mending)
    del sample
    found = StackEstimate(noise, outer_is_closer, hot, stripes, stripe_level)
    lines = stack.T if outer.change < inner.change else stack
    runs = _runs(lines, RUN, most // RUN)
    if not runs or settings.sigma is not None or prior.noise_met is not None:
        return found
    noise, still = _measured(found.read(image, np.ravel(runs).tolist(), settings), noise, settings)
    length, line = min(lines.shape[1], most, MAX_PLANES), lines[len(lines) // 2]
    trial = line[(len(line) - length) // 2 :][:length].tolist()
    still = still if length >= MIN_PLANES and not noise.bayer else ()
    return replace(found, noise=noise, still=still, trial=tuple(trial))


def _fixed_stripes(
    values: np.ndarray, gaps: np.ndarray, noise: NoiseEstimate, settings: DenoiseSettings
) -> tuple[np.ndarray | None, float]:
    """Those of the mean of the planes, and their RMS. A moving scene leaves streaks there."""
    mean = mean_plane(values, gaps)
    clean, level = destriped(mean, None, noise.period, bool(settings.destripe), streaks=False)
    return np.nan_to_num(mean - clean) if level else None, level


def _without(stripes: np.ndarray | None, pixels: Pixels) -> Pixels:
    if stripes is None:
        return pixels
    values = as_floats(pixels.values)
    return Pixels(np.subtract(values, stripes, out=values, where=~pixels.unknown), pixels.invalid)


def _runs(lines: np.ndarray, length: int, most: int) -> list[list[int]]:
    """Some runs of consecutive planes, spread over the rows of `lines`."""
    if lines.shape[1] < length:
        return []
    return _evenly_spaced(sliding_window_view(lines, length, axis=1).reshape(-1, length), most)


def _measured(
    runs: Pixels, guess: NoiseEstimate, settings: DenoiseSettings
) -> tuple[NoiseEstimate, tuple[int, ...]]:
    """The `guess` from single planes, measured again in differences; and the still channels."""
    values, gaps = (one.reshape(-1, RUN, *one.shape[1:]) for one in _sites(runs, guess))
    groups, still, is_sure = [], list[int](), True
    for at, noise in guess.groups:
        measured = None
        if noise:
            its_runs = values[..., at], gaps[..., at]
            each = (_centres(*run, noise) for run in zip(*its_runs, strict=True))
            shifts = [[link.shift for link in links(one, noise.relative_powers[0])] for one in each]
            measured, is_still = measured_noise(
                *its_runs, np.array(shifts), noise, settings, guess.bayer
            )
            still += at * is_still
            is_sure &= bool(measured)
        groups.append(ChannelGroup(at, measured or noise))
    warnings = tuple(one for one in guess.warnings if not (is_sure and one == UNSURE))
    return replace(guess, groups=tuple(groups), warnings=warnings), tuple(still)


def _sites(pixels: Pixels, estimate: NoiseEstimate) -> tuple[np.ndarray, np.ndarray]:
    """The values and the gaps, with the channels that the groups of the `estimate` count."""
    if estimate.bayer:
        return split_cfa(pixels.values), split_cfa(pixels.unknown)
    return pixels.values, pixels.unknown


def _centres(values: np.ndarray, gaps: np.ndarray, noise: Noise) -> np.ndarray:
    """The central squares (N, h, w) of planes, in their first channel and with unit noise."""
    top, left = (max(side - _SIDE, 0) // 2 for side in values.shape[1:3])
    square = np.s_[:, top : top + _SIDE, left : left + _SIDE]
    known = np.where(gaps[square], noise.typical, values[square])
    return noise.at((top, left)).normalise(known)[..., 0]


def _evenly_spaced(numbers: np.ndarray, most: int) -> list[Any]:
    positions = np.linspace(0, len(numbers) - 1, min(most, len(numbers)))
    return numbers[positions.round().astype(int)].tolist()


def _compare_along(image: Image, lines: np.ndarray, estimate: NoiseEstimate) -> _Likeness:
    """That of neighbours in the rows of `lines`, from a few pairs."""
    found = [_compare(image.read(Chunk(pair)), estimate) for pair in _runs(lines, 2, _PAIRS)]
    related, changes = np.transpose(found or [_Likeness(0, np.inf)])
    return _Likeness(float(related.mean()), float(np.median(changes)))


def _compare(pair: Pixels, estimate: NoiseEstimate) -> _Likeness:
    """Two planes are related if they are in any channel."""
    (values, gaps), related, change = _sites(pair, estimate), False, 0.0
    for at, noise in estimate.groups:
        if noise is not None:
            planes = _centres(values[..., at], gaps[..., at], noise)
            related |= links(planes, noise.relative_powers[0])[0].related
            change += float(np.var(planes[1] - planes[0]))
    return _Likeness(related, change)


def _always_hot(sample: Pixels, estimate: NoiseEstimate, mending: str) -> tuple[np.ndarray, ...]:
    """Those that stand out in the median of the planes. With "auto", only the sure ones."""
    median = _median(sample)
    values, gaps = _sites(Pixels(median), estimate)
    stable = np.zeros(values.shape, np.float32)
    for at, noise in estimate.groups:
        if noise is not None:
            sigma = np.sqrt(noise.powers.mean() * np.pi / 2 / len(sample.values))  # of a median
            known = np.where(gaps[..., at], noise.typical, values[..., at])
            stable[..., at] = noise.stabilise(known) / sigma
    if estimate.bayer:
        # Less the ground of its own colour, each site can be compared with its true neighbours.
        detail, stable = stable - median_filter(stable, (3, 3, 1)), np.empty(median.shape, "f4")
        join_cfa(detail, stable)
    lone = defective_pixels(stable) & np.isfinite(median)
    if mending == "keep":
        return np.nonzero(lone)
    sure = sure_defects(stable, lone) & np.isfinite(median)
    return np.nonzero(sure if mending == "auto" else lone | sure)


def _median(sample: Pixels) -> np.ndarray:
    """The lower one of each pixel's valid values, or NaN. `np.nanmedian` is far slower."""
    ranked, gaps = as_floats(sample.values), sample.unknown
    ranked[gaps] = np.nan
    ranked.sort(axis=0)  # NaN sorts last.
    return np.take_along_axis(ranked, ((~gaps).sum(axis=0, keepdims=True) - 1) // 2, axis=0)[0]
