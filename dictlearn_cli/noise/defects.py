"""What a sensor adds that is no noise: hot and dead pixels, and stripes."""

import numpy as np

# In deviations of the noise. Chance takes a pixel this far past its neighbours once in 10⁹.
_LEAST_EXCESS = 5.5
# Times the range of its neighbours. A star of σ 0.7 pixels, the sharpest that optics give, has 2.8.
_LEAST_SHARPNESS = 4
_AROUND = np.array(
    [(down, across) for down in (-1, 0, 1) for across in (-1, 0, 1) if down or across]
)
_NEXT = (np.s_[..., :-1], np.s_[..., 1:]), (np.s_[..., :-1, :], np.s_[..., 1:, :])
# Times the variance by which the halves of the lines differ. Shelves and print stay below this.
_SURE_STRIPES = 2
_FEWEST_LINES = 32
# The median size of a standard normal variable.
MEDIAN_SIZE = 0.6745


def defective_pixels(even: np.ndarray) -> np.ndarray:
    """Marks the hot and dead pixels of (..., H, W, C), which has unit noise.

    They stand out from their neighbours, one of which may be bad too, by more than noise does and
    more sharply than anything that came through a lens.
    """
    planes = np.moveaxis(even, -1, 0)
    # For speed, only those are looked at which stand out from more sides than they sink from.
    sides = np.zeros(planes.shape, np.int8)
    for before, after in _NEXT:
        steps = planes[after] - planes[before]
        rises = (steps > _LEAST_EXCESS).view(np.int8) - (steps < -_LEAST_EXCESS).view(np.int8)
        sides[after] += rises
        sides[before] -= rises
    places = *outer, rows, columns = np.unravel_index(
        np.flatnonzero(np.abs(sides) > 1), sides.shape
    )
    height, width = planes.shape[-2:]
    around = _mirrored(rows + _AROUND[:, :1], height), _mirrored(columns + _AROUND[:, 1:], width)
    ranked = np.sort(planes[*outer, *around], axis=0)
    excess = np.maximum(planes[places] - ranked[-2], ranked[1] - planes[places])
    lone = np.zeros(planes.shape, bool)
    lone[places] = excess > np.maximum(_LEAST_EXCESS, _LEAST_SHARPNESS * (ranked[-2] - ranked[1]))
    return np.moveaxis(lone, 0, -1)


def _mirrored(indices: np.ndarray, length: int) -> np.ndarray:
    return np.maximum(length - 1 - np.abs(length - 1 - np.abs(indices)), 0)


def _steps(plane: np.ndarray) -> np.ndarray:
    """The typical step from each row of (H, W) to the next: the mean of the middle half."""
    steps = np.sort(np.diff(plane, axis=0), axis=1)  # NaN sorts last.
    counts = np.isfinite(steps).sum(axis=1)
    means = np.zeros(len(steps))
    for count in np.unique(counts[counts > 0]):
        rows = counts == count
        means[rows] = steps[rows, count // 4 : count - count // 4].mean(axis=1)
    return means


def _row_stripes(plane: np.ndarray) -> tuple[np.ndarray, np.ndarray, float, float]:
    """The steps in each half of the rows, and the variance of shared offsets and of the rest."""
    left, right = map(_steps, np.array_split(plane, 2, axis=1))
    # The change of a step has six times an offset's variance, and a sum of two four times that.
    both, apart = (
        (np.median(np.abs(np.diff(left + sign * right))) / MEDIAN_SIZE) ** 2 / 24
        for sign in (1, -1)
    )
    return left, right, max(both - apart, 0), apart


def stripe_level(plane: np.ndarray) -> float:
    """The RMS offset of the rows of (H, W), in which NaN is invalid; zero unless that is sure."""
    if min(plane.shape) < 3 * _FEWEST_LINES:
        return 0
    *_, shared, apart = _row_stripes(plane)
    return shared**0.5 if shared > _SURE_STRIPES * apart else 0


def stripes(plane: np.ndarray) -> np.ndarray:
    """The offsets (H, W) of the rows and the columns of a plane, in which NaN is invalid."""
    return _row_offsets(plane)[:, None] + _row_offsets(plane.T)


def _row_offsets(plane: np.ndarray) -> np.ndarray:
    """Split the steps between rows into independent offsets and the picture's own steps.

    The latter are heavy-tailed, so an edge across the whole picture stays an edge.
    """
    from scipy.linalg import solveh_banded
    from scipy.ndimage import gaussian_filter1d

    if min(plane.shape) < _FEWEST_LINES:
        return np.zeros(len(plane))
    left, right, variance, _ = _row_stripes(plane)
    if variance == 0:
        return np.zeros(len(plane))
    steps = (left + right) / 2
    error = (np.median(np.abs(left - right)) / MEDIAN_SIZE / 2) ** 2 + variance / 1000
    own = np.full(len(steps), error + variance)
    for _ in range(8):
        bands = [np.full(len(steps), -variance), own + 2 * variance]
        solved = solveh_banded(bands, steps)
        own = error + gaussian_filter1d((own * solved) ** 2, 1.5)
    return -variance * np.diff(solved, prepend=0, append=0)
