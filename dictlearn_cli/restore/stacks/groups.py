"""One pass of video NL-Bayes (Arias and Morel 2018) over a scene.

Similar patches are grouped across planes (`matching.py`), each group is Wiener-filtered
(`ridge.py`), and every pixel becomes a weighted mean of all its estimates.
"""

from typing import NamedTuple

import numpy as np

from dictlearn_cli.compute.parallel import map_in_order
from dictlearn_cli.compute.simd import LANES, aligned_zeros
from dictlearn_cli.restore.stacks.cells import CELL
from dictlearn_cli.restore.stacks.matching import COLUMNS, ROWS, WIDTH, find_groups
from dictlearn_cli.restore.stacks.ridge import filter_groups

# Rows for each call on a thread. It fixes the order in which sums are taken.
_ROWS_PER_TASK = 32
# The β of the Kaiser window that weighs a patch's middle above its rim, as in BM3D.
_TAPER = 2
# The pilot's weight in the mean: so small that it matters only where no group was filtered.
_PILOT_WEIGHT = np.float32(1e-3)


class Grouping(NamedTuple):
    depth: int  # a patch's planes
    height: int  # its rows; depth × height is a multiple of 4
    size: int  # the patches in a group; a multiple of 32
    reach: int  # the planes that are searched each way
    coded: bool  # which filter of `ridge.py`
    strength: float  # its λ, in units of the λ that would be right for a perfect pilot


def group_pass(
    noisy: np.ndarray,
    pilot: np.ndarray,
    variances: np.ndarray,
    path: np.ndarray,
    grouping: Grouping,
    threads: int,
    wanted: np.ndarray | None = None,
) -> np.ndarray:
    """A better estimate of `noisy` (C, N, H, W) than `pilot`, whose first channel picks the groups.

    `variances` (C,) are the noise's, and `path` (N, 2) is the scene's offset in each plane.
    Groups are formed only for the `wanted` cells, if those are given.
    """
    depth, height, size, reach, coded, strength = grouping
    count, rows, columns = noisy.shape[1:]
    if count < depth or rows < height + ROWS or columns < WIDTH + COLUMNS:
        return pilot.copy()
    guide, references = np.ascontiguousarray(pilot[0]), _references(noisy.shape[1:], grouping)
    if wanted is not None:
        middles = references + np.array([depth, height, WIDTH]) // 2
        references = references[wanted[*(middles // (1, CELL, CELL)).T]]
    length = depth * height * WIDTH
    ridges = np.float32(strength * (size if coded else length)) * variances.astype(np.float32)
    taper = np.tile(np.outer(np.kaiser(height, _TAPER), np.kaiser(WIDTH, _TAPER)).ravel(), depth)
    taper = np.pad(taper, (0, LANES)).astype(np.float32)

    def filter_band(top: int) -> tuple[slice, np.ndarray]:
        chosen = references[(top <= references[:, 1]) & (references[:, 1] < top + _ROWS_PER_TASK)]
        planes, tops, lefts = find_groups(guide, path, chosen, depth, height, reach, size).T
        band = slice(tops.min(), tops.max() + height)
        shape = count, band.stop - band.start, columns
        members = np.ravel_multi_index((planes.T, tops.T - band.start, lefts.T), shape).copy()
        starts = (np.arange(depth)[:, None] * shape[1] + np.arange(height)).ravel() * columns
        work = aligned_zeros((4, size + 1, length)), aligned_zeros((3, size, size))
        images = np.zeros((2, np.prod(shape) + LANES), np.float32)
        totals = np.zeros((2, len(noisy), images.shape[1]), np.float32)
        for channel, ridge in enumerate(ridges):
            for flat, source in zip(images, (noisy, pilot), strict=True):
                flat[:-LANES].reshape(shape)[:] = source[channel, :, band]
            filter_groups(*images, members, starts, taper, ridge, coded, *totals[:, channel], *work)
        return band, totals[..., :-LANES].reshape(2, -1, *shape)

    sums, weights = pilot * _PILOT_WEIGHT, np.full_like(pilot, _PILOT_WEIGHT)
    bands = np.unique(references[:, 1] // _ROWS_PER_TASK) * _ROWS_PER_TASK
    for band, totals in map_in_order(filter_band, bands, threads):
        sums[:, :, band] += totals[0]
        weights[:, :, band] += totals[1]
    sums /= weights
    return sums


def _references(shape: tuple[int, ...], grouping: Grouping) -> np.ndarray:
    """Corners (groups, 3) of patches that tile the scene, each layer offset from the last."""
    count, rows, columns = shape
    corners = []
    for number, plane in enumerate(_starts(count - grouping.depth, grouping.depth, 0)):
        tops = _starts(rows - grouping.height, grouping.height, number * grouping.height // 2)
        lefts = _starts(columns - WIDTH, WIDTH, number * WIDTH // 2 + number // 2)
        corners.append(np.stack(np.meshgrid([plane], tops, lefts), axis=-1).reshape(-1, 3))
    return np.concatenate(corners)


def _starts(last: int, step: int, offset: int) -> np.ndarray:
    return np.unique(np.r_[0, offset % step : last : step, last])
