"""Salt-and-pepper noise: pixels that are set at random to the least or the greatest value.

Clipping, dark photon counts and print also put many pixels at an end of the range. Impulses differ
in that they lie far from their neighbours with few pixels on the way there, and that they fall
independently of each other, as often in any row or column. The limits are round guesses.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dictlearn_cli.arrays.image import invalid_pixels
from dictlearn_cli.noise.defects import NORMAL_MAD

# A central square of this side is tested. It needs so many impulses, and more levels than a dither.
_SIDE, _MIN_COUNT, _MIN_LEVELS = 256, 24, 16
# A pixel can tell only if its neighbours are so many σ, and this share of the range, from an end.
_MIN_DISTANCE, _MIN_DISTANCE_SHARE = 3, 0.1
# This share of the pixels must be such, and no more than the second share of those are impulses.
_MIN_TELLING, _MAX_RATE = 0.2, 0.4
# This share must lie between the ends. A dark frame of saturated pulses has fewer.
_MIN_INNER = 0.45
# Pixels that go this share of the way to the end are the tail of other noise. Impulses must
# outnumber them by the second number.
_TAIL, _MIN_SPIKE = 0.7, 3
# The counts of rows, of columns and of blocks may have this factor on the variance of chance.
_MAX_DISPERSION = 1.8
# Where more of 5 × 5 pixels are at an end than impulses explain, by so many σ, the scene is there.
_WINDOW, _MAX_CLUSTER = 5, 4


def impulses(pixels: np.ndarray, invalid: np.ndarray | None) -> np.ndarray | None:
    """Marks those of (N, H, W, C), judged from the middle plane. None if there are none."""
    top, left = (max(side - _SIDE, 0) // 2 for side in pixels.shape[1:3])
    square, marks = np.s_[len(pixels) // 2, top : top + _SIDE, left : left + _SIDE], None
    example = pixels[square]
    gaps = invalid_pixels(example, None if invalid is None else invalid[square])
    for channel in range(pixels.shape[3]):
        for end, rate in _rates(example[..., channel], gaps[..., channel]):
            marks = np.zeros(pixels.shape, bool) if marks is None else marks
            for plane, its_marks in zip(pixels[..., channel], marks[..., channel], strict=True):
                its_marks |= _scattered(plane == end, rate)
    return marks if marks is None or invalid is None else marks & ~invalid


def _rates(plane: np.ndarray, gaps: np.ndarray) -> list[tuple[np.generic, float]]:
    """Each end of the range of (H, W) that has impulses, with their share of the pixels."""
    if not len(known := plane[~gaps]) or min(plane.shape) < _WINDOW:
        return []
    ends = known.min(), known.max()
    # For speed: most pictures have no pixel at an end that stands alone in its row.
    at_ends = [(plane == end) & ~gaps for end in ends]
    alone = [np.count_nonzero(at[:, 1:-1] & ~at[:, 2:] & ~at[:, :-2]) for at in at_ends]
    if max(alone) < _MIN_COUNT or len(np.unique(known[::7])) < _MIN_LEVELS:
        return []
    halves = np.where(gaps, np.nan, plane / np.float64(2))  # Their differences cannot overflow.
    unit = ((halves - ends[0] / 2) / (ends[1] / 2 - ends[0] / 2)).astype(np.float32)
    inner = np.where(at_ends[0] | at_ends[1], np.nan, unit)
    lowest, expected, highest = _ranks_of_neighbours(inner)
    residuals = np.abs(inner - expected)
    if np.isfinite(residuals).sum() < _MIN_INNER * len(known):
        return []
    least = max(_MIN_DISTANCE * np.nanmedian(residuals) / NORMAL_MAD, _MIN_DISTANCE_SHARE)
    found = []
    for side, (end, at_end) in enumerate(zip(ends, at_ends, strict=True)):
        distance = 1 - highest if side else lowest
        can_tell = (distance > least) & ~gaps
        hits, tail = at_end & can_tell, can_tell & (np.abs(side - inner) < (1 - _TAIL) * distance)
        count, trials = hits.sum(), can_tell.sum()
        is_spike = max(_MIN_COUNT, _MIN_SPIKE * tail.sum()) <= count < _MAX_RATE * trials
        if is_spike and trials > _MIN_TELLING * len(known) and _is_random(hits, can_tell):
            found.append((end, float(count / trials)))
    return found


def _ranks_of_neighbours(plane: np.ndarray) -> np.ndarray:
    """The least, the median and the greatest (3, H, W) of those of the eight that are not NaN."""
    windows = sliding_window_view(np.pad(plane, 1, constant_values=np.nan), (3, 3))
    ranked = np.sort(np.delete(windows.reshape(*plane.shape, 9), 4, axis=2))  # NaN sorts last.
    counts = np.isfinite(ranked).sum(axis=2)
    ranks = np.stack([0 * counts, counts // 2, counts - 1], axis=2)
    return np.moveaxis(np.take_along_axis(ranked, ranks, axis=2), 2, 0)


def _is_random(hits: np.ndarray, trials: np.ndarray) -> bool:
    """Whether the hits are binomial in rows, columns, and small and large blocks: a χ² test."""
    rate, (rows, columns) = hits.sum() / trials.sum(), np.nonzero(trials)
    blocks = (rows // side * _SIDE + columns // side for side in (2, _SIDE // 8))
    for groups in rows, columns, *blocks:
        counts, expected = np.bincount(groups, hits[trials]), rate * np.bincount(groups)
        chance = expected.sum() * (1 - rate)
        if np.sum((counts - expected) ** 2) >= _MAX_DISPERSION * chance:
            return False
    return True


def _scattered(at_end: np.ndarray, rate: float) -> np.ndarray:
    """The pixels of `at_end` (H, W) that are not in a saturated area or a line of the scene."""
    counts = np.pad(at_end, _WINDOW // 2, "symmetric").view(np.uint8)
    for axis in 0, 1:
        counts = sliding_window_view(counts, _WINDOW, axis).sum(axis=-1, dtype=np.uint8)
    others = (_WINDOW**2 - 1) * rate
    return at_end & (counts <= 3 + others + _MAX_CLUSTER * (others * (1 - rate)) ** 0.5)
