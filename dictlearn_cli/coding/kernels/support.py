"""Least squares on a support (the atoms in use, or members) that changes one atom at a time.

With G the members' Gram block and b their right-hand side, the solution is G⁻¹b. Adding or removing
a member is a rank-one update of G⁻¹, so neither needs a new factorisation. G⁻¹ is float64, as
atoms may be nearly dependent. Beyond the members, `inverse` and `solution` are zero.
"""

from typing import NamedTuple

import numpy as np

from dictlearn_cli.coding.dense import RIDGE
from dictlearn_cli.coding.kernels.atoms import TOO_WIDE, UnitAtoms, need_gram_row
from dictlearn_cli.coding.kernels.candidates import HUGE
from dictlearn_cli.compute.compiled import loop
from dictlearn_cli.compute.simd import (
    LANES,
    aligned_zeros,
    gather,
    item,
    lane_numbers,
    load,
    mask_bits,
    padded,
    select,
    store,
    sum_lanes,
)
from dictlearn_cli.compute.tight_loops import keep_rolled, pop_lowest, put


class Support(NamedTuple):
    """Scratch space for one signal. All but the first and the last run over the members."""

    ridge: np.ndarray  # (1,) added to the diagonal of G
    members: np.ndarray
    inverse: np.ndarray  # G⁻¹
    solution: np.ndarray  # G⁻¹b
    values: np.ndarray  # the code, which follows the solution as far as its signs allow
    signs: np.ndarray  # the sign that each value must keep, or 0 if it is free
    own_limits: np.ndarray  # the members' limits, saved while theirs in `limits` are HUGE
    direction: np.ndarray  # of the outer product
    products: np.ndarray  # with the atom that is being added
    limits: np.ndarray  # the correlation at which each atom is admitted

    @classmethod
    def empty(cls, atoms: UnitAtoms, capacity: int) -> "Support":
        length = padded(capacity)
        small = aligned_zeros((length + 6, length), np.float64)
        members, limits = np.zeros(length, np.uint32), aligned_zeros(len(atoms.gram))
        return cls._make((np.full(1, RIDGE), members, small[6:], *small[:6], limits))


@loop
def residual_correlation(
    work: Support, size: int, atoms: UnitAtoms, atom: int, correlations: np.ndarray
) -> float:
    """The correlation of one atom with the residual of the solution. It prepares for `add`."""
    need_gram_row(atoms.masks, atom)
    explained = 0 * load(work.solution, 0)
    for start in range(0, size + 1, LANES):
        store(work.products, start, gather(atoms.gram[np.uint64(atom)], work.members, start))
        explained += load(work.products, start) * load(work.solution, start)
    return item(correlations, atom) - sum_lanes(explained)


@loop
def is_full(work: Support, size: int) -> bool:
    """Whether one more member would leave no spare slot, which the loops here read."""
    return size + 1 >= len(work.members)


@loop
def add(
    work: Support, size: int, atoms: UnitAtoms, atom: int, excess: float, sign: float, least: float
) -> int:
    """Admit an atom at the value 0, or exclude it if its energy outside the span is under `least`.

    `excess` is its entry of b − G · solution. Call `residual_correlation` just before.
    """
    # The direction is the new atom minus its projection on the members.
    inside = length = 0 * load(work.solution, 0)
    for start in range(0, size + 1, LANES):
        even = odd = 0 * inside
        for entry in range(0, size, 2):
            keep_rolled()
            even += item(work.products, entry) * load(work.inverse, (entry, start))
            odd += item(work.products, entry + 1) * load(work.inverse, (entry + 1, start))
        inside += (even + odd) * load(work.products, start)
        direction = select(lane_numbers() == size - start, 1, -(even + odd))
        length += direction * direction
        store(work.direction, start, direction)
    outside = item(atoms.gram, (atom, atom)) + work.ridge[0] - sum_lanes(inside)
    # The ridge alone puts ridge · length outside the span. A much smaller value can only
    # come from rounding errors in G.
    if outside < max(least, work.ridge[0] * sum_lanes(length) / 2):
        work.limits[atom] = HUGE
        return size
    weight = 1 / outside
    _add_outer_product(work, size + 1, weight, excess * weight)
    # Loading a vector just after storing one of its numbers stalls, so store them all.
    start = size // LANES * LANES
    new = lane_numbers() == size - start
    store(work.values, start, select(new, 0, load(work.values, start)))
    store(work.signs, start, select(new, sign, load(work.signs, start)))
    put(work.members, size, atom)
    put(work.own_limits, size, item(work.limits, atom))
    put(work.limits, atom, HUGE)
    return size + 1


