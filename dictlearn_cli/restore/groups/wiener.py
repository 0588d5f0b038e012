"""The Wiener filter of one group of similar patches (NL-Bayes: Lebrun, Buades and Morel 2013).

    x̂ = y − N (C + N)⁻¹ (y − ȳ)

C is the covariance of the group in a pilot estimate, and N that of the noise. C's eigenvectors are
the group's own orthogonal dictionary, in which this shrinks each coefficient by its share of
signal; one Cholesky solve does so without finding them.
"""

import math
from typing import Any

import numpy as np

from dictlearn_cli.compute.compiled import kernel, loop
from dictlearn_cli.compute.products import ROWS, VECTORS, WIDTH, tile_product
from dictlearn_cli.compute.simd import (
    LANES,
    aligned_zeros,
    item,
    lane_numbers,
    load,
    select,
    splat,
    store,
)

# A patch is a square of 7×7 without its last pixel. The other 48 fill whole tiles of `products`.
PATCH_SIZE, LENGTH = 7, 48
# The values that an image needs after its last pixel, since a patch's rows are read as vectors.
SLACK = LANES
# Added to the diagonal, in proportion to the trace, so that float32 can factor C + N at any SNR.
# It is about ten times the precision of float32.
_RIDGE = 1e-6
# Columns at which to start. Plain integers would each have `_update_row` compiled anew.
_ALL, _RIGHT_HALF = np.int64(0), np.int64(LENGTH)


def wiener_estimates(noisy: np.ndarray, pilot: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The formula in NumPy, for patches as rows."""
    covariance = np.cov(pilot, rowvar=False, bias=True)
    return noisy - np.linalg.solve(covariance + noise, (noisy - noisy.mean(axis=0)).T).T @ noise


def filter_groups(
    noisy: np.ndarray, pilot: np.ndarray, noise: np.ndarray, members: np.ndarray, pitch: int
) -> np.ndarray:
    """The sum of `noisy − x̂` over all members, as an image like the other two.

    Those are flat, with rows `pitch` apart and `SLACK` at the end. `members` (groups, count) are
    the patches' corners, and `ROWS` must divide the count. `noise` is N.
    """
    sums, system = np.zeros_like(noisy), aligned_zeros((LENGTH, 2 * LENGTH))
    patches = aligned_zeros((members.shape[1] + 1, LENGTH))
    _filter_groups(noisy, pilot, np.array(noise, np.float32), members, pitch, sums, patches, system)
    return sums


@kernel
def _filter_groups(
    noisy: np.ndarray,
    pilot: np.ndarray,
    noise: np.ndarray,
    members: np.ndarray,
    pitch: int,
    sums: np.ndarray,
    patches: np.ndarray,
    system: np.ndarray,
) -> None:
    """The last two are scratch. `system` is [C + N | N], whose right half becomes (C + N)⁻¹ N."""
    count = members.shape[1]
    for group in range(len(members)):
        _read_patches(pilot, members[group], pitch, patches)
        for i in range(LENGTH):
            for at in range(0, LENGTH, LANES):
                store(system, (i, at), load(noise, (i, at)))
                store(system, (i, LENGTH + at), load(noise, (i, at)))
        for i in range(0, LENGTH, ROWS):
            _add_products(system[i:, :LENGTH], 1 / count, patches[:count, i:], patches[:, :LENGTH])
        _solve(system)

        _read_patches(noisy, members[group], pitch, patches)
        for first in range(0, count, ROWS):
            # The left half is free by now, so its first rows take what these members lose.
            for row in range(ROWS):
                for at in range(0, LENGTH, LANES):
                    store(system, (row, at), 0)
            _add_products(system[:, :LENGTH], 1.0, patches.T[:, first:], system[:, LENGTH:])
            for row in range(ROWS):
                _add_patch(sums, members[group, first + row], pitch, system[row])


@loop
def _read_patches(image: Any, members: Any, pitch: int, patches: Any) -> None:
    """The members as rows, less their mean. What a vector has too much, the next overwrites."""
    for member in range(len(members)):
        for row in range(PATCH_SIZE):
            values = load(image, item(members, member) + row * pitch)
            store(patches, (member, row * PATCH_SIZE), values)
    for at in range(0, LENGTH, LANES):
        total = splat(0)
        for member in range(len(members)):
            total += load(patches, (member, at))
        mean = total / len(members)
        for member in range(len(members)):
            store(patches, (member, at), load(patches, (member, at)) - mean)


@loop
def _add_patch(image: Any, corner: int, pitch: int, patch: Any) -> None:
    for row in range(PATCH_SIZE):
        first, at = row * PATCH_SIZE, corner + row * pitch
        values = select(lane_numbers() < min(PATCH_SIZE, LENGTH - first), load(patch, first), 0)
        store(image, at, load(image, at) + values)


@loop
def _solve(system: Any) -> None:
    """Turn [M | B] into [U | M⁻¹ B], where M = Uᵀ U is the Cholesky factorisation.

    Each tile of rows takes its terms from the finished rows at once, and then those from its own.
    """
    trace = np.float32(0)
    for i in range(LENGTH):
        trace += item(system, (i, i))
    ridge = np.float32(_RIDGE) * trace
    for first in range(0, LENGTH, ROWS):  # Forward, to [U | U⁻ᵀ B].
        _add_products(
            system[first:, : 2 * LENGTH], -1.0, system[:first, first:], system[:, : 2 * LENGTH]
        )
        for i in range(first, first + ROWS):
            for k in range(first, i):
                _update_row(system, i, _ALL, 1.0, k, item(system, (k, i)))
            root = math.sqrt(max(item(system, (i, i)), np.float32(0)) + ridge)
            _update_row(system, i, _ALL, 1 / root, i, 0.0)
            system[i, i] = root
    for first in range(LENGTH - ROWS, -1, -ROWS):  # And back.
        end = first + ROWS
        upper = system.T[end:LENGTH, first:]
        _add_products(system[first:, LENGTH:], -1.0, upper, system[end:, LENGTH:])
        for i in range(end - 1, first - 1, -1):
            for k in range(i + 1, end):
                _update_row(system, i, _RIGHT_HALF, 1.0, k, item(system, (i, k)))
            _update_row(system, i, _RIGHT_HALF, 1 / item(system, (i, i)), i, 0.0)


@loop
def _update_row(system: Any, i: int, start: int, a: float, k: int, b: float) -> None:
    """system[i] = a system[i] − b system[k], from column `start` on."""
    for at in range(start, 2 * LENGTH, LANES):
        store(system, (i, at), a * load(system, (i, at)) - b * load(system, (k, at)))


@loop
def _add_products(out: Any, factor: float, weights: Any, rows: Any) -> None:
    """out[:ROWS] += factor · weights[:, :ROWS].T @ rows[: len(weights)]"""
    for first in range(0, out.shape[1], WIDTH):
        sums = tile_product(weights, rows[:, first:])
        for vector in range(VECTORS):
            at = first + vector * LANES
            for row in range(ROWS):
                store(out, (row, at), load(out, (row, at)) + factor * sums[row][vector])
