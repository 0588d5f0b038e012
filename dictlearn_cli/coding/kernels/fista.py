"""FISTA (Beck and Teboulle 2009) on a working set of atoms, or of groups of atoms.

    minimise ½‖x − aD‖² + λ‖a‖₁:   a′ = shrink(y + s (x − yD)Dᵀ, sλ),   y′ = a′ + β (a′ − a)

A code is optimal when the residual's correlation is λ·sign(aⱼ) with the atoms in use, and at most λ
in size with the others. Few atoms are in use, so each round admits those that break this condition
most, iterates on their small Gram block, and drops the zeros. Each atom has its own step s. The
momentum is that of greedy FISTA (Liang et al. 2022): β = 1, with a restart when it points uphill.

With groups, their lengths take the place of the entries' sizes, and a group shares one step.
"""

import math
from typing import NamedTuple

import numpy as np

from dictlearn_cli.coding.dense import CORRELATION_TOL
from dictlearn_cli.coding.kernels.atoms import TOO_WIDE, Block, UnitAtoms, correlate, write_code
from dictlearn_cli.coding.kernels.candidates import HUGE, NO_SCORE, find_candidates
from dictlearn_cli.coding.kernels.working_set import (
    WorkingSet,
    admit,
    begin,
    best_lanes,
    drop_zeros,
    energy,
    find_groups,
)
from dictlearn_cli.compute.compiled import kernel, loop
from dictlearn_cli.compute.simd import (
    LANES,
    Vector,
    item,
    load,
    mask_bits,
    max_lanes,
    select,
    splat,
    store,
    sum_lanes,
)
from dictlearn_cli.compute.tight_loops import keep_rolled, put

# A tuning figure for speed only: more atoms per round mean fewer rounds, but a larger Gram block.
ADMITTED_PER_ROUND = 7 if LANES > 8 else 6
# The step, as a multiple of 1 / L. With β = 1, the iteration is stable below 4/3 (Liang et al.).
STEP_FACTOR = 1.3
# While atoms are missing, the members are solved only to this share of the worst violation of the
# optimality condition. A round figure, which trades iterations against rounds.
INEXACT_SHARE = 0.1


class Problem(NamedTuple):
    """What is minimised, and how closely."""

    lam: float
    positive: bool
    tolerance: float  # as a share of λ
    max_iterations: int


@kernel
def fista(
    signals: np.ndarray,
    atoms: UnitAtoms,
    block: Block,
    work: WorkingSet,
    codes: tuple,
    problem: Problem,
    group_size: int | None,
) -> bool:
    """Code each signal to within the tolerance. Returns whether all converged."""
    indices, values, counts = codes
    converged = True
    for row in range(len(signals)):
        slot = correlate(signals, row, atoms, block)
        correlations, norm = block.correlations[slot], block.norms[slot]
        penalty = np.float32(min(problem.lam / max(norm, 1e-100), HUGE))
        count, done = _solve(correlations, atoms, work, penalty, problem, group_size)
        converged &= done
        out = indices[row], values[row]
        counts[row] = write_code(work.listed, work.listed_values, count, norm, atoms, out)
    return converged


@loop
def _solve(
    correlations: np.ndarray,
    atoms: UnitAtoms,
    work: WorkingSet,
    penalty: float,
    problem: Problem,
    group_size: int | None,
) -> tuple:
    size = 1 if group_size is None else group_size
    margin = np.float32(penalty * (1 + problem.tolerance))
    begin(work, atoms, margin)
    count = end = np.int64(0)  # A plain 0 would have the functions that take it compiled twice.
    settled, iterations_left = True, problem.max_iterations
    while iterations_left > 0:
        code = work.listed, work.listed_values, count
        if group_size is None:
            scores = find_candidates(correlations, code, atoms, work.limits, problem.positive)
        else:
            scores = find_groups(correlations, code, atoms, work, problem.positive, size)
        lanes, worst = best_lanes(work, scores, ADMITTED_PER_ROUND), max_lanes(scores)
        if settled and not lanes:
            return count, True
        end = admit(work, count, end, lanes, correlations, atoms, penalty, size)
        if end == TOO_WIDE:
            return TOO_WIDE, True
        _choose_steps(work, end, group_size)
        settled = INEXACT_SHARE * worst <= problem.tolerance * penalty
        slack = np.float32(0 if settled else INEXACT_SHARE * worst)
        iterations_left -= _iterate(work, end, problem, slack, iterations_left, group_size)
        sizes = work.values if group_size is None else work.lengths
        count, end = drop_zeros(work, end, sizes, atoms, margin)
    return count, False


