"""Detecting a colour filter array (CFA): a raw picture in which each pixel has seen one colour.

A Bayer pattern repeats every 2 pixels, so it puts power at exactly the Nyquist frequencies
(Alleysson, Süsstrunk and Hérault, "Linear demosaicing inspired by the human
visual system", 2005). Wider layouts are found by an analysis of variance over the sites of a
period: the variance between colours is compared with the variance within them.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from dictlearn_cli.noise.blocks import CELL
from dictlearn_cli.noise.sample import Sample

# Filters that give the amplitudes of the three Nyquist waves in 4 × 4 pixels, whatever their slope.
_FLAT, _FLIP = np.array([[1, 3, 3, 1], [1, -3, 3, -1]], np.float32) / 8
_NYQUIST = np.array([np.kron(_FLIP, _FLAT), np.kron(_FLAT, _FLIP), np.kron(_FLIP, _FLIP)])
# In standard errors. A Gaussian exceeds this about seven times in 10⁶.
_SURE_PATTERN = 4.5
# Demosaicing leaves a trace of the pattern. So it must also be this share of the brightness above
# the darkest square, or the second share of a flat cell's range. In simulations, nearly all traces
# had less of both, and mosaics had over 0.09 of the brightness.
_MIN_CONTRAST, _PLAIN_AMPLITUDE = 0.06, 0.2
# Fewer cells than this give no evidence. A round guess.
_MIN_CELLS = 4
# Layouts wider than Bayer's, with 1 for green: Fujifilm's X-Trans, and the Quad Bayer of phones.
_WIDE_LAYOUTS = (
    np.array([[*row] for row in ("110112", "112110", "201021", "112110", "110112", "021201")], int),
    np.kron([[0, 1], [1, 2]], np.ones((2, 2), int)),
)
# The periods of other layouts that are looked for, as in multispectral cameras.
_OTHER_PERIODS = 3, 4, 5
# The variance between the colours in the median cell, over that between sites of one colour or
# between periods. Noise gives under 1, and stripes or edges along the rows at most 6.5.
_PLAIN_COLOURS = 8
# Cells in which wide layouts are sought. A round guess that keeps the search quick.
_MAX_CELLS = 48
_TINY = np.finfo(np.float32).eps
# In a smaller picture, one of the many shifts of a layout may fit print by chance. A round guess.
_MIN_WIDE_AREA = 64**2


class CFA(NamedTuple):
    bayer: bool = False
    layout: np.ndarray | None = None  # of a wider one: the colours (p, p) at the picture's corner


def detect_cfa(sample: Sample) -> CFA:
    """A raw picture is grey, though it may be stored in several equal channels."""
    cells = sample.cells
    if cells.shape[1:3] != (CELL, CELL) or (cells[..., 1:] != cells[..., :1]).any():
        return CFA()
    whole = np.flatnonzero(sample.valid.mean(axis=(1, 2, 3)) > 0.9)
    if len(whole) >= _MIN_CELLS and sample.area >= _MIN_WIDE_AREA:
        chosen = whole[:: len(whole) // _MAX_CELLS + 1]
        for find in _known_layout, _other_layout:
            if (layout := find(cells[chosen, ..., 0], sample.starts[chosen])) is not None:
                return CFA(layout=layout)
    return CFA(bayer=_is_bayer(cells[whole, ..., 0], sample.starts[whole], sample.area))


def _is_bayer(cells: np.ndarray, starts: np.ndarray, area: int) -> bool:
    """Whether grey cells (n, 16, 16) from `area` pixels repeat every two pixels."""
    if (independent := min(len(cells), area / CELL**2)) < _MIN_CELLS:
        return False
    squares = cells.reshape(-1, CELL // 4, 4, CELL // 4, 4).swapaxes(2, 3).reshape(-1, 16)
    amplitudes = (_NYQUIST @ (squares - squares[:, :1]).T).astype(float)
    means = squares.mean(axis=1, dtype=float)
    brightness = means - means.min()
    # Squares of one row share its stripes, so for the wave down the rows they count as one.
    places = starts[:, :, None] // 4 + np.indices((CELL // 4,) * 2).reshape(2, -1)
    clusters = places[:, 0].ravel(), places[:, 1].ravel(), np.arange(len(squares))
    # The pattern adds up over the squares, and noise does not: a t-test. The second sum is weighted
    # by brightness, for a dark picture in which only a few squares show the pattern.
    detected = np.zeros(3, bool)
    for weights in np.ones_like(means), np.maximum(means - np.median(means), 0) ** 0.5:
        weights = weights / (weights.sum() + _TINY)
        mean = amplitudes @ weights
        residuals = map(np.bincount, clusters, weights * (amplitudes - mean[:, None]))
        errors = np.sqrt([one @ one * len(cells) / independent for one in residuals])
        least = min(_MIN_CONTRAST * (brightness @ weights), _PLAIN_AMPLITUDE)
        detected |= (np.abs(mean) > _SURE_PATTERN * errors) & (np.linalg.norm(mean) > least)
    # Green fills a chequerboard. Stripes and edges raise one of the other two frequencies alone.
    rows, columns, chequer = detected
    return bool(chequer or (rows and columns))


def _known_layout(cells: np.ndarray, starts: np.ndarray) -> np.ndarray | None:
    """The shift of one of `_WIDE_LAYOUTS` that explains the cells, if there is one."""
    for layouts, contrasts in _candidates():
        sites = _periods(cells, starts, layouts.shape[1])
        _, periods, size = sites.shape
        # The periods come first, since sums along a short last axis are slow.
        each = contrasts.reshape(-1, size) @ sites.transpose(1, 2, 0)
        each = each.reshape(periods, len(layouts), 2, -1)
        between = periods * (each.mean(axis=0) ** 2).mean(axis=1)
        within = (periods * (sites.mean(axis=1) ** 2).sum(axis=1) - 2 * between) / (size - 3)
        chance = np.maximum(within, each.var(axis=0, ddof=1).mean(axis=1))
        ratios = np.median(between / (chance + _TINY), axis=1)
        if ratios.max() > _PLAIN_COLOURS:
            return layouts[ratios.argmax()]
    return None


def _other_layout(cells: np.ndarray, starts: np.ndarray) -> np.ndarray | None:
    """A layout with its own colour at every site. Stripes and Bayer's are subtracted first."""
    for period in _OTHER_PERIODS:
        squares = _periods(cells, starts, period) @ _without_stripes(period)
        # The median over cells: a CFA has the same phase in all of them, unlike print or fabric.
        shared = np.median(squares.mean(axis=1), axis=0)
        chance = np.median(squares.var(axis=1, ddof=1).mean(axis=1)) / squares.shape[1]
        if np.mean(shared**2) > _PLAIN_COLOURS * (chance + _TINY):
            return np.arange(period**2).reshape(period, period)
    return None


