"""The Wiener filter of one group of similar patches (NL-Bayes: Lebrun, Buades and Morel 2013).

    x̂ = y − N (C + N)⁻¹ (y − ȳ)

C is the covariance of the group in a first estimate, and N that of the noise. C's eigenvectors are
the group's own orthogonal dictionary, in which this shrinks each coefficient by its share of
signal; one Cholesky solve does so without finding them.
"""

from typing import Any

import numpy as np

from dictlearn_cli.compute.compiled import kernel, loop
from dictlearn_cli.compute.simd import LANES, load, splat, store

# The length of every row here, so the most pixels in a patch and the most patches in a group.
WIDTH = 64
# Added to the diagonal, in proportion to the trace, so that float32 can factor C + N at any SNR.
_RIDGE = 1e-6


def wiener_estimates(noisy: np.ndarray, first: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The formula in NumPy, for patches as rows."""
    covariance = np.cov(first, rowvar=False, bias=True)
    return noisy - np.linalg.solve(covariance + noise, (noisy - noisy.mean(axis=0)).T).T @ noise


@kernel
def filter_groups(
    noisy: np.ndarray,
    first: np.ndarray,
    noise: np.ndarray,
    white: bool,
    offsets: np.ndarray,
    members: np.ndarray,
    counts: np.ndarray,
    sums: np.ndarray,
    work: np.ndarray,
) -> None:
    """Add `noisy − x̂` of every member to `sums`. The three images are flat, of one channel.

    A patch is the pixels at `offsets` from a member. `noise` is N, which is the identity if `white`
    is set, and `work` is (3, WIDTH, WIDTH).
    """
    patches, factor, solution = work[0], work[1], work[2]
    length = len(offsets)
    for group in range(len(counts)):
        group_members = members[group, : counts[group]]
        _gather(noisy, first, offsets, group_members, patches, solution)
        _covariance(patches, len(group_members), length, noise, factor)
        _cholesky(factor, length)
        _solve(factor, length, solution)
        removed = solution
        if not white:
            removed = patches
            removed[:] = 0
            for pixel in range(length):
                _add_rows(removed[pixel], noise[pixel], solution, 0, length, 1.0, 1.0)
        for member in range(len(group_members)):
            for pixel in range(length):
                sums[np.uint64(group_members[member] + offsets[pixel])] += removed[pixel, member]


@loop
def _gather(noisy: Any, first: Any, offsets: Any, members: Any, rows: Any, columns: Any) -> None:
    """The first estimate's patches as `rows` and the noisy ones as `columns`, less their means."""
    count = len(members)
    for pixel in range(len(offsets)):
        mean, noisy_mean = np.float32(0), np.float32(0)
        for member in range(count):
            at = np.uint64(members[member] + offsets[pixel])
            rows[member, pixel], columns[pixel, member] = first[at], noisy[at]
            mean += first[at]
            noisy_mean += noisy[at]
        for member in range(WIDTH):
            centred = columns[pixel, member] - noisy_mean / np.float32(count)
            columns[pixel, member] = centred if member < count else 0
        for member in range(count):
            rows[member, pixel] -= mean / np.float32(count)
    for member in range(count):
        for pixel in range(len(offsets), WIDTH):
            rows[member, pixel] = 0


@loop
def _add_rows(
    target: Any, weights: Any, rows: Any, start: int, stop: int, scale: float, factor: float
) -> None:
    """target = factor · (target + scale · Σ weights[k] rows[k]): all the arithmetic is this."""
    for at in range(0, WIDTH, 4 * LANES):
        a = b = c = d = splat(0)
        for k in range(start, stop):
            weight = weights[np.uint64(k)]
            a += weight * load(rows, (k, at))
            b += weight * load(rows, (k, at + LANES))
            c += weight * load(rows, (k, at + 2 * LANES))
            d += weight * load(rows, (k, at + 3 * LANES))
        for number, total in enumerate((a, b, c, d)):
            place = at + number * LANES
            store(target, place, factor * (load(target, place) + scale * total))


@loop
def _covariance(patches: Any, count: int, length: int, noise: Any, total: Any) -> None:
    """C + N."""
    trace = 0.0
    for i in range(length):
        for at in range(0, WIDTH, LANES):
            store(total, (i, at), load(noise, (i, at)))
        _add_rows(total[i], patches[:, i], patches, 0, count, 1 / count, 1.0)
        trace += total[i, i]
    for i in range(length):
        total[i, i] += _RIDGE * trace


@loop
def _cholesky(matrix: Any, length: int) -> None:
    """Leave U in the upper triangle, where UᵀU is the matrix."""
    for i in range(length):
        least = _RIDGE * matrix[i, i]
        _add_rows(matrix[i], matrix[:, i], matrix, 0, i, -1.0, 1.0)
        matrix[i, i] = max(matrix[i, i], least)
        _add_rows(matrix[i], matrix[i], matrix, 0, 0, 0.0, 1 / np.sqrt(matrix[i, i]))


@loop
def _solve(factor: Any, length: int, values: Any) -> None:
    """Apply (UᵀU)⁻¹ to all columns of `values` at once."""
    for i in range(length):
        _add_rows(values[i], factor[:, i], values, 0, i, -1.0, 1 / factor[i, i])
    for i in range(length - 1, -1, -1):
        _add_rows(values[i], factor[i], values, i + 1, length, -1.0, 1 / factor[i, i])
