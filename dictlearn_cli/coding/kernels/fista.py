"""FISTA (Beck and Teboulle 2009) on a working set of atoms.

    minimise ½‖x − aD‖² + λ‖a‖₁:   a′ = shrink(y + s (x − yD)Dᵀ, sλ),   y′ = a′ + β (a′ − a)

A code is optimal when the residual's correlation is λ·sign(aⱼ) with the atoms in use, and at most λ
in size with the others. Few atoms are in use, so each round admits those that break this condition
most, iterates on their small Gram block, and drops the zeros. Each atom has its own step s. The
momentum is that of greedy FISTA (Liang et al. 2022): β = 1, with a restart when it points uphill.
"""

from typing import NamedTuple

import numpy as np

from dictlearn_cli.coding.dense import ROUNDING
from dictlearn_cli.coding.kernels.atoms import TOO_WIDE, Block, UnitAtoms, correlate, write_code
from dictlearn_cli.coding.kernels.rows import NEVER, correlate_residual, find_candidates, take_best
from dictlearn_cli.compute.compiled import kernel, loop
from dictlearn_cli.compute.simd import (
    LANES,
    Vector,
    aligned_zeros,
    gather,
    item,
    lane_numbers,
    load,
    mask_bits,
    max_lanes,
    padded,
    select,
    splat,
    store,
    sum_lanes,
)

ADMITTED_PER_ROUND = 6
# The step, as a multiple of 1 / L. With β = 1, the iteration is stable below 4/3.
LONG_STEP = 1.3
# While atoms are missing, the members are solved only to this share of the worst violation.
ROUGHNESS = 0.2


class WorkingSet(NamedTuple):
    """Scratch space for one signal at a time. All but the last two run over the members."""

    members: np.ndarray
    gram: np.ndarray
    values: np.ndarray  # a
    ahead: np.ndarray  # y
    moves: np.ndarray  # a′ − a
    correlations: np.ndarray  # of the signal
    penalties: np.ndarray  # λ in the kernel's units
    steps: np.ndarray  # s
    residual: np.ndarray  # its correlation with every atom
    limits: np.ndarray  # the correlation at which each atom is admitted

    @classmethod
    def empty(cls, atoms: UnitAtoms, capacity: int) -> "WorkingSet":
        length = padded(capacity + LANES)
        small, large = aligned_zeros((length + 6, length)), aligned_zeros((2, len(atoms.gram)))
        return cls(np.zeros(length, np.uint32), small[6:], *small[:6], *large)


@kernel
def fista(
    signals: np.ndarray,
    atoms: UnitAtoms,
    block: Block,
    work: WorkingSet,
    codes: tuple,
    lam: float,
    positive: bool,
    tolerance: float,
    max_iterations: int,
) -> bool:
    """Code each signal to within `tolerance` · λ. Tell whether all got there in time."""
    indices, values, counts = codes
    converged = True
    for row in range(len(signals)):
        slot = correlate(signals, row, atoms, block)
        correlations, norm = block.correlations[slot], block.norms[slot]
        penalty = np.float32(min(lam / max(norm, 1e-100), NEVER))
        size, done = _solve(correlations, atoms, work, penalty, positive, tolerance, max_iterations)
        converged &= done
        out = indices[row], values[row]
        counts[row] = write_code(work.members, work.values, size, norm, atoms, out)
    return converged


@loop
def _solve(
    correlations: np.ndarray,
    atoms: UnitAtoms,
    work: WorkingSet,
    penalty: float,
    positive: bool,
    tolerance: float,
    iterations_left: int,
) -> tuple:
    margin = np.float32(penalty * (1 + tolerance))
    for start in range(0, len(correlations), LANES):
        store(work.limits, start, margin * load(atoms.inverse_norms, start) + ROUNDING)
    size, settled = 0, True
    while iterations_left > 0:
        correlate_residual(correlations, atoms.gram, work, size)
        excess, candidates = find_candidates(work.residual, work.limits, positive)
        worst = max_lanes(excess)
        if worst == 0 and settled:
            return size, True
        if size + LANES > len(work.members):
            return TOO_WIDE, True
        size = _admit(excess, candidates, work, size)
        _gather(correlations, atoms, work, size, penalty)
        settled = ROUGHNESS * worst <= tolerance * penalty
        slack = 0 if settled else ROUGHNESS * worst
        iterations_left -= _iterate(work, size, positive, tolerance, slack, iterations_left)
        size = _drop_zeros(work, size, atoms, margin)
    return size, False


