"""Debiasing: least squares on a code's support, which undoes the shrinkage of a penalty.

    a′ = a + (x − aD)Dᵀ G⁻¹,   with D the atoms in use and G = DDᵀ

A group or a ridge may use more atoms than there are features. A tiny ridge on G then picks the
solution nearest to a. Non-negative codes follow NNLS (Lawson and Hanson 1974): step as far as
the signs allow, fix the blocking entry at zero, and free it again if that would lower the error.
"""

import math

import numpy as np

from dictlearn_cli.coding.dense import CORRELATION_TOL, RIDGE
from dictlearn_cli.compute.compiled import kernel, loop

# A generous cap. Every round lowers the error, so only rounding could make the loop cycle.
ROUNDS_PER_ATOM = 10


@kernel
def refit(
    signals: np.ndarray,
    atoms: np.ndarray,
    codes: tuple,
    positive: bool,
    known: np.ndarray | None,
    free_means: int,
) -> None:
    """Change the indices, values and counts of `codes` in place. The atoms have any norm.

    With `known`, only those values count, and `free_means` is as in `masked.Masks`.
    """
    indices, values, counts = codes
    width = indices.shape[1]
    gram, factor = np.empty((width, width)), np.empty((width, width))
    vectors, free = np.empty((3, width)), np.empty(width, np.bool_)
    for row in range(len(signals)):
        count, signal = counts[row], signals[row]
        code, correlations = vectors[0, :count], vectors[1, :count]
        for entry in range(count):
            atom = atoms[indices[row, entry]]
            code[entry] = values[row, entry]
            correlations[entry] = _known_product(atom, signal, known, row, free_means)
            for other in range(entry + 1):
                product = _known_product(atom, atoms[indices[row, other]], known, row, free_means)
                gram[entry, other] = gram[other, entry] = product
            free[entry] = True
        rounding = CORRELATION_TOL * math.sqrt(_product(signal, signal))
        for _ in range(ROUNDS_PER_ATOM * count):
            move = vectors[2]
            for entry in range(count):
                move[entry] = correlations[entry] - _product(code, gram[entry])
            _solve(gram, free, count, factor, move)
            blocked = _advance(code, move, free, positive)
            if not blocked and not _free_one(code, correlations, gram, free, rounding):
                break
        counts[row] = 0
        for entry in range(count):
            number, value = indices[row, entry], np.float32(code[entry])
            indices[row, entry], values[row, entry] = 0, 0
            if value != 0:
                indices[row, counts[row]], values[row, counts[row]] = number, value
                counts[row] += 1


@loop
def _product(left: np.ndarray, right: np.ndarray) -> float:
    total = 0.0
    for place in range(len(left)):
        total += np.float64(left[place]) * right[place]
    return total


@loop
def _known_product(
    left: np.ndarray, right: np.ndarray, known: np.ndarray | None, row: int, free_means: int
) -> float:
    """The product over the known values, each channel centred there if the means are free."""
    if known is None:
        return _product(left, right)
    total, channels = 0.0, max(free_means, 1)
    for channel in range(channels):
        count = left_sum = right_sum = 0.0
        for place in range(channel, len(left), channels):
            counted = np.float64(known[row, place])
            total += counted * left[place] * right[place]
            left_sum, right_sum = (
                left_sum + counted * left[place],
                right_sum + counted * right[place],
            )
            count += counted
        if free_means and count:
            total -= left_sum * right_sum / count
    return total


@loop
def _solve(
    gram: np.ndarray, free: np.ndarray, count: int, factor: np.ndarray, right: np.ndarray
) -> None:
    """right ← G⁻¹ right on the free entries, and 0 on the others, by G = LLᵀ (Cholesky).

    The diagonal of `factor` holds the reciprocals of L's, and 0 for an entry that is held.
    """
    for entry in range(count):
        row = factor[entry]
        for other in range(entry):
            left = gram[entry, other] - _product(row[:other], factor[other])
            row[other] = left * factor[other, other]
        pivot = gram[entry, entry] * (1 + RIDGE) - _product(row[:entry], row)
        row[entry] = 1 / math.sqrt(pivot) if free[entry] and pivot > 0 else 0
        right[entry] = (right[entry] - _product(row[:entry], right)) * row[entry]
    for entry in range(count - 1, -1, -1):
        right[entry] *= factor[entry, entry]
        for other in range(entry):
            right[other] -= factor[entry, other] * right[entry]


@loop
def _advance(code: np.ndarray, move: np.ndarray, free: np.ndarray, positive: bool) -> bool:
    """Add the move, or as much of it as keeps the signs. Returns whether an entry blocked it."""
    share, blocking = 1.0, -1
    for entry in range(len(code)):
        if positive and code[entry] + share * move[entry] < 0:
            share, blocking = -code[entry] / move[entry], entry
    for entry in range(len(code)):
        moved = code[entry] + share * move[entry]
        code[entry] = max(moved, 0.0) if positive else moved
    if blocking >= 0:
        code[blocking], free[blocking] = 0, False
    return blocking >= 0


@loop
def _free_one(
    code: np.ndarray, correlations: np.ndarray, gram: np.ndarray, free: np.ndarray, rounding: float
) -> bool:
    """Free a held entry whose atom correlates with the residual. Returns whether there was one."""
    for entry in range(len(code)):
        if not free[entry]:
            left = correlations[entry] - _product(code, gram[entry])
            if left > rounding * math.sqrt(gram[entry, entry]):
                free[entry] = True
                return True
    return False
