"""The exact active-set method (Osborne et al. 2000; the feature-sign search of Lee et al. 2007).

    minimise ½‖x − aD‖² + λ‖a‖₁

Given the atoms in use and their signs s, the minimum solves Ga = xDᵀ − λs. The method admits an
atom whose correlation with the residual exceeds λ, moves toward that solution, drops each atom that
reaches zero on the way, and ends when no atom is left to admit.
"""

import math

import numpy as np

from dictlearn_cli.coding.dense import RIDGE, ROUNDING
from dictlearn_cli.coding.kernels.atoms import TOO_WIDE, Block, UnitAtoms, correlate, write_code
from dictlearn_cli.coding.kernels.rows import NEVER, correlate_residual, find_candidates, take_best
from dictlearn_cli.coding.kernels.support import Support, add, clear, settle, shortfall
from dictlearn_cli.compute.compiled import kernel, loop
from dictlearn_cli.compute.simd import LANES, load, store

# One pass over all atoms yields several candidates. Each one admitted weakens the case of the next,
# which waits for another pass unless this share of its excess is left.
CANDIDATES_PER_PASS = 4
SHARE_LEFT = 0.4
# Every pass lowers the objective, so only rounding could make the method go round in circles.
PASSES_PER_ATOM = 100
# With λ near 0 and nearly equal atoms, huge values can fit the rounding errors of G and not the
# signal. A code with more than this ‖a‖² is solved again, with a ridge that outweighs them.
MOST_ENERGY, HEAVY_RIDGE = 1e4, 100 * RIDGE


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
        penalty = np.float32(min(lam / max(norm, 1e-100), NEVER))
        for ridge in RIDGE, HEAVY_RIDGE:
            clear(work, size)
            work.ridge[0] = ridge
            size = _solve(correlations, atoms, work, penalty, positive)
            if _energy(work, size) <= MOST_ENERGY:
                break
        out = indices[row], values[row]
        counts[row] = write_code(work.members, work.values, size, norm, atoms, out)


@loop
def _energy(work: Support, size: int) -> float:
    energy = 0.0
    for entry in range(size):
        energy += work.values[entry] ** 2
    return energy


@loop
def _solve(
    correlations: np.ndarray, atoms: UnitAtoms, work: Support, penalty: float, positive: bool
) -> int:
    for start in range(0, len(correlations), LANES):
        store(work.limits, start, penalty * load(atoms.inverse_norms, start) + ROUNDING)
    size = 0
    for _ in range(PASSES_PER_ATOM * len(correlations)):
        correlate_residual(correlations, atoms.gram, work, size)
        excess, candidates = find_candidates(work.residual, work.limits, positive)
        admitted = False
        for _ in range(CANDIDATES_PER_PASS):
            atom, before, excess = take_best(excess, candidates)
            if before == 0:
                break
            sign = math.copysign(1, work.residual[atom])
            correlation = shortfall(work, size, atoms.gram[atom], np.float64(correlations[atom]))
            left = sign * correlation - penalty * atoms.inverse_norms[atom]
            if left > ROUNDING / 2 + (SHARE_LEFT * before if admitted else 0):
                if size == len(work.members):
                    return TOO_WIDE
                size = settle(work, add(work, size, atoms, atom, sign * left, sign, 0.0))
                admitted = True
        if not admitted:
            break
    return size
