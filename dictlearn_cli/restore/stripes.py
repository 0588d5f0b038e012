"""Destriping: removing what a sensor or a scan adds along rows and columns.

`noise/stripes.py` says which kinds there are. For offsets o, the step from one row to the next is
s = D o + t, with D the difference operator and t the picture's own step. The offsets are the
Wiener estimate, in which v is their variance:

    o = v Dᵀ (v D Dᵀ + diag(var t))⁻¹ s

Streaks and waves change slowly along a row, so they lie in the first columns of the picture's
cosine transform. There a Wiener filter takes out the share of the power that is theirs: streaks
raise a whole column evenly, and a wave makes a peak.
"""

from typing import NamedTuple

import numpy as np

from dictlearn_cli.arrays.image import invalid_pixels
from dictlearn_cli.noise.defects import NORMAL_MAD
from dictlearn_cli.noise.stripes import MAX_PERIOD, PIECE, Stripes, find_stripes, sample_rows
from dictlearn_cli.noise.validity import constant_regions
from dictlearn_cli.restore.channels import as_floats
from dictlearn_cli.restore.smooth_fill import smooth_fill

# Fewer lines than this give no usable median. A round guess.
_MIN_LINES = 32
# The mean of fewer planes keeps over half of each one's stripes.
_MIN_PLANES = 4
# The power of a cosine is averaged with its neighbours' by a Gaussian of these σ, down and across.
# A wave's peak has this factor more than is usual in so many cosines of its column. Chosen by
# trial: they trade the stripes that are left against the detail that goes with them.
_SMOOTHING, _PEAK, _PEAK_SURROUNDINGS = (2, 1), 3, 81


class Destriped(NamedTuple):
    pixels: np.ndarray  # the same array if there were no stripes, and else floats
    level: float = 0  # the RMS of what was removed


def destriped(
    pixels: np.ndarray,
    invalid: np.ndarray | None,
    period: int,
    force: bool = False,
    streaks: bool = True,
) -> Destriped:
    """Each plane, channel and site of a mosaic in (..., H, W, C) has stripes of its own.

    Those that are sure are removed; with `force`, offsets always are.
    """
    out, norm = pixels, 0.0
    for *plane, channel, y, x in np.ndindex(*pixels.shape[:-3], pixels.shape[-1], period, period):
        at = *plane, slice(y, None, period), slice(x, None, period), channel
        for axis in 0, 1:
            gaps = None if invalid is None else invalid[at].swapaxes(0, axis)
            # A wave can hide offsets, so the rows are tested again once it is gone.
            for _ in range(2):
                kinds = _kinds(out[at].swapaxes(0, axis), gaps)
                offsets = not kinds.wave and (kinds.offsets or force)
                if any(kinds := Stripes(offsets, kinds.streaks and streaks, kinds.wave)):
                    out = as_floats(pixels) if out is pixels else out
                    norm = np.hypot(norm, _remove(kinds, out[at].swapaxes(0, axis), gaps))
                if not kinds.wave:
                    break
    return Destriped(out, float(norm / pixels.size**0.5))


def destriped_planes(
    pixels: np.ndarray, invalid: np.ndarray | None, period: int, force: bool
) -> Destriped:
    """`destriped` for (N, H, W, C). If the planes show one still scene, its mean is set aside.

    Offsets that drift over many lines can then be told from shading.
    """
    alone = destriped(pixels, invalid, period, force)
    if not alone.level or len(pixels) < _MIN_PLANES:
        return alone
    gaps = invalid_pixels(pixels, invalid)
    mean = mean_plane(pixels, gaps)
    rest = np.subtract(pixels, mean, out=as_floats(pixels), where=~gaps)
    scene, change = (np.nanmean(np.abs(one - np.nanmean(one))) for one in (mean, rest[~gaps]))
    if change > scene:
        return alone
    rest = destriped(rest, gaps, period, force).pixels
    np.add(rest, destriped(mean, None, period, force, streaks=False).pixels, out=rest, where=~gaps)
    return Destriped(rest, alone.level)


