"""Least squares on a set of atoms that changes one atom at a time.

With G the members' Gram block and b their right-hand side, the solution is G⁻¹b. Adding or removing
a member changes G⁻¹ by an outer product, so neither needs a new factorisation. G⁻¹ is float64, as
atoms may be nearly dependent. Beyond the members, `inverse` and `solution` are zero.
"""

from typing import NamedTuple

import numpy as np

from dictlearn_cli.coding.dense import RIDGE
from dictlearn_cli.coding.kernels.atoms import TOO_WIDE, UnitAtoms
from dictlearn_cli.coding.kernels.rows import NEVER
from dictlearn_cli.compute.compiled import loop
from dictlearn_cli.compute.simd import (
    LANES,
    aligned_zeros,
    lane_numbers,
    load,
    padded,
    select,
    store,
)


class Support(NamedTuple):
    """Scratch space for one signal. All but the first and the last two run over the members."""

    ridge: np.ndarray  # (1,) added to the diagonal of G
    members: np.ndarray
    inverse: np.ndarray  # G⁻¹
    solution: np.ndarray  # G⁻¹b
    values: np.ndarray  # the code, which follows the solution as far as its signs allow
    signs: np.ndarray  # the sign that each value must keep, or 0 if it is free
    own_limits: np.ndarray  # kept here, while `limits` bars the members from coming twice
    direction: np.ndarray  # of the outer product
    residual: np.ndarray  # its correlation with every atom
    limits: np.ndarray  # the correlation at which each atom is admitted

    @classmethod
    def empty(cls, atoms: UnitAtoms, capacity: int) -> "Support":
        length = padded(capacity)
        small = aligned_zeros((length + 5, length), np.float64)
        large = aligned_zeros((2, len(atoms.gram)))
        return cls(np.full(1, RIDGE), np.zeros(length, np.uint32), small[5:], *small[:5], *large)


@loop
def shortfall(work: Support, size: int, gram_row: np.ndarray, correlation: float) -> float:
    """The correlation of one atom with the residual of the solution."""
    for entry in range(size):
        correlation -= gram_row[work.members[entry]] * work.solution[entry]
    return correlation


@loop
def add(
    work: Support, size: int, atoms: UnitAtoms, atom: int, excess: float, sign: float, least: float
) -> int:
    """Admit an atom at the value 0, or bar it if it has less than `least` outside the span.

    `excess` is what the solution leaves of its entry in b.
    """
    gram_row = atoms.gram[atom]
    # The direction is the new atom minus its projection on the members.
    for start in range(0, size + 1, LANES):
        direction = select(lane_numbers() == size - start, 1, 0 * load(work.solution, start))
        for entry in range(size):
            direction -= gram_row[work.members[entry]] * load(work.inverse, (entry, start))
        store(work.direction, start, direction)
    outside, length = np.float64(gram_row[atom]) + work.ridge[0], 1.0
    for entry in range(size):
        outside += gram_row[work.members[entry]] * work.direction[entry]
        length += work.direction[entry] ** 2
    # The ridge alone puts ridge · length outside the span. With much less, rounding errors in G
    # have the upper hand.
    if outside < max(least, work.ridge[0] * length / 2):
        work.limits[atom] = NEVER
        return size
    weight = 1 / outside
    _add_outer_product(work, size + 1, weight, excess * weight)
    work.members[size], work.values[size], work.signs[size] = atom, 0, sign
    work.own_limits[size], work.limits[atom] = work.limits[atom], NEVER
    return size + 1


@loop
def remove(work: Support, size: int, entry: int) -> int:
    """Take a member out. The last one moves into its place."""
    for start in range(0, size, LANES):
        store(work.direction, start, load(work.inverse, (entry, start)))
    weight = -1 / work.inverse[entry, entry]
    _add_outer_product(work, size, weight, work.solution[entry] * weight)
    last = size - 1
    work.limits[work.members[entry]] = work.own_limits[entry]
    work.own_limits[entry] = work.own_limits[last]
    for start in range(0, size, LANES):
        store(work.inverse, (entry, start), load(work.inverse, (last, start)))
        store(work.inverse, (last, start), 0)
    for other in range(last):
        work.inverse[other, entry] = work.inverse[other, last]
        work.inverse[other, last] = 0
    work.members[entry], work.signs[entry] = work.members[last], work.signs[last]
    work.values[entry], work.solution[entry] = work.values[last], work.solution[last]
    work.solution[last] = 0
    return last


@loop
def settle(work: Support, size: int) -> int:
    """Bring the values to the solution, removing each member that reaches zero on the way."""
    while True:
        blocking = _advance(work, size)
        if blocking < 0:
            return size
        size = remove(work, size, blocking)


@loop
def squared_error(work: Support, size: int, correlations: np.ndarray) -> float:
    """The error that settled least-squares values leave of a signal of unit norm."""
    error = 1.0
    for entry in range(size):
        value = work.values[entry]
        error -= value * (correlations[work.members[entry]] + work.ridge[0] * value)
    return max(error, 0.0)


@loop
def _advance(work: Support, size: int) -> int:
    """Move the values to the solution, or until one would change sign: then return its entry."""
    share, blocking = 1.0, -1
    for entry in range(size):
        if work.solution[entry] * work.signs[entry] < 0:
            reach = work.values[entry] / (work.values[entry] - work.solution[entry])
            if blocking < 0 or reach < share:
                share, blocking = reach, entry
    for start in range(0, size, LANES):
        values = load(work.values, start)
        store(work.values, start, values + share * (load(work.solution, start) - values))
    return blocking


@loop
def clear(work: Support, size: int) -> None:
    """Make ready for the next signal."""
    if size == TOO_WIDE:
        size = len(work.members)
    for start in range(0, size, LANES):
        store(work.solution, start, 0)
        for entry in range(size):
            store(work.inverse, (entry, start), 0)


@loop
def _add_outer_product(work: Support, size: int, weight: float, step: float) -> None:
    """With u the direction: G⁻¹ += weight · uuᵀ, and solution += step · u."""
    for start in range(0, size, LANES):
        direction = load(work.direction, start)
        store(work.solution, start, load(work.solution, start) + step * direction)
        direction *= weight
        for entry in range(size):
            row = load(work.inverse, (entry, start))
            store(work.inverse, (entry, start), row + work.direction[entry] * direction)
