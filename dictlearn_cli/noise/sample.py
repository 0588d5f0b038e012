"""A bounded sample of a picture or a stack: 16×16 cells, by stratified sampling.

Of N possible cells it takes √(256 N), and at most 2,048, so the cost of an estimate is bounded.
Their values are rescaled to about one, so that float32 holds their powers in any units.
"""

from dataclasses import dataclass, replace
from itertools import starmap
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dictlearn_cli.arrays.image import invalid_pixels
from dictlearn_cli.noise.blocks import CELL, Blocks
from dictlearn_cli.noise.defects import defective_pixels
from dictlearn_cli.noise.validity import constant_regions

# Cells overlap if there would be fewer than the first number, all are taken up to the second, and
# never more than the third. Round guesses that trade time against the scatter of the estimate.
_MIN_CELLS, _PLENTY_OF_CELLS, MAX_CELLS = 64, 256, 2048
# A block is used if it has this share of the valid pixels that the best blocks have. A round guess.
_MIN_VALID_SHARE = 0.9
# Gaussian noise spans 4.7 σ in a block. But among sparse counts the range is one photon, and three
# can fall together. With this value a hot pixel must stand out by 5.5 / 1.5, nearly four ranges.
_DEVIATIONS_IN_RANGE = 1.5
# Blocks that touch a constant region are dropped only if this share remains. A round guess.
_MIN_CLEAR_SHARE = 0.5
# A flat cell or block is one at this quantile of the ranges. A round guess.
_FLAT_QUANTILE = 0.2
# In ranges of a flat cell. Values further out count as invalid, so float32 holds their powers.
_FARTHEST = 1e5
# In ranges of a flat cell. A border is further than this from all other values. The empty ground of
# sparse counts, one photon away, and the paper of a drawing are at most 1 from them.
_BORDER_GAP = 1.5
_GOLDEN = (5**0.5 - 1) / 2


class UsableBlocks(NamedTuple):
    blocks: Blocks
    indices: np.ndarray  # (n,): among all the blocks of the sample
    valid_shares: np.ndarray  # (n,)