@loop
def _choose_steps(work: WorkingSet, end: int, group_size: int | None) -> None:
    """The absolute row sums bound the Gram block from above (Gershgorin)."""
    for start in range(0, end, LANES):
        even = odd = splat(0)
        for slot in range(0, end, 2):
            keep_rolled()
            even += item(work.used, slot) * abs(load(work.gram, (slot, start)))
            odd += item(work.used, slot + 1) * abs(load(work.gram, (slot + 1, start)))
        store(
            work.steps,
            start,
            STEP_FACTOR * load(work.used, start) / max(even + odd, CORRELATION_TOL),
        )
        store(work.extrapolated, (0, start), load(work.values, start))
    if group_size is not None:
        for first in range(0, end, group_size):
            shortest = np.float32(HUGE)
            for slot in range(first, first + group_size):
                keep_rolled()
                shortest = min(shortest, item(work.steps, slot))
            _fill(work.steps, first, group_size, shortest)


@loop
def _iterate(
    work: WorkingSet,
    end: int,
    problem: Problem,
    slack: float,
    max_iterations: int,
    group_size: int | None,
) -> int:
    """Run FISTA on the members until they are optimal to within the tolerance; count the steps."""
    # Shrinking subtracts a clipped value. With no lower clip, every negative entry becomes 0.
    lowest = splat(-HUGE if problem.positive else 0)
    for iteration in range(max_iterations):
        extrapolated, following = (
            work.extrapolated[iteration & 1],
            work.extrapolated[~iteration & 1],
        )
        if group_size is not None:
            _descend_in_groups(work, end, extrapolated, following, problem.positive, group_size)
        uphill, unsettled = splat(0), 0
        for start in range(0, end, LANES):
            step, penalty = load(work.steps, start), load(work.penalties, start)
            threshold = step * penalty
            if group_size is None:
                moved = _descend(work, end, extrapolated, start)
                new = moved - min(max(moved, lowest - threshold), threshold)
            else:
                length = load(work.lengths, start)
                left = select(step > 0, max(length - threshold, 0), 0)
                new = load(following, start) * left / max(length, NO_SCORE)
                store(work.lengths, start, left)
            move, back = new - load(work.values, start), load(extrapolated, start) - new
            uphill += back * move
            allowed = step * (max(problem.tolerance * penalty, slack) + CORRELATION_TOL)
            unsettled |= mask_bits(abs(back) > allowed)
            store(work.values, start, new)
            store(following, start, new + move)
        if not unsettled:
            return iteration + 1
        if sum_lanes(uphill) > 0:
            for start in range(0, end, LANES):
                keep_rolled()
                store(following, start, load(work.values, start))
    return max_iterations


@loop
def _descend(work: WorkingSet, end: int, extrapolated: np.ndarray, start: int) -> Vector:
    """One vector of y + s (x − yD)Dᵀ, as four sums that do not wait for each other."""
    a, b, c, d = load(work.targets, start), splat(0), splat(0), splat(0)
    for slot in range(0, end, 4):
        keep_rolled()
        a -= item(extrapolated, slot) * load(work.gram, (slot, start))
        b -= item(extrapolated, slot + 1) * load(work.gram, (slot + 1, start))
        c -= item(extrapolated, slot + 2) * load(work.gram, (slot + 2, start))
        d -= item(extrapolated, slot + 3) * load(work.gram, (slot + 3, start))
    return load(extrapolated, start) + load(work.steps, start) * ((a + b) + (c + d))


@loop
def _descend_in_groups(
    work: WorkingSet,
    end: int,
    extrapolated: np.ndarray,
    moved: np.ndarray,
    positive: bool,
    size: int,
) -> None:
    """Fill `moved` with the step for all members, and `work.lengths` with its groups' lengths."""
    lowest = splat(0 if positive else -HUGE)
    for start in range(0, end, LANES):
        store(moved, start, max(_descend(work, end, extrapolated, start), lowest))
    for first in range(0, end, size):
        _fill(work.lengths, first, size, math.sqrt(energy(moved, first, size)))


@loop
def _fill(vector: np.ndarray, first: int, size: int, value: float) -> None:
    for place in range(first, first + size):
        keep_rolled()
        put(vector, place, value)
