"""Finding candidates: the atoms whose correlation with the residual, (x − aD)Dᵀ, exceeds a limit.

Sorting all atoms would cost more than computing the correlations. Instead each SIMD lane keeps its
highest score. The low bits of a score hold the atom's number (its tag), so one maximum finds both.
"""

import numpy as np

from dictlearn_cli.coding.kernels.atoms import STRIDE, UnitAtoms
from dictlearn_cli.compute.compiled import loop
from dictlearn_cli.compute.simd import LANES, Vector, item, load, max_lanes, select, splat
from dictlearn_cli.compute.tight_loops import keep_best, keep_rolled, tag_of

# Stands for infinity, which fast maths does not allow.
HUGE = 1e30
# A zero score with a tag in its low bits is a denormal float, and so is below this.
NO_SCORE = 1e-30


@loop
def find_candidates(
    correlations: np.ndarray, code: tuple, atoms: UnitAtoms, limits: np.ndarray, positive: bool
) -> Vector:
    """In each lane, the most by which a correlation with the residual exceeds its limit, or 0.

    `correlations` are the signal's, and `code` is its atoms, their values and their count.
    """
    scores, flip = splat(0), splat(0 if positive else -1)
    for stride in range(0, len(correlations), STRIDE):
        vectors = residual_correlations(correlations, code, atoms.gram, stride)
        for part in range(4):
            start, correlation = stride + part * LANES, vectors[part]
            excess = max(correlation, flip * correlation) - load(limits, start)
            scores = keep_best(scores, excess, load(atoms.tags, start), atoms.tag_bits)
    return scores


@loop
def residual_correlations(
    correlations: np.ndarray, code: tuple, gram: np.ndarray, start: int
) -> tuple:
    """Four vectors of (x − aD)Dᵀ, from `start` on."""
    members, values, count = code
    a, b = load(correlations, start), load(correlations, start + LANES)
    c, d = load(correlations, start + 2 * LANES), load(correlations, start + 3 * LANES)
    for entry in range(count):
        keep_rolled()
        atom, value = item(members, entry), np.float32(item(values, entry))
        a -= value * load(gram, (atom, start))
        b -= value * load(gram, (atom, start + LANES))
        c -= value * load(gram, (atom, start + 2 * LANES))
        d -= value * load(gram, (atom, start + 3 * LANES))
    return a, b, c, d


@loop
def take_best(scores: Vector, atoms: UnitAtoms) -> tuple:
    """The atom of the highest score, that score, and the scores with it set to 0."""
    best = max_lanes(scores)
    return tag_of(best, atoms.tag_bits), best, select(scores == best, 0, scores)
