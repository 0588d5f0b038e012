"""FISTA's working set: the few atoms (members) that it iterates on, and their Gram block.

A member keeps its slot, so only a newcomer's row of the Gram block has to be fetched. A free slot
has the value 0 and the step 0, and so stays out of every sum. A group has consecutive slots.
"""

import math
from typing import NamedTuple

import numpy as np

from dictlearn_cli.coding.dense import CORRELATION_TOL
from dictlearn_cli.coding.kernels.atoms import STRIDE, TOO_WIDE, UnitAtoms, need_gram_row
from dictlearn_cli.coding.kernels.candidates import HUGE, NO_SCORE, residual_correlations
from dictlearn_cli.compute.compiled import loop
from dictlearn_cli.compute.simd import (
    LANES,
    Vector,
    aligned_zeros,
    item,
    load,
    mask_bits,
    padded,
    select,
    splat,
    store,
)
from dictlearn_cli.compute.tight_loops import keep_rolled, pop_lowest, put, tag_of, tagged


class WorkingSet(NamedTuple):
    """Scratch space for one signal at a time. All but the last three run over the slots."""

    members: np.ndarray
    listed: np.ndarray  # the members without the gaps
    gaps: np.ndarray  # the free slots
    gram: np.ndarray
    extrapolated: np.ndarray  # (2, slots) y and y′, in turn
    values: np.ndarray  # a
    listed_values: np.ndarray
    used: np.ndarray  # 1 for a member, else 0
    targets: np.ndarray  # xDᵀ
    penalties: np.ndarray  # λ in the kernel's units
    steps: np.ndarray  # s
    lengths: np.ndarray  # of each slot's group
    scores: np.ndarray  # (LANES,) of the candidates
    limits: np.ndarray  # the correlation at which each atom is admitted
    residual: np.ndarray  # its correlation with every atom

    @classmethod
    def empty(cls, atoms: UnitAtoms, capacity: int) -> "WorkingSet":
        slots = padded(capacity)
        small, large = aligned_zeros((slots + 10, slots)), aligned_zeros((2, len(atoms.gram)))
        members, listed, gaps = np.zeros((3, slots), np.uint32)
        return cls(members, listed, gaps, small[10:], small[:2], *small[2:10], *large)


@loop
def begin(work: WorkingSet, atoms: UnitAtoms, margin: float) -> None:
    """Start with no member. An atom is admitted if its correlation is above `margin`."""
    for start in range(0, len(work.members), LANES):
        keep_rolled()
        store(work.used, start, 0)
        store(work.values, start, 0)
    for start in range(0, len(work.limits), LANES):
        store(work.limits, start, margin * load(atoms.inverse_norms, start) + CORRELATION_TOL)


@loop
def find_groups(
    correlations: np.ndarray,
    code: tuple,
    atoms: UnitAtoms,
    work: WorkingSet,
    positive: bool,
    size: int,
) -> Vector:
    """As `find_candidates`, for the length of each group's correlations and its first atom."""
    lowest = splat(0 if positive else -HUGE)
    for stride in range(0, len(correlations), STRIDE):
        vectors = residual_correlations(correlations, code, atoms.gram, stride)
        for part in range(4):
            store(work.residual, stride + part * LANES, max(vectors[part], lowest))
    store(work.scores, 0, 0)
    for group in range(len(correlations) // size):
        first, lane = group * size, group % LANES
        length = math.sqrt(energy(work.residual, first, size))
        excess = max(length - item(work.limits, first), np.float32(0))
        put(work.scores, lane, max(item(work.scores, lane), tagged(excess, first, atoms.tag_bits)))
    return load(work.scores, 0)


@loop
def energy(vector: np.ndarray, first: int, size: int) -> np.float32:
    total = np.float32(0)
    for place in range(first, first + size):
        keep_rolled()
        total += item(vector, place) * item(vector, place)
    return total


@loop
def best_lanes(work: WorkingSet, scores: Vector, count: int) -> int:
    """A bit mask of the lanes with the `count` highest scores, found by rank and not by sort."""
    store(work.scores, 0, scores)
    higher = also_higher = splat(0)
    for lane in range(0, LANES, 2):
        higher += select(scores < item(work.scores, lane), 1, 0)
        also_higher += select(scores < item(work.scores, lane + 1), 1, 0)
    return mask_bits((higher + also_higher < count) & (scores > NO_SCORE))


@loop
def admit(
    work: WorkingSet,
    count: int,
    end: int,
    lanes: int,
    correlations: np.ndarray,
    atoms: UnitAtoms,
    penalty: float,
    group_size: int,
) -> int:
    """Put the candidates in `lanes` into the lowest free slots.

    There are `count` members, all before the slot `end`. Returns the new end, or `TOO_WIDE`.
    """
    admitted = 0
    while lanes:
        lane, lanes = pop_lowest(lanes)
        first = tag_of(item(work.scores, lane), atoms.tag_bits)
        if count + admitted + group_size > len(work.members):
            return TOO_WIDE
        for atom in range(first, first + group_size):
            gap = item(work.gaps, admitted)
            slot = gap if count + admitted < end else count + admitted
            put(work.gaps, admitted, slot)
            put(work.members, slot, atom)
            put(work.used, slot, 1)
            put(work.limits, atom, HUGE)
            put(work.targets, slot, item(correlations, atom))
            put(work.penalties, slot, penalty * item(atoms.inverse_norms, atom))
            admitted += 1
    end = max(end, count + admitted)
    for entrant in range(admitted):
        slot = item(work.gaps, entrant)
        atom = item(work.members, slot)
        need_gram_row(atoms.masks, atom)
        for other in range(end):
            keep_rolled()
            product = item(atoms.gram, (atom, item(work.members, other)))
            put(work.gram, (slot, other), product)
            put(work.gram, (other, slot), product)
    return end


@loop
def drop_zeros(
    work: WorkingSet, end: int, sizes: np.ndarray, atoms: UnitAtoms, margin: float
) -> tuple:
    """Free the slots whose `sizes` are zero, and list the rest. Returns their count and end."""
    for start in range(0, end, LANES):
        used, zero = load(work.used, start), load(sizes, start) == 0
        dropped = mask_bits(zero & (used > 0))
        store(work.used, start, select(zero, 0, used))
        while dropped:
            lane, dropped = pop_lowest(dropped)
            atom = item(work.members, start + lane)
            put(
                work.limits,
                atom,
                margin * item(atoms.inverse_norms, atom) + np.float32(CORRELATION_TOL),
            )
    count = new_end = 0
    for slot in range(end):
        keep_rolled()
        put(work.listed, count, item(work.members, slot))
        put(work.listed_values, count, item(work.values, slot))
        put(work.gaps, slot - count, slot)
        kept = item(sizes, slot) != 0
        count, new_end = count + kept, slot + 1 if kept else new_end
    return count, new_end