@dataclass(frozen=True)
class Sample:
    """Pixels are `typical + scale · cells`. Invalid ones hold the mean of their neighbours."""

    cells: np.ndarray  # (n, h, w, C), float32; smaller than 16×16 only if the picture is
    valid: np.ndarray  # (n, h, w, C)
    starts: np.ndarray  # (n, 2): the top and left of each in the frame
    positions: np.ndarray  # (n, 2): their middles, as shares of the frame
    typical: np.ndarray  # (C,)
    scale: np.ndarray  # (C,): the range of a flat cell; zero if all are constant
    area: int  # the pixels of all the planes

    @classmethod
    def of(
        cls,
        planes: np.ndarray,
        invalid: np.ndarray | None = None,
        corners: np.ndarray | None = None,
        frame: tuple[int, ...] | None = None,
        most: int = MAX_CELLS,
    ) -> "Sample":
        """From `planes` (n, H, W, C), which may be regions at `corners` (n, 2) of a `frame`."""
        size = np.minimum(planes.shape[1:3], CELL)
        cells, valid, (numbers, tops, lefts) = _draw_cells(planes, invalid, size, most)
        starts = np.c_[tops, lefts] + (0 if corners is None else corners[numbers])
        positions = ((starts + size / 2) / (frame or planes.shape[1:3])).astype(np.float32)
        channels = zip(cells.swapaxes(0, 1), valid.swapaxes(0, 1), strict=True)
        unit, typical, scale = map(np.array, zip(*starmap(_rescaled, channels), strict=True))
        unit, valid = np.moveaxis(unit, 0, 3), np.moveaxis(valid, 1, 3)
        valid &= np.abs(unit) < _FARTHEST
        valid &= ~_isolated_borders(unit, valid)
        sample = cls(unit, valid, starts, positions, typical, scale, planes[..., 0].size)
        return sample._filled(valid)

    def _filled(self, valid: np.ndarray) -> "Sample":
        if valid.all():
            return self
        widths = (0, 0), (1, 1), (1, 1), (0, 0)
        both = self.cells * valid, valid.astype(np.float32)
        sums, counts = (part.sum(axis=(1, 2), keepdims=True) for part in both)
        cells = np.where(valid, self.cells, sums / np.maximum(counts, 1))
        numbers, rows, columns, channels = np.nonzero(~valid & (counts > 0))
        beside = rows + np.c_[[0, 1, 1, 2]], columns + np.c_[[1, 0, 2, 1]]
        around = np.pad(cells, widths, "reflect")[numbers, *beside, channels]
        cells[numbers, rows, columns, channels] = around.mean(axis=0)
        return replace(self, cells=cells, valid=valid)

    def channels(self, chosen: list[int]) -> "Sample":
        cells, valid = self.cells[..., chosen], self.valid[..., chosen]
        typical, scale = self.typical[chosen], self.scale[chosen]
        return replace(self, cells=cells, valid=valid, typical=typical, scale=scale)

    def flatness(self) -> np.ndarray:
        """How much of the sample is constant, and in how many colours: a screenshot has several."""
        blocks = Blocks.of(self.cells, self.positions)
        valid = Blocks.of(self.valid, self.positions).pixels.all(axis=(0, 1))
        constant = valid & ~np.ptp(blocks.pixels, axis=1).any(axis=0)
        colours = np.unique(blocks.pixels[:, 0, constant].sum(axis=0))
        return np.array([3 * np.sqrt(constant.mean()), 2 * np.log1p(min(len(colours), 8))])

    def blocks(self) -> UsableBlocks:
        """The blocks in which noise can be measured: mostly valid, and not constant."""
        # Before the noise is known, the range of a flat block stands in for it. That of a cell
        # would not do, since on a bad sensor every cell has a hot pixel.
        ranges = np.ptp(Blocks.of(self.cells, self.positions).pixels, axis=1)
        flat = np.array([_flat_range(one) if one.any() else 1 for one in ranges], np.float32)
        sample = self._filled(
            self.valid & ~defective_pixels(self.cells * (_DEVIATIONS_IN_RANGE / flat))
        )
        blocks = Blocks.of(sample.cells, self.positions)
        shares = np.ones(len(blocks), np.float32)
        if not sample.valid.all():
            shares = Blocks.of(sample.valid, self.positions).means.min(axis=0)
        usable = np.ptp(blocks.pixels, axis=1).any(axis=0) & (shares > 0)
        if usable.any():
            usable &= shares >= _MIN_VALID_SHARE * np.quantile(shares[usable], 0.75)
        # A block that is partly constant understates the noise. But drawings and sparse counts
        # have few others.
        if (constant := constant_regions(self.cells)).any():
            clear = usable & ~Blocks.of(constant, self.positions).pixels.all(axis=0).any(axis=0)
            usable = clear if clear.sum() > _MIN_CLEAR_SHARE * usable.sum() else usable
        chosen = np.flatnonzero(usable)
        return UsableBlocks(blocks[chosen], chosen, shares[chosen])


