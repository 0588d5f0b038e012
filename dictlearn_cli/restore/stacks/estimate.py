"""What is estimated once for a whole stack: its noise, its fixed defects, and its steadier axis."""

from dataclasses import dataclass

import numpy as np

from dictlearn_cli.arrays.chunks import MAX_SAMPLES, Chunk
from dictlearn_cli.arrays.image import Image, Pixels
from dictlearn_cli.models.prior import Prior
from dictlearn_cli.noise.cfa import split_cfa
from dictlearn_cli.noise.defects import defective_pixels
from dictlearn_cli.noise.estimate import NoiseEstimate
from dictlearn_cli.restore.channels import estimate_noise_for
from dictlearn_cli.restore.stacks.motion import links
from dictlearn_cli.restore.stripes import destriped
from dictlearn_cli.settings.restoration import DenoiseSettings

# Round guesses, which trade time for certainty. The noise is estimated in so many planes.
# Neighbours are compared in so many pairs along each axis, in a central square of this side.
_SAMPLED_PLANES, _PAIRS, _SIDE = 16, 5, 256
# With a smaller share of related pairs (under two in five), the file is a set of pictures. A round
# guess.
_MIN_RELATED = 1 / 3
# Windows span both T and Z unless planes differ this much more along the outer one. Empirical.
_MAX_CHANGE_RATIO = 1.2
# Fixed defects are found in a mean without each pixel's extremes, which needs two planes more.
_MIN_PLANES_FOR_DEFECTS = 4


@dataclass(frozen=True)
class StackEstimate:
    noise: NoiseEstimate
    outer_is_closer: bool  # whether planes differ no more along the outer axis than the inner
    hot: tuple[np.ndarray, ...]  # the rows, columns and channels of pixels that are always hot
    stripes: np.ndarray | None  # (H, W, C): the offsets that every plane has


def estimate_stack(
    image: Image, stack: np.ndarray, settings: DenoiseSettings, prior: Prior
) -> StackEstimate | None:
    """For one of `separate_stacks`. None if its planes are better taken one by one.

    They are if they have no noise, are unrelated, or are mosaics of a wider layout than Bayer's.
    """
    most = min(_SAMPLED_PLANES, MAX_SAMPLES // int(np.prod(image.shape)))
    sample = image.read(Chunk(_evenly_spaced(stack.ravel(), most)))
    noise, stripes = estimate_noise_for(prior, sample, settings, image.colour), None
    if settings.destripe:
        gaps = np.logical_or.reduce(sample.unknown)
        mean = np.where(gaps, 0, sample.values).mean(axis=0, dtype=float)
        stripes = mean - destriped(mean, gaps, noise.period)
        sample = Pixels(sample.values - stripes, sample.invalid)
        noise = estimate_noise_for(prior, sample, settings, image.colour)
    if noise.cfa_layout is not None or not any(group.noise for group in noise.groups):
        return None
    related, changes = [], []
    for firsts, seconds in (stack[:-1], stack[1:]), (stack[:, :-1], stack[:, 1:]):
        pairs = zip(
            *(_evenly_spaced(end.ravel(), _PAIRS) for end in (firsts, seconds)), strict=True
        )
        found = [_compare(image, pair, noise) for pair in pairs] or [(False, np.inf)]
        related.append(np.mean([is_related for is_related, _ in found]))
        changes.append(np.median([change for _, change in found]))
    if max(related) < _MIN_RELATED:
        return None
    closer = bool(changes[0] < _MAX_CHANGE_RATIO * changes[1])
    return StackEstimate(noise, closer, _always_hot(sample, noise), stripes)


def _evenly_spaced(numbers: np.ndarray, most: int) -> list[int]:
    positions = np.linspace(0, len(numbers) - 1, min(most, len(numbers)))
    return numbers[positions.round().astype(int)].tolist()


def _compare(image: Image, pair: tuple[int, ...], estimate: NoiseEstimate) -> tuple[bool, float]:
    """Whether two planes show one scene in any channel, and the variance of their difference."""
    top, left = (max(side - _SIDE, 0) // 4 * 2 for side in image.shape[:2])
    pixels = image.read(Chunk(pair, np.s_[top : top + _SIDE, left : left + _SIDE]))
    values, gaps = pixels.values, pixels.unknown
    if estimate.bayer:
        values, gaps, top, left = split_cfa(values), split_cfa(gaps), top // 2, left // 2
    related, change = False, 0.0
    for at, noise in estimate.groups:
        if noise is not None:
            known = np.where(gaps[..., at], noise.typical, values[..., at])
            planes = noise.at((top, left)).normalise(known)[..., 0]
            related |= links(planes, noise.relative_powers[0])[0].related
            change += float(np.var(planes[1] - planes[0]))
    return related, change


def _always_hot(sample: Pixels, estimate: NoiseEstimate) -> tuple[np.ndarray, ...]:
    """Those that stand out in the mean of the planes, which has 1/√N of the noise."""
    count, hot = len(sample.values), np.zeros(sample.values.shape[1:], bool)
    for at, noise in estimate.groups:
        if noise is None or estimate.bayer or count < _MIN_PLANES_FOR_DEFECTS:
            continue
        total, low, high = (
            np.full(hot[..., at].shape, start, "f4") for start in (0, np.inf, -np.inf)
        )
        for number, plane in enumerate(sample.values):
            gaps = Pixels(plane, None if sample.invalid is None else sample.invalid[number]).unknown
            stable = noise.stabilise(np.where(gaps[..., at], np.nan, plane[..., at]))
            total, low, high = total + stable, np.minimum(low, stable), np.maximum(high, stable)
        # Each pixel's extremes are left out, so that one cosmic ray does not count.
        unit = np.sqrt((count - 2) * noise.powers.mean())
        hot[..., at] = defective_pixels((total - low - high) / unit)
    return np.nonzero(hot)
