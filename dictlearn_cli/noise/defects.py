"""Hot and dead pixels, which are a sensor's defects and not random noise.

A pixel is defective if it lies beyond the second highest (or lowest) of its eight neighbours by

    excess > max(5.5 σ, 4 · (second highest − second lowest neighbour))

A star that is smaller than a pixel passes that test too. But light that came through a lens has
wings: the four nearest pixels get a share of it. Only a pixel without wings is surely a defect.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

# In σ. Gaussian noise takes a pixel this far past its neighbours about once in 10⁹.
_MIN_EXCESS = 5.5
# Times the range of its neighbours. A star of σ 0.7 pixels, the sharpest that optics give, has 2.8.
_MIN_SHARPNESS = 4
# The least share of its peak that each wing of a star has: that of a σ of 0.38 pixels.
_MIN_WINGS = 0.03
# A sensor with so many weak defects, and this share of them, has fainter ones too. Round guesses.
_MANY, _MANY_SHARE = 8, 5e-5
# The excess and the sharpness of those, and how many of their neighbours may be defects too.
# Gaussian noise passes in one pixel of 700, whose loss costs nothing. Chosen by trial on real
# frames: stricter ones leave specks.
_FAINT_EXCESS, _FAINT_SHARPNESS, _FAINT_OTHERS = 3, 1, 2
# Defects are counted in a grid of this side. Their density may vary by this much, as a variance
# over the squared mean, beyond twice what chance gives. It does if half the frame has them all.
_GRID, _MAX_GATHERING = 8, 1
# In σ: the least scatter of the pixels around defects. A round guess, well under one because
# correlated noise varies less between neighbours.
_MIN_SCATTER = 0.1
# A peak counts for no more than this many standard errors in the vote on wings. A round guess.
_MAX_VOTE = 30
# An edge or a fine line with this share of a peak's height, within so many pixels of it,
# makes it part of a drawing. Round guesses: a longer reach spares more dots, and more hot pixels.
_ALIKE, _EDGE_REACH, _LINE_REACH = 0.6, 2, 4
# Where peaks are too few to show a bad sensor, an edge counts from this far, which is a letter or
# two: a speck that stays costs less than a full stop that goes. A round guess.
_FAR_REACH = 12
_OFFSETS = np.indices((5, 5)).reshape(2, -1).T - 2
_NEAREST = _OFFSETS[np.abs(_OFFSETS).sum(axis=1) == 1]
_NEIGHBOURS, _RING = (_OFFSETS[np.abs(_OFFSETS).max(axis=1) == apart] for apart in (1, 2))
_ADJACENT = (np.s_[..., :-1], np.s_[..., 1:]), (np.s_[..., :-1, :], np.s_[..., 1:, :])
# The median of |z| for a standard normal z, so that σ = median |x| / this.
NORMAL_MAD = 0.6745


def defective_pixels(
    stabilised: np.ndarray,
    excess: float = _MIN_EXCESS,
    sharpness: float = _MIN_SHARPNESS,
    others: int = 1,
) -> np.ndarray:
    """Marks the hot and dead pixels of (..., H, W, C), which has unit noise.

    So many `others` of its neighbours may be defective too.
    """
    planes = np.moveaxis(stabilised, -1, 0)
    # For speed, the full test is run only on pixels that are far above (or below) their four
    # nearest neighbours, on balance, on at least two sides.
    sides = np.zeros(planes.shape, np.int8)
    for before, after in _ADJACENT:
        steps = planes[after] - planes[before]
        rises = (steps > excess).view(np.int8) - (steps < -excess).view(np.int8)
        sides[after] += rises
        sides[before] -= rises
    positions = np.unravel_index(np.flatnonzero(np.abs(sides) > 1), sides.shape)
    low, high = np.sort(_around(planes, positions, _NEIGHBOURS), axis=0)[[others, -1 - others]]
    beyond = np.maximum(planes[positions] - high, low - planes[positions])
    defective = np.zeros(planes.shape, bool)
    defective[positions] = beyond > np.maximum(excess, sharpness * (high - low))
    return np.moveaxis(defective, 0, -1)


def sure_defects(stabilised: np.ndarray, defective: np.ndarray) -> np.ndarray:
    """Those of the `defective` pixels that have no wings, and are not part of fine detail.

    Where many of them barely pass the test, others must barely fail it, so those are added.
    """
    sure = _without_wings(stabilised, defective)
    if not sure.any() or _are_gathered(sure) or _are_the_noise(stabilised, sure):
        return np.zeros_like(sure)
    sure &= ~_in_fine_detail(stabilised, sure)
    if sure.sum() < (many := max(_MANY, _MANY_SHARE * sure.size)):
        return sure & ~_in_fine_detail(stabilised, sure, _FAR_REACH)
    if (sure & ~defective_pixels(stabilised, 2 * _MIN_EXCESS)).sum() >= many:
        faint = defective_pixels(stabilised, _FAINT_EXCESS, _FAINT_SHARPNESS, _FAINT_OTHERS)
        faint = _without_wings(stabilised, faint & ~defective)
        sure |= faint & ~_in_fine_detail(stabilised, faint | defective)
    return sure


def _in_fine_detail(
    stabilised: np.ndarray, marked: np.ndarray, edge_reach: int = _EDGE_REACH
) -> np.ndarray:
    """Those `marked` pixels that stand out no more than an edge or a fine line beside them.

    A pixel is on an edge if it stands out from the peak's ground, and from a pixel two steps away.
    It is on a ridge if it stands out from both its neighbours along a row or a column, and on a
    fine line if one of its eight neighbours is on a ridge too. Marked pixels never count.
    """
    positions = _positions(marked)
    planes, marks = (np.moveaxis(one, -1, 0) for one in (stabilised, marked))
    ground = np.median(_around(planes, positions, _NEIGHBOURS), axis=0)
    peaks = planes[positions] - ground
    least = np.maximum(_ALIKE * np.abs(peaks), _MIN_EXCESS)

    def squares(reach: int) -> tuple[np.ndarray, np.ndarray]:
        """Around each peak: the heights toward its side of the ground, and what is unmarked."""
        shape = 2 * reach + 1, 2 * reach + 1, len(peaks)
        offsets = np.indices(shape[:2]).reshape(2, -1).T - reach
        heights = np.sign(peaks) * (_around(planes, positions, offsets) - ground)
        return heights.reshape(shape), ~_around(marks, positions, offsets).reshape(shape)

    near, unmarked = squares(edge_reach + 2)
    lowest = np.min([near[:-4, 2:-2], near[4:, 2:-2], near[2:-2, :-4], near[2:-2, 4:]], axis=0)
    edges = (near[2:-2, 2:-2] - np.maximum(lowest, 0) > least) & unmarked[2:-2, 2:-2]
    # An edge has a length, which the peaks of a few stars do not add up to.
    at_edge = edges.sum(axis=(0, 1)) > edge_reach // 2
    near, unmarked = squares(_LINE_REACH + 2)  # Each of the two tests below needs a margin of one.
    down, across = np.maximum(near[:-2], near[2:]), np.maximum(near[:, :-2], near[:, 2:])
    ridges = near[1:-1, 1:-1] - np.minimum(down[:, 1:-1], across[1:-1]) > least
    joined = sliding_window_view(ridges, (3, 3), axis=(0, 1)).sum(axis=(3, 4)) > 1
    lines = ridges[1:-1, 1:-1] & joined & unmarked[2:-2, 2:-2]
    found = np.zeros_like(marked)
    found[marked] = at_edge | lines.any(axis=(0, 1))
    return found


def _are_gathered(marked: np.ndarray) -> bool:
    """Defects fall all over a sensor. Single photons have no wings either, but follow the scene."""
    *_, rows, columns, _ = np.nonzero(marked)
    height, width = marked.shape[-3:-1]
    areas = rows * _GRID // height * _GRID + columns * _GRID // width
    counts = np.bincount(areas, minlength=_GRID**2)
    return bool(counts.var() > 2 * counts.mean() + _MAX_GATHERING * counts.mean() ** 2)


def _are_the_noise(stabilised: np.ndarray, marked: np.ndarray) -> bool:
    """Whether the pixels around the `marked` ones have no noise.

    A sensor's defects have noisy neighbours. Peaks on a constant ground are single photons.
    """
    return bool(np.median(_Profiles.of(stabilised, marked).scatter) < _MIN_SCATTER)


def _without_wings(stabilised: np.ndarray, marked: np.ndarray) -> np.ndarray:
    """The wings of a faint star are lost in the noise, so all the `marked` pixels vote.

    If they have wings on average, a defect must prove that it has none. If not, a star must prove
    that it has, by three standard errors.
    """
    bare = np.zeros_like(marked)
    if marked.any():
        peaks, wings, _ = _Profiles.of(stabilised, marked)
        votes = np.minimum(peaks, _MAX_VOTE) ** 2
        are_stars = votes @ (wings / peaks).clip(-0.3, 0.3) > _MIN_WINGS * votes.sum()
        limits = _MIN_WINGS * peaks - 1 if are_stars else np.maximum(_MIN_WINGS * peaks, 3)
        bare[marked] = wings < limits
    return bare


class _Profiles(NamedTuple):
    """Of some pixels, above the ring around them (or below it), in standard errors of the wings."""

    peaks: np.ndarray
    wings: np.ndarray  # the mean of the four nearest pixels, less any that is marked itself
    scatter: np.ndarray  # of the ring, in σ

    @classmethod
    def of(cls, stabilised: np.ndarray, marked: np.ndarray) -> "_Profiles":
        positions = _positions(marked)
        planes, marks = (np.moveaxis(one, -1, 0) for one in (stabilised, marked))
        ring = _around(planes, positions, _RING).astype(float)
        ground = np.median(ring, axis=0)
        counted = ~_around(marks, positions, _NEAREST)
        nearest = np.where(counted, _around(planes, positions, _NEAREST) - ground, 0)
        scatter = np.median(np.abs(ring - ground), axis=0) / NORMAL_MAD
        # The mean of four has half the scatter of a pixel, and the ground adds a little.
        error = 0.6 * np.maximum(scatter, 1)
        peaks, wings = planes[positions] - ground, nearest.sum(axis=0) / counted.sum(axis=0).clip(1)
        return cls(np.maximum(np.abs(peaks) / error, 1), np.sign(peaks) * wings / error, scatter)


def _positions(marked: np.ndarray) -> tuple[np.ndarray, ...]:
    """Those of the `marked` pixels of (..., H, W, C), for planes with the channels first."""
    *others, channels = np.nonzero(marked)
    return channels, *others


def _around(
    planes: np.ndarray, positions: tuple[np.ndarray, ...], offsets: np.ndarray
) -> np.ndarray:
    """The values (offsets, positions) of `planes` (..., H, W), which are mirrored at the border."""
    (*outer, rows, columns), (height, width) = positions, planes.shape[-2:]
    return planes[
        *outer, _mirrored(rows + offsets[:, :1], height), _mirrored(columns + offsets[:, 1:], width)
    ]


def _mirrored(indices: np.ndarray, length: int) -> np.ndarray:
    return np.maximum(length - 1 - np.abs(length - 1 - np.abs(indices)), 0)