@cache
def _without_stripes(period: int) -> np.ndarray:
    """The projection (p², p²) that removes the means of rows and columns, and Bayer's pattern."""
    squares = np.eye(period**2).reshape(-1, period, period)
    for axis in 1, 2:
        squares = squares - squares.mean(axis=axis, keepdims=True)
    if period == 4:
        squares -= np.tile(squares.reshape(-1, 2, 2, 2, 2).mean(axis=(1, 3)), (2, 2))
    return squares.reshape(period**2, -1)


def _periods(cells: np.ndarray, starts: np.ndarray, period: int) -> np.ndarray:
    """Cells as (n, periods, p²), less their mean and slope, in phase with the picture's corner."""
    slopes, places = _geometry(period)
    side = CELL // period * period
    flat = cells[:, :side, :side].reshape(len(cells), -1)
    flat = flat - flat @ slopes.T @ slopes
    sites = flat.take(places[*starts.T % period] + side**2 * np.arange(len(cells))[:, None, None])
    return sites - sites @ np.full((period**2, 1), period**-2)


@cache
def _geometry(period: int) -> tuple[np.ndarray, np.ndarray]:
    """For a flattened cell of whole periods: its two unit slopes, and where its sites lie.

    Those are (p, p, periods, p²), by the row and the column of the period at which the cell starts.
    """
    count = CELL // period
    numbers = np.arange((side := count * period) ** 2).reshape(side, side)
    slopes = np.indices(numbers.shape).reshape(2, -1) - (side - 1) / 2
    moved = np.array([np.roll(numbers, start, (0, 1)) for start in np.ndindex(period, period)])
    places = moved.reshape(period, period, count, period, count, period).swapaxes(3, 4)
    return slopes / np.linalg.norm(slopes[0]), places.reshape(period, period, count**2, -1)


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


def split_cfa(pixels: np.ndarray, period: int = 2) -> np.ndarray:
    """The first channel of (..., H, W, C) as a smaller picture, with a channel for each site.

    An incomplete last period is filled from the one before.
    """
    rows, columns = (
        [np.where(at < side, at, at - period).clip(0) for at in _lines(side, period)]
        for side in pixels.shape[-3:-1]
    )
    bands = (pixels[..., :1].take(down, axis=-3) for down in rows)
    return np.concatenate([band.take(at, axis=-2) for band in bands for at in columns], axis=-1)


def _lines(side: int, period: int) -> np.ndarray:
    return np.arange(period)[:, None] + np.arange(0, side, period)


def join_cfa(phases: np.ndarray, out: np.ndarray) -> None:
    """The inverse of `split_cfa`, written to every channel of `out`."""
    period = math.isqrt(phases.shape[-1])
    for at in range(period**2):
        sites = out[..., at // period :: period, at % period :: period, :]
        sites[...] = phases[..., : sites.shape[-3], : sites.shape[-2], at, None]
