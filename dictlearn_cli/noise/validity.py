"""Pixels that hold no noise to measure or remove: constant, or of two levels."""

import numpy as np

# Noise leaves no such square or line constant, unless it is under one grey level or one photon.
# Round guesses: smaller ones find thinner borders, but more often match faint noise by chance.
_SQUARE, _LINE = 6, 32
# The steps by which a constant region grows into corners where no square fits. A round guess.
_INTO_CORNERS = 7


def constant_regions(pixels: np.ndarray) -> np.ndarray:
    """Marks the constant borders, padding and saturated areas of (..., H, W, C).

    They are the constant squares and lines, and the equal pixels that adjoin those.
    """
    planes = np.moveaxis(pixels, (-3, -2), (0, 1))
    down, across = planes[1:] == planes[:-1], _transposed(planes[:, 1:] == planes[:, :-1])
    marked = np.zeros_like(planes, bool)
    ways = (marked, down), (_transposed(marked), across)
    rows = _transposed(_erode(across, _SQUARE - 1))
    squares = _erode(rows, _SQUARE) & _erode(down, _SQUARE - 1)[:, : rows.shape[1]]
    if squares.any():
        marked |= _transposed(_dilate(_transposed(_dilate(squares, _SQUARE)), _SQUARE))
    for marks, same in ways:
        if (lines := _erode(same, _LINE - 1)).any():
            marks |= _dilate(lines, _LINE)
    for marks, same in ways * _INTO_CORNERS if marked.any() else ():
        marks[1:] |= marks[:-1] & same
        marks[:-1] |= marks[1:] & same
    return np.moveaxis(marked, (0, 1), (-3, -2))


def empty_ground(pixels: np.ndarray, constant: np.ndarray) -> np.ndarray:
    """Those `constant` regions of (..., H, W, C) that are the pixels with no photon, and no border.

    They have the least value. And the pixels that touch them are mostly lone ones, with that value
    on the opposite side too, where those beside a border have the picture there.
    """
    least = pixels == np.fmin.reduce(pixels, axis=tuple(range(pixels.ndim - 1)))
    ground, lone, touching = least & constant, 0, 0
    for axis in -3, -2:
        grounds, leasts = np.moveaxis(ground, axis, 0), np.moveaxis(least, axis, 0)
        for before, after in (np.s_[:-2], np.s_[2:]), (np.s_[2:], np.s_[:-2]):
            rim = (grounds[before] & ~leasts[1:-1]).reshape(-1, pixels.shape[-1])
            touching += rim.sum(axis=0)
            lone += (rim & leasts[after].reshape(rim.shape)).sum(axis=0)
    return ground & (2 * lone > touching)


def _transposed(array: np.ndarray) -> np.ndarray:
    return array.swapaxes(0, 1)


def _erode(flags: np.ndarray, count: int) -> np.ndarray:
    """Whether the `count` flags from each on, along the first axis, are all set."""
    covered = 1
    while step := min(covered, count - covered):
        flags, covered = flags[step:] & flags[:-step], covered + step
    return flags


def _dilate(starts: np.ndarray, count: int) -> np.ndarray:
    """The runs of `count` along the first axis that begin at `starts`."""
    widths = [(count - 1, count - 1)] + [(0, 0)] * (starts.ndim - 1)
    return ~_erode(~np.pad(starts, widths), count)


def is_bilevel(cells: np.ndarray, valid: np.ndarray) -> bool:
    """Whether cells (n, h, w, C) have two levels at most in each channel, as a mask has."""
    channels = (cells[..., at][valid[..., at]] for at in range(cells.shape[-1]))
    return all(not one.size or np.all((one == one.min()) | (one == one.max())) for one in channels)