@loop
def _admit(excess: Vector, candidates: Vector, work: WorkingSet, size: int) -> int:
    for _ in range(ADMITTED_PER_ROUND):
        atom, amount, excess = take_best(excess, candidates)
        if amount == 0:
            break
        work.members[size], work.values[size], work.limits[atom] = atom, 0, NEVER
        size += 1
    return size


@loop
def _gather(
    correlations: np.ndarray, atoms: UnitAtoms, work: WorkingSet, size: int, penalty: float
) -> None:
    """Copy out the members' part of the problem. Spare lanes get a step of zero, and stay zero."""
    for entry in range(size):
        atom = work.members[entry]
        work.correlations[entry] = correlations[atom]
        work.penalties[entry] = penalty * atoms.inverse_norms[atom]
        for start in range(0, size, LANES):
            store(work.gram, (entry, start), gather(atoms.gram[atom], work.members, start))
    for start in range(0, size, LANES):
        # The absolute row sums bound the Gram block from above (Gershgorin).
        bound = splat(0)
        for entry in range(size):
            bound += abs(load(work.gram, (entry, start)))
        used = lane_numbers() < size - start
        values = select(used, load(work.values, start), 0)
        store(work.steps, start, select(used, LONG_STEP / bound, 0))
        store(work.values, start, values)
        store(work.ahead, start, values)


@loop
def _iterate(
    work: WorkingSet, size: int, positive: bool, tolerance: float, slack: float, most: int
) -> int:
    """Run FISTA on the members until they are optimal to within the tolerance; count the steps."""
    # Shrinking subtracts a clipped value. With no lower bound, every negative entry becomes 0.
    lowest = splat(-NEVER if positive else 0)
    for iteration in range(most):
        uphill, unsettled = splat(0), 0
        for start in range(0, size, LANES):
            ahead, step = load(work.ahead, start), load(work.steps, start)
            penalty = load(work.penalties, start)
            moved = ahead + step * _residual_correlations(work, size, start)
            new = moved - min(max(moved, lowest - step * penalty), step * penalty)
            move = new - load(work.values, start)
            uphill += (ahead - new) * move
            allowed = step * (max(tolerance * penalty, slack) + ROUNDING)
            unsettled |= mask_bits(abs(new - ahead) > allowed)
            store(work.values, start, new)
            store(work.moves, start, move)
        if not unsettled:
            return iteration + 1
        if sum_lanes(uphill) > 0:
            for start in range(0, size, LANES):
                store(work.ahead, start, load(work.values, start))
        else:
            for start in range(0, size, LANES):
                store(work.ahead, start, load(work.values, start) + load(work.moves, start))
    return most


@loop
def _residual_correlations(work: WorkingSet, size: int, start: int) -> Vector:
    """One vector of (x − yD)Dᵀ, as four sums that do not wait for each other."""
    a, b, c, d = load(work.correlations, start), splat(0), splat(0), splat(0)
    for entry in range(0, size, 4):
        a -= item(work.ahead, entry) * load(work.gram, (entry, start))
        b -= item(work.ahead, entry + 1) * load(work.gram, (entry + 1, start))
        c -= item(work.ahead, entry + 2) * load(work.gram, (entry + 2, start))
        d -= item(work.ahead, entry + 3) * load(work.gram, (entry + 3, start))
    return (a + b) + (c + d)


@loop
def _drop_zeros(work: WorkingSet, size: int, atoms: UnitAtoms, margin: float) -> int:
    kept = 0
    for entry in range(size):
        atom, value = work.members[entry], work.values[entry]
        work.members[kept], work.values[kept] = atom, value
        work.limits[atom] = NEVER if value else margin * atoms.inverse_norms[atom] + ROUNDING
        kept += value != 0
    return kept