@loop
def remove(work: Support, size: int, entry: int) -> int:
    """Take a member out. The last one moves into its place."""
    for start in range(0, size, LANES):
        keep_rolled()
        store(work.direction, start, load(work.inverse, (entry, start)))
    weight = -1 / work.inverse[entry, entry]
    _add_outer_product(work, size, weight, work.solution[entry] * weight)
    last = size - 1
    work.limits[work.members[entry]] = work.own_limits[entry]
    work.own_limits[entry] = work.own_limits[last]
    for start in range(0, size, LANES):
        keep_rolled()
        store(work.inverse, (entry, start), load(work.inverse, (last, start)))
        store(work.inverse, (last, start), 0)
    for other in range(last):
        keep_rolled()
        work.inverse[other, entry] = work.inverse[other, last]
        work.inverse[other, last] = 0
    work.members[entry], work.signs[entry] = work.members[last], work.signs[last]
    work.values[entry], work.solution[entry] = work.values[last], work.solution[last]
    work.solution[last] = 0
    return last


@loop
def line_search(work: Support, size: int) -> int:
    """Bring the values to the solution, removing each member that reaches zero on the way."""
    while True:
        blocking = _advance(work, size)
        if blocking < 0:
            return size
        size = remove(work, size, blocking)


@loop
def squared_error(work: Support, size: int, correlations: np.ndarray) -> float:
    """The error ‖x − aD‖² of a signal of unit norm, after `line_search`."""
    error = 1.0
    for entry in range(size):
        keep_rolled()
        value = work.values[entry]
        error -= value * (correlations[work.members[entry]] + work.ridge[0] * value)
    return max(error, 0.0)


@loop
def _advance(work: Support, size: int) -> int:
    """Move the values to the solution, or until one would change sign: then return its entry."""
    share, blocking = 1.0, -1
    for start in range(0, size, LANES):
        keep_rolled()
        crossing = mask_bits(load(work.solution, start) * load(work.signs, start) < 0)
        while crossing:
            lane, crossing = pop_lowest(crossing)
            value = item(work.values, start + lane)
            reach = value / (value - item(work.solution, start + lane))
            if blocking < 0 or reach < share:
                share, blocking = reach, start + lane
    for start in range(0, size, LANES):
        keep_rolled()
        values = load(work.values, start)
        store(work.values, start, values + share * (load(work.solution, start) - values))
    return blocking


@loop
def clear(work: Support, size: int) -> None:
    """Make ready for the next signal."""
    if size == TOO_WIDE:
        size = len(work.members)
    for start in range(0, size, LANES):
        keep_rolled()
        store(work.solution, start, 0)
        for entry in range(size):
            keep_rolled()
            store(work.inverse, (entry, start), 0)


@loop
def _add_outer_product(work: Support, size: int, weight: float, step: float) -> None:
    """With u the direction: G⁻¹ += weight · uuᵀ, and solution += step · u."""
    for start in range(0, size, LANES):
        keep_rolled()
        direction = load(work.direction, start)
        store(work.solution, start, load(work.solution, start) + step * direction)
        direction *= weight
        for entry in range(size):
            keep_rolled()
            row = load(work.inverse, (entry, start))
            store(work.inverse, (entry, start), row + item(work.direction, entry) * direction)