def mean_plane(planes: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """The mean of each pixel's known values, or NaN."""
    counts = (~gaps).sum(axis=0)
    return planes.sum(axis=0, dtype=float, where=~gaps) / np.where(counts, counts, np.nan)


def _kinds(plane: np.ndarray, invalid: np.ndarray | None) -> Stripes:
    pieces = sample_rows(plane).astype(float, copy=False)
    pieces[invalid_pixels(pieces, None if invalid is None else sample_rows(invalid))] = np.nan
    return find_stripes(pieces)


def _remove(kinds: Stripes, plane: np.ndarray, invalid: np.ndarray | None) -> float:
    """From the rows of (H, W), in place and within its range. Returns the norm of the change."""
    gaps = invalid_pixels(plane, invalid) | constant_regions(plane[..., None])[..., 0]
    if gaps.all() or not (span := np.ptp(ends := _range(plane, ~gaps))):
        return 0
    # From 0 to 1, so that no square overflows whatever the units are.
    unit = np.where(gaps, np.nan, plane - ends[0]) / span
    stripes = _row_offsets(unit)[:, None] if kinds.offsets else _by_spectrum(kinds, unit, gaps)
    change = np.nan_to_num(unit - (unit - stripes).clip(0, 1))
    plane -= change * span
    return float(np.linalg.norm(change) * span)


def _range(plane: np.ndarray, known: np.ndarray) -> np.ndarray:
    return np.array(
        [plane.min(where=known, initial=np.inf), plane.max(where=known, initial=-np.inf)]
    )


def _by_spectrum(kinds: Stripes, plane: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """The streaks and the waves in the rows of (H, W)."""
    from scipy.fft import dctn, idctn
    from scipy.ndimage import gaussian_filter, median_filter

    height, width = plane.shape
    cosines = dctn(smooth_fill(plane[..., None], gaps[..., None])[..., 0])
    slow = cosines[:, : 2 * width // PIECE]
    power, theirs = gaussian_filter(slow**2, _SMOOTHING), np.zeros_like(slow)
    if kinds.streaks:
        # The lower half of the transform has little of the scene, and its right half only noise.
        floor = np.median(np.abs(cosines[height // 2 :, width // 2 :])) ** 2
        columns = np.median(np.abs(slow[height // 2 :]), axis=0) ** 2
        theirs += (columns - floor).clip(0) / NORMAL_MAD**2
    if kinds.wave:
        usual = median_filter(power, (_PEAK_SURROUNDINGS, 1))
        is_peak = power > _PEAK * usual
        is_peak[: 2 * height // MAX_PERIOD] = False
        theirs += np.where(is_peak, power - usual, 0)
    share = theirs / np.maximum(power, theirs).clip(np.finfo(np.float32).tiny)
    return idctn(slow * share, s=plane.shape)


def _steps(plane: np.ndarray) -> np.ndarray:
    """The typical step from each row of (H, W) to the next: the interquartile mean."""
    steps = np.sort(np.diff(plane.astype(float), axis=0), axis=1)  # NaN sorts last.
    counts = np.isfinite(steps).sum(axis=1)
    means = np.zeros(len(steps))
    for count in np.unique(counts[counts > 0]):
        rows = counts == count
        means[rows] = steps[rows, count // 4 : count - count // 4].mean(axis=1)
    return means


def _row_offsets(plane: np.ndarray) -> np.ndarray:
    """The Wiener estimate of the offsets, with var t re-estimated locally in each of eight rounds.

    A large step so comes to count as the picture's own, and a horizon is not taken for a stripe.
    """
    from scipy.linalg import solveh_banded
    from scipy.ndimage import gaussian_filter1d

    if min(plane.shape) < _MIN_LINES:
        return np.zeros(len(plane))
    left, right = map(_steps, np.array_split(plane, 2, axis=1))
    # v is what the halves share. A second difference has 6 times the variance of an offset, and
    # adding the halves makes it 24.
    both, apart = (
        (np.median(np.abs(np.diff(left + sign * right))) / NORMAL_MAD) ** 2 / 24 for sign in (1, -1)
    )
    if (variance := both - apart) <= 0:
        return np.zeros(len(plane))
    steps = (left + right) / 2
    error = (np.median(np.abs(left - right)) / NORMAL_MAD / 2) ** 2 + variance / 1000
    step_variance = np.full(len(steps), error + variance)
    for _ in range(8):
        bands = [np.full(len(steps), -variance), step_variance + 2 * variance]
        solved = solveh_banded(bands, steps)
        step_variance = error + gaussian_filter1d((step_variance * solved) ** 2, 1.5)
    return -variance * np.diff(solved, prepend=0, append=0)
