"""Sensor defects, which are not random noise: hot and dead pixels, and row or column stripes.

A pixel is defective if it lies beyond the second highest (or lowest) of its eight neighbours by

    excess > max(5.5 σ, 4 · (second highest − second lowest neighbour))

Stripes are modelled as an independent offset o for each row. The step from one row to the next is
then s = D o + t, with D the difference operator and t the picture's own step. The offsets are the
Wiener estimate  o = v Dᵀ (v D Dᵀ + diag(var t))⁻¹ s,  where v is their variance.
"""

import numpy as np

# In σ. Gaussian noise takes a pixel this far past its neighbours about once in 10⁹.
_MIN_EXCESS = 5.5
# Times the range of its neighbours. A star of σ 0.7 pixels, the sharpest that optics give, has 2.8.
_MIN_SHARPNESS = 4
_NEIGHBOURS = np.array(
    [(down, across) for down in (-1, 0, 1) for across in (-1, 0, 1) if down or across]
)
_ADJACENT = (np.s_[..., :-1], np.s_[..., 1:]), (np.s_[..., :-1, :], np.s_[..., 1:, :])
# Stripes are reported if the variance that both halves of the rows share is this many times the
# variance that they do not. A round figure, above what shelves and lines of print give.
_SURE_STRIPES = 2
# Fewer lines than this give no usable median. A round guess.
_MIN_LINES = 32
# The median of |z| for a standard normal z, so that σ = median |x| / this.
NORMAL_MAD = 0.6745


def defective_pixels(stabilised: np.ndarray) -> np.ndarray:
    """Marks the hot and dead pixels of (..., H, W, C), which has unit noise.

    One neighbour may be defective too. The second term spares anything that came through a lens.
    """
    planes = np.moveaxis(stabilised, -1, 0)
    # For speed, the full test is run only on pixels that are far above (or below) their four
    # nearest neighbours, on balance, on at least two sides.
    sides = np.zeros(planes.shape, np.int8)
    for before, after in _ADJACENT:
        steps = planes[after] - planes[before]
        rises = (steps > _MIN_EXCESS).view(np.int8) - (steps < -_MIN_EXCESS).view(np.int8)
        sides[after] += rises
        sides[before] -= rises
    positions = *outer, rows, columns = np.unravel_index(
        np.flatnonzero(np.abs(sides) > 1), sides.shape
    )
    height, width = planes.shape[-2:]
    around = (
        _mirrored(rows + _NEIGHBOURS[:, :1], height),
        _mirrored(columns + _NEIGHBOURS[:, 1:], width),
    )
    ranked = np.sort(planes[*outer, *around], axis=0)
    excess = np.maximum(planes[positions] - ranked[-2], ranked[1] - planes[positions])
    defective = np.zeros(planes.shape, bool)
    defective[positions] = excess > np.maximum(
        _MIN_EXCESS, _MIN_SHARPNESS * (ranked[-2] - ranked[1])
    )
    return np.moveaxis(defective, 0, -1)


def _mirrored(indices: np.ndarray, length: int) -> np.ndarray:
    return np.maximum(length - 1 - np.abs(length - 1 - np.abs(indices)), 0)


def _steps(plane: np.ndarray) -> np.ndarray:
    """The typical step from each row of (H, W) to the next: the interquartile mean."""
    steps = np.sort(np.diff(plane, axis=0), axis=1)  # NaN sorts last.
    counts = np.isfinite(steps).sum(axis=1)
    means = np.zeros(len(steps))
    for count in np.unique(counts[counts > 0]):
        rows = counts == count
        means[rows] = steps[rows, count // 4 : count - count // 4].mean(axis=1)
    return means


def _row_stripes(plane: np.ndarray) -> tuple[np.ndarray, np.ndarray, float, float]:
    """The steps in the left and the right half; the variance that they share, and the rest."""
    left, right = map(_steps, np.array_split(plane, 2, axis=1))
    # A second difference has 6 times the variance of an offset, and adding the halves makes it 24.
    both, apart = (
        (np.median(np.abs(np.diff(left + sign * right))) / NORMAL_MAD) ** 2 / 24 for sign in (1, -1)
    )
    return left, right, max(both - apart, 0), apart


def stripe_level(plane: np.ndarray) -> float:
    """The RMS offset of the rows of (H, W), in which NaN is invalid; zero unless it is clear."""
    if min(plane.shape) < 3 * _MIN_LINES:
        return 0
    *_, shared, apart = _row_stripes(plane)
    return shared**0.5 if shared > _SURE_STRIPES * apart else 0


def stripes(plane: np.ndarray) -> np.ndarray:
    """The offsets (H, W) of the rows and the columns of a plane, in which NaN is invalid."""
    return _row_offsets(plane)[:, None] + _row_offsets(plane.T)


def _row_offsets(plane: np.ndarray) -> np.ndarray:
    """The Wiener estimate of the offsets, with var t re-estimated locally in each of eight rounds.

    A large step so comes to count as the picture's own, and a horizon is not taken for a stripe.
    """
    from scipy.linalg import solveh_banded
    from scipy.ndimage import gaussian_filter1d

    if min(plane.shape) < _MIN_LINES:
        return np.zeros(len(plane))
    left, right, variance, _ = _row_stripes(plane)
    if variance == 0:
        return np.zeros(len(plane))
    steps = (left + right) / 2
    error = (np.median(np.abs(left - right)) / NORMAL_MAD / 2) ** 2 + variance / 1000
    step_variance = np.full(len(steps), error + variance)
    for _ in range(8):
        bands = [np.full(len(steps), -variance), step_variance + 2 * variance]
        solved = solveh_banded(bands, steps)
        step_variance = error + gaussian_filter1d((step_variance * solved) ** 2, 1.5)
    return -variance * np.diff(solved, prepend=0, append=0)
