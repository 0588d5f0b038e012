"""Recognising a raw picture, in which each pixel has seen one colour through a filter."""

import math
from functools import cache

import numpy as np

# The highest frequency over the RMS of it and the two beside it. Its mean size is 0.87 in other
# pictures, and at most 1.73.
_STRONG_PATTERN, _PLAIN_PATTERN = 1.15, 1.6
# In standard errors of a sum over cells.
_SURE_PATTERN = 6
_FEWEST_CELLS = 4
# Layouts wider than Bayer's, with 1 for green: Fujifilm's X-Trans, and the Quad Bayer of phones.
_WIDE_LAYOUTS = (
    np.array([[*row] for row in ("110112", "112110", "201021", "112110", "110112", "021201")], int),
    np.kron([[0, 1], [1, 2]], np.ones((2, 2), int)),
)
# A square of this side holds whole periods of each.
_PERIODS = 12
# The variance between the colours in the median cell, over that between sites of one colour or
# between periods. Noise gives under 1, and stripes or edges along the rows at most 6.5.
_PLAIN_COLOURS = 8
_MOST_CELLS = 96
# In a smaller picture, one of the many positions may fit a few letters by chance.
_LEAST_WIDE_AREA = 64**2


@cache
def _highest_waves(side: int) -> np.ndarray:
    """Filters (3, 3, side²): the three highest frequencies, and then each moved down two ways."""
    flat, flip = np.ones(side), (-1.0) ** np.arange(side)
    waves = np.stack([np.outer(flip, flat), np.outer(flat, flip), np.outer(flip, flip)])
    slow = 2**0.5 * np.cos(np.pi * (np.arange(side) // 2 + 0.5) * 4 / side)
    return np.stack([waves, waves * slow[:, None], waves * slow]).reshape(3, 3, -1).astype("f4")


def is_bayer(cells: np.ndarray, area: int) -> bool:
    """Whether grey cells (n, h, w) from `area` pixels repeat every two pixels."""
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


def wide_layout(cells: np.ndarray, starts: np.ndarray, area: int) -> np.ndarray | None:
    """The colours (p, p) at the picture's corner, if grey cells (n, h, w) show a wide layout.

    `starts` (n, 2) are the places of the cells in the picture, which has `area` pixels.
    """
    if len(cells) < _FEWEST_CELLS or area < _LEAST_WIDE_AREA:
        return None
    some = slice(None, None, -(-len(cells) // _MOST_CELLS))
    cells, starts = cells[some, :_PERIODS, :_PERIODS].astype(float), starts[some]
    ramp = np.arange(_PERIODS) - (_PERIODS - 1) / 2
    down, across = (cells.mean(axis=axis) @ ramp / (ramp @ ramp) for axis in (2, 1))
    cells -= np.outer(down, ramp)[:, :, None] + np.outer(across, ramp)[:, None]
    for layouts, contrasts in _candidates():
        sites = _periods(cells, starts, layouts.shape[1])
        sites -= sites.mean(axis=2, keepdims=True)
        _, periods, size = sites.shape
        each = np.tensordot(contrasts, sites, (2, 2))
        between = periods * (each.mean(axis=3) ** 2).mean(axis=1)
        within = (periods * (sites.mean(axis=1) ** 2).sum(axis=1) - 2 * between) / (size - 3)
        chance = np.maximum(within, each.var(axis=3, ddof=1).mean(axis=1))
        ratios = np.median(between / (chance + np.finfo("f4").eps), axis=1)
        if ratios.max() > _PLAIN_COLOURS:
            return layouts[ratios.argmax()]
    return None


def _periods(cells: np.ndarray, starts: np.ndarray, period: int) -> np.ndarray:
    """(n, periods, p²), with the sites in the order that they have at the picture's corner."""
    rows, columns = (np.arange(_PERIODS) - starts.T[..., None]) % _PERIODS
    aligned = cells[np.arange(len(cells))[:, None, None], rows[:, :, None], columns[:, None]]
    count = _PERIODS // period
    squares = aligned.reshape(-1, count, period, count, period).swapaxes(2, 3)
    return squares.reshape(len(cells), count**2, period**2)


@cache
def _candidates() -> list[tuple[np.ndarray, np.ndarray]]:
    """Each wide layout in every position (k, p, p), and two unit contrasts (k, 2, p²) of each."""
    found = []
    for layout in _WIDE_LAYOUTS:
        moved = np.array([np.roll(layout, shift, (0, 1)) for shift in np.ndindex(layout.shape)])
        colours = moved.reshape(len(moved), 1, -1)
        contrasts = np.concatenate([colours == 1, colours - 1.0], axis=1)
        contrasts -= contrasts.mean(axis=2, keepdims=True)
        found.append((moved, contrasts / np.linalg.norm(contrasts, axis=2, keepdims=True)))
    return found


def split_mosaic(pixels: np.ndarray, period: int = 2) -> np.ndarray:
    """(..., H, W, 1) as a smaller picture with a channel for each site of the layout.

    The last period is filled up from the one before.
    """
    rows, columns = (
        [np.where(at < side, at, at - period).clip(0) for at in _lines(side, period)]
        for side in pixels.shape[-3:-1]
    )
    bands = (pixels.take(down, axis=-3) for down in rows)
    return np.concatenate([band.take(at, axis=-2) for band in bands for at in columns], axis=-1)


def _lines(side: int, period: int) -> np.ndarray:
    return np.arange(period)[:, None] + np.arange(0, side, period)


def join_mosaic(phases: np.ndarray, out: np.ndarray) -> None:
    period = math.isqrt(phases.shape[-1])
    for at in range(period**2):
        sites = out[..., at // period :: period, at % period :: period, 0]
        sites[...] = phases[..., : sites.shape[-2], : sites.shape[-1], at]
