"""What a sensor adds that is no noise: hot and dead pixels, stripes, and a colour mosaic."""

from functools import cache

import numpy as np

# In deviations of the noise. Chance takes a pixel this far past its neighbours once in 10⁹.
_LEAST_EXCESS = 5.5
# Times the range of its neighbours. A star of σ 0.7 pixels, the sharpest that optics give, has 2.8.
_LEAST_SHARPNESS = 4
_AROUND = np.array(
    [(down, across) for down in (-1, 0, 1) for across in (-1, 0, 1) if down or across]
)
_NEXT = (np.s_[..., :-1], np.s_[..., 1:]), (np.s_[..., :-1, :], np.s_[..., 1:, :])
# The highest frequency over the RMS of it and the two beside it. Its mean size is 0.87 in other
# pictures, and at most 1.73.
_STRONG_PATTERN, _PLAIN_PATTERN = 1.15, 1.6
# In standard errors of a sum over cells.
_SURE_PATTERN = 6
_FEWEST_CELLS = 4
# Times the variance by which the halves of the lines differ. Shelves and print stay below this.
_SURE_STRIPES = 2
_FEWEST_LINES = 32
# The median size of a standard normal variable.
MEDIAN_SIZE = 0.6745


def lone_pixels(even: np.ndarray) -> np.ndarray:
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


@cache
def _highest_waves(side: int) -> np.ndarray:
    """Filters (3, 3, side²): the three highest frequencies, and then each moved down two ways."""
    flat, flip = np.ones(side), (-1.0) ** np.arange(side)
    waves = np.stack([np.outer(flip, flat), np.outer(flat, flip), np.outer(flip, flip)])
    slow = 2**0.5 * np.cos(np.pi * (np.arange(side) // 2 + 0.5) * 4 / side)
    return np.stack([waves, waves * slow[:, None], waves * slow]).reshape(3, 3, -1).astype("f4")


def is_mosaic(cells: np.ndarray, area: int) -> bool:
    """Whether grey cells (n, h, w) from `area` pixels repeat every two, as raw ones do."""
    if (apart := min(len(cells), area / np.prod(cells.shape[1:]))) < _FEWEST_CELLS:
        return False
    flat = cells.reshape(len(cells), -1)
    found = _highest_waves(cells.shape[1]) @ (flat - flat[:, :1]).T
    exact, beside = found[0].astype(float), np.mean(found[1:].astype(float) ** 2, axis=0)
    # Over many hues the pattern changes its sign, but it stands out in most cells.
    sizes = np.abs(exact) / np.sqrt((exact**2 + 2 * beside) / 3 + np.finfo(float).tiny)
    # Stripes are the same in a whole line of cells, so for them it is the lines that count.
    chance = 1 / np.sqrt([apart**0.5, apart**0.5, apart])
    seen = sizes.mean(axis=1) > np.minimum(_STRONG_PATTERN + chance, _PLAIN_PATTERN)
    # Over one hue it adds up, even where it is faint or only a few bright cells have it.
    means = flat.mean(axis=1, dtype=float)
    beside = np.maximum(beside, np.median(beside, axis=1, keepdims=True))
    for weights in np.ones(len(cells)), np.maximum(means - np.median(means), 0):
        total = np.abs(exact @ weights)
        sure = total > _SURE_PATTERN * np.sqrt(beside @ weights**2 * len(cells) / apart)
        seen |= sure & (total > np.sqrt(beside) @ weights)
    # Green fills a chequerboard. Stripes and edges raise one of the other two frequencies alone.
    rows, columns, chequer = seen
    return bool(chequer or (rows and columns))


def split_mosaic(pixels: np.ndarray) -> np.ndarray:
    """(..., H, W, 1) as the four channels of a picture of half the size."""
    *planes, height, width, _ = pixels.shape
    widths = [(0, 0)] * len(planes) + [(0, height % 2), (0, width % 2), (0, 0)]
    even = np.pad(pixels, widths, "reflect")
    return np.concatenate([even[..., y::2, x::2, :] for y in (0, 1) for x in (0, 1)], axis=-1)


def join_mosaic(phases: np.ndarray, out: np.ndarray) -> None:
    for at in range(4):
        sites = out[..., at // 2 :: 2, at % 2 :: 2, 0]
        sites[...] = phases[..., : sites.shape[-2], : sites.shape[-1], at]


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