def _isolated_borders(cells: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Marks the least or the greatest value, if it fills a region and no other value is near it.

    Unlike `constant_regions`, this also finds the border in a cell that holds only a sliver of it.
    """
    found = np.zeros_like(valid)
    for at in range(cells.shape[-1]):
        channel = cells[..., at]
        if not len(values := channel[valid[..., at]]):
            continue
        for end in values.min(), values.max():
            gaps = np.abs(values - end)
            if np.array_equal(gaps > 0, gaps > _BORDER_GAP) and gaps.any():
                at_end = channel == end
                constant = constant_regions(np.where(at_end, channel, np.nan)[..., None])
                found[..., at] |= at_end & constant.any()
    return found


def _rescaled(cells: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, float, float]:
    """Cells (n, h, w) of one channel with a robust zero and unit, and those two.

    Values are halved first, so that their differences cannot overflow.
    """
    halves = np.where(valid, cells, np.nan).reshape(len(cells), -1) / np.float64(2)
    low, high = np.fmin.reduce(halves, axis=1), np.fmax.reduce(halves, axis=1)
    if not (varying := high > low).any():
        return np.zeros(cells.shape, np.float32), 2 * np.nan_to_num(np.fmin.reduce(low)), 0
    ranges = (high - low)[varying]
    unit = _flat_range(ranges)
    middle = np.quantile(low[varying][ranges <= unit], 0.5, method="lower")
    with np.errstate(over="ignore"):
        rescaled = np.fmax(((halves - middle) / unit).clip(None, _FARTHEST), -_FARTHEST)
    return rescaled.astype(np.float32).reshape(cells.shape), 2 * middle, 2 * unit


def _flat_range(ranges: np.ndarray) -> float:
    return float(np.quantile(ranges[ranges > 0], _FLAT_QUANTILE, method="lower"))


def _draw_cells(
    planes: np.ndarray, invalid: np.ndarray | None, size: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray, tuple[np.ndarray, ...]]:
    """Cells (n, C, h, w), which of their pixels are valid, and the plane, top and left of each."""
    room = np.array(planes.shape[1:3]) - size
    grid = room // size + 1
    while len(planes) * grid.prod() < _MIN_CELLS and (grid <= room // 2).any():
        grid = np.minimum(grid + 1, room // 2 + 1)
    starts = [np.arange(n) * free // max(n - 1, 1) for n, free in zip(grid, room, strict=True)]

    def among(candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray, tuple[np.ndarray, ...]]:
        wanted = min(len(candidates), int((len(candidates) * _PLENTY_OF_CELLS) ** 0.5), most)
        # One from each stratum. The golden ratio moves it within the stratum, so that the sample
        # cannot lock on to a period of the picture.
        steps = np.arange(wanted)
        chosen = candidates[((steps + steps * _GOLDEN % 1) * len(candidates) / wanted).astype(int)]
        numbers, rows, columns = np.unravel_index(chosen, (len(planes), *grid))
        # Cells are moved off the grid, since JPEG's own blocks are smoother than those that
        # straddle them. They start at even pixels, which keeps the phase of a Bayer pattern.
        tops = (starts[0][rows] + 2 * (steps % 4) - 2).clip(0, room[0]) // 2 * 2
        lefts = (starts[1][columns] + 2 * (steps // 4 % 4) - 2).clip(0, room[1]) // 2 * 2

        def cut(array: np.ndarray) -> np.ndarray:
            return sliding_window_view(array, tuple(size), axis=(1, 2))[numbers, tops, lefts]

        cells = cut(planes)
        valid = ~invalid_pixels(cells, None if invalid is None else cut(invalid))
        return cells, valid, (numbers, tops, lefts)

    cells, valid, _ = found = among(everywhere := np.arange(len(planes) * grid.prod()))
    varying = _changes(cells.swapaxes(1, 3), valid.swapaxes(1, 3)).any(axis=(1, 2, 3))
    if varying.sum() >= _MIN_CELLS or len(cells) == len(everywhere):
        return found
    # The sample is mostly constant or invalid. Scan every pixel, and sample the cells that vary.
    changes = _changes(planes, ~invalid_pixels(planes, invalid))
    for axis, firsts in enumerate(starts, 1):
        changes = np.logical_or.reduceat(changes, firsts, axis=axis)
    return among(np.flatnonzero(changes.any(axis=3))) if changes.any() else found


def _changes(pixels: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Where a valid pixel of (n, H, W, C) differs from a valid one below it."""
    changes = np.zeros(pixels.shape, bool)
    changes[:, :-1] = (pixels[:, 1:] != pixels[:, :-1]) & valid[:, 1:] & valid[:, :-1]
    return changes
