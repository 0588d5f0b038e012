"""Non-negative OMP (Bruckstein et al. 2008).

    minimise ‖x − aD‖² with a ≥ 0, adding atoms until k are in use or the error is small enough

It is non-negative least squares (Lawson and Hanson 1974), stopped early: admit the atom with the
largest positive correlation, solve, and drop any atom whose value reaches zero.
"""

import numpy as np

from dictlearn_cli.coding.dense import CORRELATION_TOL
from dictlearn_cli.coding.kernels.active_set import PASSES_PER_ATOM
from dictlearn_cli.coding.kernels.atoms import TOO_WIDE, Block, UnitAtoms, correlate, write_code
from dictlearn_cli.coding.kernels.candidates import NO_SCORE, find_candidates, take_best
from dictlearn_cli.coding.kernels.omp import MIN_ERROR
from dictlearn_cli.coding.kernels.support import (
    Support,
    add,
    clear,
    is_full,
    line_search,
    residual_correlation,
    squared_error,
)
from dictlearn_cli.compute.compiled import kernel, loop
from dictlearn_cli.compute.simd import LANES, store


@kernel
def positive_omp(
    signals: np.ndarray,
    atoms: UnitAtoms,
    block: Block,
    work: Support,
    codes: tuple,
    sparsity: int,
    max_error: float,
) -> None:
    """Code each signal."""
    indices, values, counts = codes
    for row in range(len(signals)):
        slot = correlate(signals, row, atoms, block)
        correlations, norm = block.correlations[slot], block.norms[slot]
        target = signals.shape[1] * (max_error / max(norm, 1e-100)) ** 2
        size = _solve(correlations, atoms, work, sparsity, target)
        out = indices[row], values[row]
        counts[row] = write_code(work.members, work.values, size, norm, atoms, out)
        clear(work, size)


@loop
def _solve(
    correlations: np.ndarray, atoms: UnitAtoms, work: Support, sparsity: int, target: float
) -> int:
    for start in range(0, len(correlations), LANES):
        store(work.limits, start, CORRELATION_TOL)
    size = 0
    for _ in range(PASSES_PER_ATOM * len(correlations)):
        error = max(squared_error(work, size, correlations), MIN_ERROR)
        if size == sparsity or error <= target:
            break
        code = work.members, work.values, size
        atom, score, _ = take_best(
            find_candidates(correlations, code, atoms, work.limits, True), atoms
        )
        left = residual_correlation(work, size, atoms, atom, correlations)
        if score < NO_SCORE or left < CORRELATION_TOL / 2:
            break
        if is_full(work, size):
            return TOO_WIDE
        size = line_search(work, add(work, size, atoms, atom, left, 1.0, 0.0))
    return size
