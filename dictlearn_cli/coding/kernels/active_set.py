"""The exact active-set method (Osborne et al. 2000; the feature-sign search of Lee et al. 2007).

    minimise ½‖x − aD‖² + λ‖a‖₁

Given the atoms in use and their signs s, the minimum solves Ga = xDᵀ − λs. The method admits an
atom whose correlation with the residual exceeds λ, moves toward that solution, drops each atom that
reaches zero on the way, and ends when no atom is left to admit.
"""

import math

import numpy as np

from dictlearn_cli.coding.dense import CORRELATION_TOL, RIDGE
from dictlearn_cli.coding.kernels.atoms import TOO_WIDE, Block, UnitAtoms, correlate, write_code
from dictlearn_cli.coding.kernels.candidates import HUGE, NO_SCORE, find_candidates, take_best
from dictlearn_cli.coding.kernels.support import (
    Support,
    add,
    clear,
    is_full,
    line_search,
    residual_correlation,
)
from dictlearn_cli.compute.compiled import kernel, loop
from dictlearn_cli.compute.simd import LANES, item, load, store, sum_lanes
from dictlearn_cli.compute.tight_loops import keep_rolled

# One pass over all atoms yields several candidates. Admitting one lowers the excess correlation of
# the others, so a later one is admitted only if it keeps this share of its excess. Both are round
# figures, which trade passes against wasted admissions and do not change the optimum.
CANDIDATES_PER_PASS = 3
MIN_EXCESS_SHARE = 0.1
# A generous cap. Every pass lowers the objective, so only rounding could make the loop cycle.
PASSES_PER_ATOM = 100
# With λ near 0 and nearly equal atoms, huge values can fit the rounding errors of G and not the
# signal. A code 100 times longer than its signal is solved again, with 100 times the ridge.
MAX_ENERGY, HEAVY_RIDGE = 1e4, 100 * RIDGE


@kernel
def active_set(
    signals: np.ndarray,
    atoms: UnitAtoms,
    block: Block,
    work: Support,
    codes: tuple,
    lam: float,
    positive: bool,
) -> None:
    """Code each signal."""
    indices, values, counts = codes
    size = 0
    for row in range(len(signals)):
        slot = correlate(signals, row, atoms, block)
        correlations, norm = block.correlations[slot], block.norms[slot]
        penalty = np.float32(min(lam / max(norm, 1e-100), HUGE))
        for ridge in RIDGE, HEAVY_RIDGE:
            clear(work, size)
            work.ridge[0] = ridge
            size = _solve(correlations, atoms, work, penalty, positive)
            if _energy(work, size) <= MAX_ENERGY:
                break
        out = indices[row], values[row]
        counts[row] = write_code(work.members, work.values, size, norm, atoms, out)
    clear(work, size)


@loop
def _energy(work: Support, size: int) -> float:
    energy = 0 * load(work.solution, 0)
    for start in range(0, size, LANES):
        keep_rolled()
        energy += load(work.solution, start) * load(work.solution, start)
    return sum_lanes(energy)


@loop
def _solve(
    correlations: np.ndarray, atoms: UnitAtoms, work: Support, penalty: float, positive: bool
) -> int:
    for start in range(0, len(correlations), LANES):
        store(work.limits, start, penalty * load(atoms.inverse_norms, start) + CORRELATION_TOL)
    size = 0
    for _ in range(PASSES_PER_ATOM * len(correlations)):
        code = work.members, work.values, size
        scores = find_candidates(correlations, code, atoms, work.limits, positive)
        admitted = False
        for _ in range(CANDIDATES_PER_PASS):
            atom, before, scores = take_best(scores, atoms)
            if before < NO_SCORE:
                break
            correlation = residual_correlation(work, size, atoms, atom, correlations)
            sign = 1.0 if positive else math.copysign(1, correlation)
            left = sign * correlation - penalty * item(atoms.inverse_norms, atom)
            if left > CORRELATION_TOL / 2 + (MIN_EXCESS_SHARE * before if admitted else 0):
                if is_full(work, size):
                    return TOO_WIDE
                size = line_search(work, add(work, size, atoms, atom, sign * left, sign, 0.0))
                admitted = True
        if not admitted:
            break
    return size
