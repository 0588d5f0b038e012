"""Which pixels hold no noise to measure or to remove."""

import numpy as np

# Noise leaves no such square or line constant, unless it is weaker than one step or one photon.
_SQUARE, _LINE = 6, 32
# How far a constant area is followed into corners that neither fits.
_INTO_CORNERS = 7
_MOST_LEVELS = 32
# Steps between the levels of counts differ by less than this share, even after rounding.
_EVEN_STEPS = 0.15
# Under a tone curve only neighbouring steps are so alike, as fewer than these may be by chance.
_FEWEST_TONES = 7
# The share of the lines that repeat the last, in a picture whose pixels are squares of 3×3 or more.
_REPEATS = 0.6


def invalid_pixels(pixels: np.ndarray, invalid: np.ndarray | None) -> np.ndarray:
    """What is declared `invalid`, and every value that is not finite, in the shape of `pixels`."""
    unknown = ~np.isfinite(pixels)
    return unknown if invalid is None else unknown | invalid


def constant_regions(pixels: np.ndarray) -> np.ndarray:
    """Those of (..., H, W, C) in a constant square or line: mats, frames and burnt-out areas."""
    planes = np.moveaxis(pixels, (-3, -2), (0, 1))
    down, across = planes[1:] == planes[:-1], _turned(planes[:, 1:] == planes[:, :-1])
    marked = np.zeros_like(planes, bool)
    ways = (marked, down), (_turned(marked), across)
    rows = _turned(_all_of(across, _SQUARE - 1))
    squares = _all_of(rows, _SQUARE) & _all_of(down, _SQUARE - 1)[:, : rows.shape[1]]
    if squares.any():
        marked |= _turned(_spread(_turned(_spread(squares, _SQUARE)), _SQUARE))
    for marks, same in ways:
        if (lines := _all_of(same, _LINE - 1)).any():
            marks |= _spread(lines, _LINE)
    for marks, same in ways * _INTO_CORNERS if marked.any() else ():
        marks[1:] |= marks[:-1] & same
        marks[:-1] |= marks[1:] & same
    return np.moveaxis(marked, (0, 1), (-3, -2))


def _turned(array: np.ndarray) -> np.ndarray:
    return array.swapaxes(0, 1)


def _all_of(flags: np.ndarray, count: int) -> np.ndarray:
    """Whether the `count` flags from each on, along the first axis, are all set."""
    covered = 1
    while step := min(covered, count - covered):
        flags, covered = flags[step:] & flags[:-step], covered + step
    return flags


def _spread(starts: np.ndarray, count: int) -> np.ndarray:
    """The runs of `count` along the first axis that begin at `starts`."""
    widths = [(count - 1, count - 1)] + [(0, 0)] * (starts.ndim - 1)
    return ~_all_of(~np.pad(starts, widths), count)


def is_drawn(cells: np.ndarray, valid: np.ndarray) -> bool:
    """Whether cells (n, h, w, C) have a few levels only, and are no counts.

    Such a picture may have the very statistics of noise, but no sensor gives it.
    """
    channels = [cells[..., at][valid[..., at]] for at in range(cells.shape[-1])]
    if any(len(np.unique(one[:: len(one) // 512 + 1])) > _MOST_LEVELS for one in channels):
        return False
    return all(map(_is_palette, channels)) or (_repeats(cells) and _repeats(cells.swapaxes(1, 2)))


def _is_palette(values: np.ndarray) -> bool:
    """Two levels, or a few that are not spaced as counts are, with a tone curve or without."""
    steps = np.diff(np.unique(values))
    if len(steps) < 2 or len(steps) >= _MOST_LEVELS:
        return len(steps) < 2
    alike = np.abs(steps / steps[:, None] - 1) < _EVEN_STEPS
    gradual = len(steps) >= _FEWEST_TONES and np.diagonal(alike, 1).mean() > 2 / 3
    return bool(alike.mean(axis=1).max() < 0.5 and not gradual)


def _repeats(cells: np.ndarray) -> bool:
    lines = cells[:: len(cells) // 64 + 1]
    lively = (lines != lines[:, :, :1]).any(axis=(2, 3))[:, 1:]
    same = (lines[:, 1:] == lines[:, :-1]).all(axis=(2, 3))
    return bool(np.sum(same & lively) > _REPEATS * lively.sum())
