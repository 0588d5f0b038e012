"""One look at a whole stack: its noise, its fixed defects, and along which axis it changes less."""

from dataclasses import dataclass

import numpy as np

from dictlearn_cli.arrays.chunks import MAX_SAMPLES, Chunk
from dictlearn_cli.arrays.image import Image, Pixels
from dictlearn_cli.models.prior import Prior
from dictlearn_cli.noise.cfa import split_cfa
from dictlearn_cli.noise.defects import defective_pixels
from dictlearn_cli.noise.estimate import NoiseEstimate
from dictlearn_cli.noise.validity import invalid_pixels
from dictlearn_cli.restore.denoising import destriped, survey_for
from dictlearn_cli.restore.stacks.motion import links
from dictlearn_cli.settings.restoration import DenoiseSettings

_SAMPLED_PLANES = 16
# Neighbours are compared in so many pairs along each axis, in a central square of this side.
_PAIRS, _SIDE = 5, 256
# With a smaller share of related pairs, the file is a set of pictures and no stack.
_LEAST_RELATED = 1 / 3
# Windows span both axes unless planes differ this much more along the outer one.
_FURTHER = 1.2
# Fewer planes cannot tell a fixed defect from chance.
_FEWEST_FOR_DEFECTS = 4


@dataclass(frozen=True)
class StackSurvey:
    found: NoiseEstimate
    outer_is_closer: bool
    hot: tuple[np.ndarray, ...]  # the rows, columns and channels of pixels that are always hot
    stripes: np.ndarray | None  # (H, W, C): the offsets that every plane has


def survey_stack(
    planes: Image, stack: np.ndarray, settings: DenoiseSettings, prior: Prior
) -> StackSurvey | None:
    """For one of `separate_stacks`. None if its planes are better taken one by one.

    They are if they have no noise, are unrelated, or are mosaics of a wide layout.
    """

    def look(values: np.ndarray) -> NoiseEstimate:
        return survey_for(prior, values, settings, invalid=sample.invalid, colour=planes.colour)

    most = min(_SAMPLED_PLANES, MAX_SAMPLES // int(np.prod(planes.shape)))
    sample = planes.read(Chunk(_spread(stack.ravel(), most)))
    found, stripes = look(sample.values), None
    if settings.destripe:
        stripes = _fixed_stripes(sample, found.period)
        sample = Pixels(sample.values - stripes, sample.invalid)
        found = look(sample.values)
    if found.cfa_layout is not None or not any(noise for _, noise in found.groups):
        return None
    axes = (stack[:-1], stack[1:]), (stack[:, :-1], stack[:, 1:])
    outer, inner = ([_compare(planes, pair, found) for pair in _pairs(*ends)] for ends in axes)
    if (
        max(np.mean([related for related, _ in one]) for one in (outer, inner) if one)
        < _LEAST_RELATED
    ):
        return None
    changes = [np.median([change for _, change in one] or np.inf) for one in (outer, inner)]
    closer = bool(changes[0] < _FURTHER * changes[1])
    return StackSurvey(found, closer, _always_hot(sample, found), stripes)


def _spread(numbers: np.ndarray, most: int) -> list[int]:
    places = np.linspace(0, len(numbers) - 1, min(most, len(numbers)))
    return numbers[places.round().astype(int)].tolist()


def _pairs(firsts: np.ndarray, seconds: np.ndarray) -> list[tuple[int, int]]:
    return list(zip(_spread(firsts.ravel(), _PAIRS), _spread(seconds.ravel(), _PAIRS), strict=True))


def _compare(planes: Image, pair: tuple[int, int], found: NoiseEstimate) -> tuple[bool, float]:
    """Whether two planes show one scene in any channel, and the variance of their difference."""
    top, left = (max(side - _SIDE, 0) // 4 * 2 for side in planes.shape[:2])
    pixels = planes.read(Chunk(pair, np.s_[top : top + _SIDE, left : left + _SIDE]))
    values, gaps = pixels.values, pixels.unknown
    if found.bayer:
        values, gaps, top, left = split_cfa(values), split_cfa(gaps), top // 2, left // 2
    related, change = False, 0.0
    for at, noise in found.groups:
        if noise is not None:
            known = np.where(gaps[..., at], noise.typical, values[..., at])
            even = noise.at((top, left)).normalise(known)[..., 0]
            related |= links(even, noise.relative_powers[0])[0].related
            change += float(np.var(even[1] - even[0]))
    return related, change


def _always_hot(sample: Pixels, found: NoiseEstimate) -> tuple[np.ndarray, ...]:
    """Those that stand alone in the mean of the planes, which shows them at 1/√N of the noise."""
    (values, invalid), count = sample[:2], len(sample.values) - 2
    hot = np.zeros(values.shape[1:], bool)
    for at, noise in found.groups if len(values) >= _FEWEST_FOR_DEFECTS and not found.bayer else ():
        if noise is None:
            continue
        total, low, high = (
            np.full(hot[..., at].shape, start, "f4") for start in (0, np.inf, -np.inf)
        )
        for number, plane in enumerate(values):
            gaps = invalid_pixels(plane, None if invalid is None else invalid[number])[..., at]
            even = noise.stabilise(np.where(gaps, np.nan, plane[..., at]))
            total, low, high = total + even, np.minimum(low, even), np.maximum(high, even)
        # Without each pixel's extremes, so that one cosmic ray does not count.
        hot[..., at] = defective_pixels((total - low - high) / np.sqrt(count * noise.powers.mean()))
    return np.nonzero(hot)


def _fixed_stripes(sample: Pixels, period: int) -> np.ndarray:
    gaps = np.logical_or.reduce(sample.unknown)
    mean = np.where(gaps, 0, sample.values).mean(axis=0, dtype=float)
    return mean - destriped(mean, gaps, period)
