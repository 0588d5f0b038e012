"""Iterative hard thresholding (Blumensath and Davies 2009), as a pursuit (Foucart 2011).

    minimise ‖x − aD‖² with at most k non-zeros:   a′ = Hₖ(a + (x − aD)Dᵀ)

Hₖ keeps the k entries that are largest in size, and least squares then sets their values, which
makes a step of 1 safe for atoms of unit norm. With coherent atoms it stalls at the first support
that it finds, so the start matters. Signed codes start from OMP's, and are iterated for as long as
that lowers the error.

Non-negative OMP is a poorer start, so there k is graded (Bouchot et al. 2016): it climbs by one per
iteration to a little above the target, and falls back. That sweep is repeated in the same way.
"""

import numpy as np

from dictlearn_cli.coding.dense import DEPENDENCE_TOL, MIN_COEFFICIENT, MIN_IMPROVEMENT
from dictlearn_cli.coding.kernels.atoms import BLOCK, Block, UnitAtoms, correlate, write_code
from dictlearn_cli.coding.kernels.candidates import HUGE, NO_SCORE, find_candidates, take_best
from dictlearn_cli.coding.kernels.omp import Pursuit, interleaved, pursue
from dictlearn_cli.coding.kernels.support import (
    Support,
    add,
    clear,
    line_search,
    remove,
    residual_correlation,
    squared_error,
)
from dictlearn_cli.compute.compiled import kernel, loop
from dictlearn_cli.compute.simd import LANES, item, max_lanes, store
from dictlearn_cli.compute.tight_loops import keep_rolled

# A candidate duplicates those just admitted if they leave less than this share of its correlation.
# A round figure: a higher one swaps fewer atoms per iteration.
DUPLICATE_SHARE = 0.5


@kernel
def iht(
    signals: np.ndarray,
    atoms: UnitAtoms,
    block: Block,
    start: Pursuit,
    work: Support,
    codes: tuple,
    sparsity: int,
    max_iterations: int,
) -> None:
    """Code each signal with the best support that it reaches."""
    indices, values, counts = codes
    _reset(work, 0)
    for first in range(0, len(signals), interleaved(atoms.masks)):
        for turn in range(pursue(signals, first, atoms, block, start, sparsity, 0.0)):
            row, state = first + turn, start.states[turn]
            correlations, norm = block.correlations[row % BLOCK], block.norms[row % BLOCK]
            code = start.members[turn], start.values[turn], state.count
            out = indices[row], values[row]
            counts[row] = write_code(*code, norm, atoms, out)
            least = _smallest(code[1], state.count)[1]
            strongest = max_lanes(find_candidates(correlations, code, atoms, work.limits, False))
            if least >= MIN_COEFFICIENT and strongest <= least:
                continue  # A fixed point, as most are.
            size = 0
            for atom in code[0][: state.count]:
                left = residual_correlation(work, size, atoms, atom, correlations)
                size = add(work, size, atoms, atom, left, 0.0, DEPENDENCE_TOL)
            size = line_search(work, size)
            # Allow the error to rise a little, so that dropping a tiny entry counts as progress.
            error = squared_error(work, size, correlations) + (
                MIN_COEFFICIENT if least < MIN_COEFFICIENT else 0
            )
            for _ in range(max_iterations):
                size = line_search(
                    work, _threshold(correlations, atoms, work, size, sparsity, False)
                )
                last_error, error = error, squared_error(work, size, correlations)
                if error < last_error:
                    counts[row] = _rewrite(work, size, norm, atoms, out)
                if error >= (1 - MIN_IMPROVEMENT) * last_error:
                    break
            _reset(work, size)


@kernel
def positive_iht(
    signals: np.ndarray,
    atoms: UnitAtoms,
    block: Block,
    work: Support,
    codes: tuple,
    sparsity: int,
    max_graded_sparsity: int,
    max_iterations: int,
) -> None:
    """Code each signal with the best support that it reaches. k always reaches `sparsity`."""
    indices, values, counts = codes
    _reset(work, 0)
    for row in range(len(signals)):
        slot = correlate(signals, row, atoms, block)
        correlations, norm = block.correlations[slot], block.norms[slot]
        size, level, rise, least_error = 0, 0, 1, HUGE
        for _ in range(max(max_iterations, sparsity)):
            level += rise
            size = line_search(work, _threshold(correlations, atoms, work, size, level, True))
            if level == max_graded_sparsity:
                rise = -1
            elif level == sparsity:
                error = squared_error(work, size, correlations)
                if error < least_error:
                    counts[row] = _rewrite(work, size, norm, atoms, (indices[row], values[row]))
                if error >= (1 - MIN_IMPROVEMENT) * least_error:
                    break
                rise, least_error = 1, error
        _reset(work, size)


@loop
def _threshold(
    correlations: np.ndarray, atoms: UnitAtoms, work: Support, size: int, level: int, positive: bool
) -> int:
    """Make the members those of Hₖ(a + (x − aD)Dᵀ), with k = `level`.

    After least squares the second term is zero on the members, as the first is on the other atoms.
    So the members' values compete with the others' correlations.
    """
    code = work.members, work.values, size
    scores = find_candidates(correlations, code, atoms, work.limits, positive)
    smallest, least = _smallest(work.values, size)
    while size > level or least < MIN_COEFFICIENT:
        size = remove(work, size, smallest)
        smallest, least = _smallest(work.values, size)
    while True:
        atom, strongest, scores = take_best(scores, atoms)
        if strongest < NO_SCORE or (size == level and strongest <= least):
            return size
        if size == level:
            # A near duplicate of an atom that was just admitted would waste a non-zero.
            if (
                abs(residual_correlation(work, size, atoms, atom, correlations))
                < DUPLICATE_SHARE * strongest
            ):
                return size
            size = remove(work, size, smallest)
            smallest, least = _smallest(work.values, size)
        left = residual_correlation(work, size, atoms, atom, correlations)
        size = add(work, size, atoms, atom, left, 1.0 if positive else 0.0, DEPENDENCE_TOL)


@loop
def _smallest(values: np.ndarray, size: int) -> tuple:
    """The member of least magnitude, and that magnitude. New ones, still at 0, are skipped."""
    smallest, least = 0, HUGE
    for entry in range(size):
        keep_rolled()
        value = abs(item(values, entry))
        value = value if value > 0 else HUGE
        smallest, least = entry if value < least else smallest, min(value, least)
    return smallest, least


@loop
def _rewrite(work: Support, size: int, norm: float, atoms: UnitAtoms, out: tuple) -> int:
    """Write a code over an earlier one, which may have been longer."""
    for entry in range(len(out[0])):
        keep_rolled()
        out[0][entry], out[1][entry] = 0, 0
    return write_code(work.members, work.values, size, norm, atoms, out)


@loop
def _reset(work: Support, size: int) -> None:
    clear(work, size)
    for start in range(0, len(work.limits), LANES):
        store(work.limits, start, MIN_COEFFICIENT)
