"""The filter of one group of patches that span several planes.

With the group's patches as the rows of P in a pilot estimate and of Y in the noisy stack, both less
their mean patch, and K = PPᵀ + λI, there are two Wiener filters:

    X = P Pᵀ K⁻¹ Y      each patch is a mix of the noisy ones, as in NL-Ridge
    X = Y Pᵀ K⁻¹ P      each is coded with the pilot's as its atoms, as in video NL-Bayes

Both invert a matrix of the group's size, however many pixels a patch has. Their errors differ, so
it pays to average them. See Herbreteau and Kervrann (2022), and Arias and Morel (2018).
"""

from typing import Any

import numpy as np

from dictlearn_cli.compute.compiled import kernel, loop
from dictlearn_cli.compute.simd import (
    LANES,
    item,
    lane_numbers,
    load,
    select,
    splat,
    store,
    sum_lanes,
)
from dictlearn_cli.restore.stacks.matching import WIDTH

# Past this ratio of K's trace to λ, the pilot is kept. The ratio bounds K's condition number, so
# the inverse in float32 could then be wrong by 4%.
_LARGEST_TRACE = 3e5


def ridge_estimates(noisy: np.ndarray, pilot: np.ndarray, ridge: float, coded: bool) -> np.ndarray:
    """The formulas in NumPy, for patches as rows."""
    mean = noisy.mean(axis=0)
    y, p = noisy - mean, pilot - pilot.mean(axis=0)
    inverse = np.linalg.inv(p @ p.T + ridge * np.eye(len(p)))
    return mean + (y @ p.T @ inverse @ p if coded else p @ p.T @ inverse @ y)


@kernel
def filter_groups(
    noisy: np.ndarray,
    pilot: np.ndarray,
    members: np.ndarray,
    rows: np.ndarray,
    taper: np.ndarray,
    ridge: np.float32,
    coded: bool,
    sums: np.ndarray,
    weights: np.ndarray,
    patches: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Add every member's estimate, weighted, to `sums`, and its weight to `weights`.

    The four images are flat, with `LANES` to spare at the end. A patch is `WIDTH` pixels from each
    of `rows` after a member. With groups of k patches of n pixels, both multiples of 32, the work
    space is `patches` (4, k + 1, n) and `squares` (3, k, k).
    """
    size, length = members.shape[1], len(rows) * WIDTH
    y, p, x = patches[0], patches[1], patches[2]
    columns = patches[3, :size].reshape(length, size)
    inverse, mix, cross = squares[0], squares[1], squares[2]
    confidence, spare = np.empty(size, np.float32), np.empty(size, np.float32)
    for group in members:
        _gather(noisy, group, rows, y)
        _gather(pilot, group, rows, p)
        for pixel in range(length):
            for member in range(size):
                columns[pixel, member] = p[member, pixel]
        _product(p, columns, inverse, size)
        trace = np.float32(0)
        for member in range(size):
            trace += inverse[member, member]
            inverse[member, member] += ridge
        if trace > _LARGEST_TRACE * ridge:
            continue
        _invert(inverse, spare)
        _shrinkage(inverse, ridge, mix, confidence)
        if coded:
            # As (PPᵀ + (Y − P)Pᵀ) K⁻¹ P, in which no large numbers cancel.
            _combine(y, p, np.float32(-1), size)
            _product(y, columns, cross, size)
            _product(cross, inverse, x, size)
            _combine(mix, x, np.float32(1), size)
        _product(mix, p if coded else y, x, size)
        _scatter(x, y[size], confidence, taper, group, rows, sums, weights)


@loop
def _gather(image: Any, members: Any, rows: Any, patches: Any) -> None:
    """The members less their mean, which goes in the row after them."""
    size = len(members)
    for member in range(size):
        for row in range(len(rows)):
            # What a vector holds beyond the patch's row is overwritten by the next.
            store(patches, (member, row * WIDTH), load(image, members[member] + rows[row]))
    for at in range(0, patches.shape[1], LANES):
        mean = splat(0)
        for member in range(size):
            mean += load(patches, (member, at))
        mean *= 1 / size
        store(patches, (size, at), mean)
        for member in range(size):
            store(patches, (member, at), load(patches, (member, at)) - mean)


@loop
def _product(left: Any, right: Any, out: Any, rows: int) -> None:
    """The first `rows` of left @ right, four rows by two vectors at a time."""
    inner = min(left.shape[1], len(right))
    for at in range(0, right.shape[1], 2 * LANES):
        for row in range(0, rows, 4):
            a = b = c = d = (splat(0), splat(0))
            for k in range(inner):
                values = load(right, (k, at)), load(right, (k, at + LANES))
                a = _plus(a, item(left, (row, k)), values)
                b = _plus(b, item(left, (row + 1, k)), values)
                c = _plus(c, item(left, (row + 2, k)), values)
                d = _plus(d, item(left, (row + 3, k)), values)
            for number, totals in enumerate((a, b, c, d)):
                store(out, (row + number, at), totals[0])
                store(out, (row + number, at + LANES), totals[1])


@loop
def _plus(totals: Any, weight: Any, values: Any) -> Any:
    return totals[0] + weight * values[0], totals[1] + weight * values[1]


@loop
def _combine(target: Any, other: Any, factor: Any, rows: int) -> None:
    for row in range(rows):
        for at in range(0, target.shape[1], LANES):
            store(target, (row, at), load(target, (row, at)) + factor * load(other, (row, at)))


@loop
def _invert(matrix: Any, pivots: Any) -> None:
    """Gauss-Jordan in place. A positive definite matrix needs no exchange of rows."""
    size = len(matrix)
    for i in range(size):
        scale = np.float32(1) / item(matrix, (i, i))
        for row in range(size):
            pivots[row] = item(matrix, (row, i))
        for at in range(0, size, LANES):
            elsewhere = lane_numbers() != i - at
            kept = select(elsewhere, 1, 0)
            scaled = select(elsewhere, load(matrix, (i, at)), 1) * scale
            for row in range(size):
                store(
                    matrix, (row, at), kept * load(matrix, (row, at)) - item(pivots, row) * scaled
                )
            store(matrix, (i, at), scaled)


@loop
def _shrinkage(inverse: Any, ridge: Any, mix: Any, confidence: Any) -> None:
    """PPᵀK⁻¹ = I − λK⁻¹, and for each patch one over the share of noise that it lets through."""
    size = len(mix)
    for row in range(size):
        squares = splat(0)
        for at in range(0, size, LANES):
            values = select(lane_numbers() == row - at, 1, 0) - ridge * load(inverse, (row, at))
            store(mix, (row, at), values)
            squares += values * values
        confidence[row] = 1 / (sum_lanes(squares) + 1 / size)


@loop
def _scatter(
    x: Any, mean: Any, confidence: Any, taper: Any, members: Any, rows: Any, sums: Any, weights: Any
) -> None:
    inside = lane_numbers() < WIDTH
    for member in range(len(members)):
        for row in range(len(rows)):
            at, place = row * WIDTH, members[member] + rows[row]
            weight = select(inside, load(taper, at), 0) * confidence[member]
            estimate = load(x, (member, at)) + load(mean, at)
            store(sums, place, load(sums, place) + weight * estimate)
            store(weights, place, load(weights, place) + weight)
