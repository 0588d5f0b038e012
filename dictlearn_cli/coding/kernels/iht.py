"""Iterative hard thresholding (Blumensath and Davies 2009), as a pursuit (Foucart 2011).

    minimise ‖x − aD‖² with at most k non-zeros:   a′ = Hₖ(a + (x − aD)Dᵀ)

Hₖ keeps the k entries that are largest in size, and least squares then sets their values, which
makes a step of 1 safe for atoms of unit norm. With coherent atoms this sticks in the first support
that it finds, so the start matters. Signed codes start from OMP's, and are iterated for as long as
that lowers the error.

Non-negative OMP is a poorer start, so there k is graded (Bouchot et al. 2016): it climbs by one per
iteration to a little above the target, and falls back. That sweep is repeated in the same way.
"""

import numpy as np

from dictlearn_cli.coding.dense import DEPENDENT, NEGLIGIBLE, SWEEP_GAIN
from dictlearn_cli.coding.kernels.atoms import BLOCK, Block, UnitAtoms, correlate, write_code
from dictlearn_cli.coding.kernels.omp import TOGETHER, Pursuit, pursue
from dictlearn_cli.coding.kernels.rows import NEVER, NO_SCORE, find_candidates, take_best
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
from dictlearn_cli.compute.simd import LANES, item, max_lanes, store
from dictlearn_cli.compute.tight_loops import keep_rolled

# An atom is a near twin if the other entrants leave less than this share of its correlation.
TWIN = 0.5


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
    for first in range(0, len(signals), TOGETHER):
        for side in range(pursue(signals, first, atoms, block, start, sparsity, 0.0, None)):
            row, state = first + side, start.states[side]
            correlations, norm = block.correlations[row % BLOCK], block.norms[row % BLOCK]
            code, out = (
                (start.members[side], start.values[side], state.count),
                (indices[row], values[row]),
            )
            counts[row] = write_code(*code, norm, atoms, out)
            least = _weakest(code[1], state.count)[1]
            strongest = max_lanes(find_candidates(correlations, code, atoms, work.limits, False))
            if least >= NEGLIGIBLE and strongest <= least:
                continue  # A fixed point, as most are.
            size = 0
            for atom in code[0][: state.count]:
                left = shortfall(work, size, atoms, atom, correlations)
                size = add(work, size, atoms, atom, left, 0.0, DEPENDENT)
            size = settle(work, size)
            # Negligible entries go even if the error rises by their negligible share.
            error = squared_error(work, size, correlations) + (
                NEGLIGIBLE if least < NEGLIGIBLE else 0
            )
            for _ in range(max_iterations):
                size = settle(work, _threshold(correlations, atoms, work, size, sparsity, False))
                last_error, error = error, squared_error(work, size, correlations)
                if error < last_error:
                    counts[row] = _rewrite(work, size, norm, atoms, out)
                if error >= (1 - SWEEP_GAIN) * last_error:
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
    top_level: int,
    max_iterations: int,
) -> None:
    """Code each signal with the best support that it reaches. The first climb is always made."""
    indices, values, counts = codes
    _reset(work, 0)
    for row in range(len(signals)):
        slot = correlate(signals, row, atoms, block)
        correlations, norm = block.correlations[slot], block.norms[slot]
        size, level, rise, least_error = 0, 0, 1, NEVER
        for _ in range(max(max_iterations, sparsity)):
            level += rise
            size = settle(work, _threshold(correlations, atoms, work, size, level, True))
            if level == top_level:
                rise = -1
            elif level == sparsity:
                error = squared_error(work, size, correlations)
                if error < least_error:
                    counts[row] = _rewrite(work, size, norm, atoms, (indices[row], values[row]))
                if error >= (1 - SWEEP_GAIN) * least_error:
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
    weakest, least = _weakest(work.values, size)
    while size > level or least < NEGLIGIBLE:
        size = remove(work, size, weakest)
        weakest, least = _weakest(work.values, size)
    while True:
        atom, strongest, scores = take_best(scores, atoms)
        if strongest < NO_SCORE or (size == level and strongest <= least):
            return size
        if size == level:
            # A near twin of an atom that has just entered would only waste a place.
            if abs(shortfall(work, size, atoms, atom, correlations)) < TWIN * strongest:
                return size
            size = remove(work, size, weakest)
            weakest, least = _weakest(work.values, size)
        left = shortfall(work, size, atoms, atom, correlations)
        size = add(work, size, atoms, atom, left, 1.0 if positive else 0.0, DEPENDENT)


@loop
def _weakest(values: np.ndarray, size: int) -> tuple:
    """The member of least size, and that size. Those just admitted, still at 0, do not count."""
    weakest, least = 0, NEVER
    for entry in range(size):
        keep_rolled()
        value = abs(item(values, entry))
        value = value if value > 0 else NEVER
        weakest, least = entry if value < least else weakest, min(value, least)
    return weakest, least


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
        store(work.limits, start, NEGLIGIBLE)
