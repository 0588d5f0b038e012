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
from dictlearn_cli.compute.simd import LANES, item, load, splat, store

# The length of every row here: four vectors of AVX-512. No patch has more pixels, and no group
# more patches.
WIDTH = 64
# Added to the diagonal, in proportion to the trace, so that float32 can factor C + N at any SNR.
# It is about ten times the precision of float32.
_RIDGE = 1e-6


def wiener_estimates(noisy: np.ndarray, pilot: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The formula in NumPy, for patches as rows."""
    covariance = np.cov(pilot, rowvar=False, bias=True)
    return noisy - np.linalg.solve(covariance + noise, (noisy - noisy.mean(axis=0)).T).T @ noise


@kernel
def filter_groups(
    noisy: np.ndarray,
    pilot: np.ndarray,
    noise: np.ndarray,
    white: bool,
    offsets: np.ndarray,
    members: np.ndarray,
    sums: np.ndarray,
    patches: np.ndarray,
    factor: np.ndarray,
    solution: np.ndarray,
) -> None:
    """Add `noisy − x̂` of every member to `sums`. The three images are flat, of one channel.

    A patch is the pixels at `offsets` from a member; both are unsigned. `noise` is N, which is the
    identity if `white` is set. It and the last three, which are scratch, are (WIDTH, WIDTH).
    """
    length, count, start = len(offsets), members.shape[1], np.int64(0)
    for group in range(len(members)):
        # The pilot's patches as rows and the noisy ones as columns, less their means.
        for i in range(length):
            mean = noisy_mean = np.float32(0)
            for member in range(count):
                at = item(members, (group, member)) + item(offsets, i)
                patches[member, i], solution[i, member] = item(pilot, at), item(noisy, at)
                mean, noisy_mean = mean + item(pilot, at), noisy_mean + item(noisy, at)
            mean, noisy_mean = mean / np.float32(count), noisy_mean / np.float32(count)
            for member in range(count):
                patches[member, i] -= mean
                solution[i, member] -= noisy_mean

        trace = 0.0
        for i in range(length):  # C + N
            _combine(factor, i, noise, 1.0, patches, patches, start, count, 1 / count)
            trace += item(factor, (i, i))
        for i in range(length):  # Its Cholesky factor U, and U⁻ᵀ of the noisy patches.
            pivot = item(factor, (i, i)) + _RIDGE * trace
            _combine(factor, i, factor, 1.0, factor, factor, start, i, -1.0)
            root = math.sqrt(max(item(factor, (i, i)) + _RIDGE * trace, _RIDGE * pivot))
            _combine(factor, i, factor, 1 / root, factor, factor, start, start, 0.0)
            factor[i, i] = root
            _combine(solution, i, solution, 1 / root, factor, solution, start, i, -1 / root)
        for i in range(length - 1, -1, -1):  # U⁻¹ of those, with Uᵀ in the lower triangle.
            for k in range(i + 1, length):
                factor[k, i] = item(factor, (i, k))
            inverse = 1.0 / item(factor, (i, i))
            _combine(solution, i, solution, inverse, factor, solution, i + 1, length, -inverse)

        for i in range(length):  # N times that is what is removed.
            terms = start if white else length
            _combine(patches, i, solution, 1.0 * white, noise, solution, start, terms, 1.0)
            for member in range(count):
                at = item(members, (group, member)) + item(offsets, i)
                sums[at] += item(patches, (i, member))


@loop
def _combine(
    out: Any, i: int, base: Any, a: float, weights: Any, rows: Any, start: int, stop: int, b: float
) -> None:
    """out[i] = a base[i] + b Σ weights[k, i] rows[k]: every step of the solve has this form."""
    for at in range(0, WIDTH, 4 * LANES):
        w = x = y = z = splat(0)
        for k in range(start, stop):
            weight = item(weights, (k, i))
            w += weight * load(rows, (k, at))
            x += weight * load(rows, (k, at + LANES))
            y += weight * load(rows, (k, at + 2 * LANES))
            z += weight * load(rows, (k, at + 3 * LANES))
        totals = w, x, y, z
        for part in range(4):
            place = i, at + part * LANES
            store(out, place, splat(a) * load(base, place) + splat(b) * totals[part])
