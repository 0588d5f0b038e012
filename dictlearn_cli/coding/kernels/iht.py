"""Iterative hard thresholding (Blumensath and Davies 2009), as a pursuit (Foucart 2011).

    minimise ‖x − aD‖² with at most k non-zeros:   a′ = Hₖ(a + (x − aD)Dᵀ)

Hₖ keeps the k entries that are largest in size, and least squares then sets their values, which
makes a step of 1 safe for atoms of unit norm. With coherent atoms and a fixed k, this sticks in the
first poor support. So k is graded (Bouchot et al. 2016): it climbs by one per iteration to a little
above the target, and falls back. That sweep is repeated for as long as it lowers the error.
"""

import numpy as np

from dictlearn_cli.coding.dense import DEPENDENT, NEGLIGIBLE, SWEEP_GAIN
from dictlearn_cli.coding.kernels.atoms import Block, UnitAtoms, correlate, write_code
from dictlearn_cli.coding.kernels.rows import NEVER, correlate_residual, find_candidates, take_best
from dictlearn_cli.coding.kernels.support import (
    Support,
    add,
    clear,
    remove,
    settle,
    shortfall,
    squared_error,
)
from dictlearn_cli.compute.compiled import kernel, loop
from dictlearn_cli.compute.simd import LANES, store

# An atom is a near twin if the other entrants leave less than this share of its correlation.
TWIN = 0.5


@kernel
def iht(
    signals: np.ndarray,
    atoms: UnitAtoms,
    block: Block,
    work: Support,
    codes: tuple,
    sparsity: int,
    top_level: int,
    positive: bool,
    max_iterations: int,
) -> None:
    """Code each signal with the best support that it reaches. The first climb is always made."""
    indices, values, counts = codes
    for row in range(len(signals)):
        slot = correlate(signals, row, atoms, block)
        correlations, norm = block.correlations[slot], block.norms[slot]
        for start in range(0, len(correlations), LANES):
            store(work.limits, start, NEGLIGIBLE)
        size, level, rise, least_error = 0, 0, 1, NEVER
        for _ in range(max(max_iterations, sparsity)):
            level += rise
            size = settle(work, _threshold(correlations, atoms, work, size, level, positive))
            if level == top_level:
                rise = -1
            elif level == sparsity:
                error = squared_error(work, size, correlations)
                if error < least_error:
                    out = indices[row], values[row]
                    counts[row] = write_code(work.members, work.values, size, norm, atoms, out)
                if error >= (1 - SWEEP_GAIN) * least_error:
                    break
                rise, least_error = 1, error
        for entry in range(counts[row], indices.shape[1]):
            indices[row, entry], values[row, entry] = 0, 0
        clear(work, size)


@loop
def _threshold(
    correlations: np.ndarray, atoms: UnitAtoms, work: Support, size: int, level: int, positive: bool
) -> int:
    """Make the members those of Hₖ(a + (x − aD)Dᵀ), with k = `level`.

    After least squares the second term is zero on the members, as the first is on the other atoms.
    So the members' values compete with the others' correlations.
    """
    correlate_residual(correlations, atoms.gram, work, size)
    weakest, least = _weakest(work, size)
    while size > level or least < NEGLIGIBLE:
        size = remove(work, size, weakest)
        weakest, least = _weakest(work, size)
    while True:
        excess, candidates = find_candidates(work.residual, work.limits, positive)
        atom, strongest, _ = take_best(excess, candidates)
        if strongest == 0 or (size == level and strongest <= least):
            return size
        gram_row, correlation = atoms.gram[atom], np.float64(correlations[atom])
        if size == level:
            # A near twin of an atom that has just entered would only waste a place.
            if abs(shortfall(work, size, gram_row, correlation)) < TWIN * strongest:
                return size
            size = remove(work, size, weakest)
            weakest, least = _weakest(work, size)
        left = shortfall(work, size, gram_row, correlation)
        size = add(work, size, atoms, atom, left, 1.0 if positive else 0.0, DEPENDENT)


@loop
def _weakest(work: Support, size: int) -> tuple:
    """The member of least size, and that size. Those just admitted, still at 0, do not count."""
    weakest, least = 0, NEVER
    for entry in range(size):
        if 0 < abs(work.values[entry]) < least:
            weakest, least = entry, abs(work.values[entry])
    return weakest, least
