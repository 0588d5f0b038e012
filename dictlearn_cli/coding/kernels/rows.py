"""The passes over all atoms that the solvers share."""

from typing import Any

import numpy as np

from dictlearn_cli.coding.kernels.atoms import STRIDE
from dictlearn_cli.compute.compiled import loop
from dictlearn_cli.compute.simd import (
    LANES,
    Vector,
    first_lane,
    lane_numbers,
    lane_of,
    load,
    max_lanes,
    select,
    splat,
    store,
)

# Stands for infinity, which fast maths does not allow.
NEVER = 1e30


@loop
def correlate_residual(correlations: np.ndarray, gram: np.ndarray, work: Any, size: int) -> None:
    """Set `work.residual` to (x − aD)Dᵀ, for the code in `work.members` and `work.values`."""
    for start in range(0, len(correlations), STRIDE):
        a, b = load(correlations, start), load(correlations, start + LANES)
        c, d = load(correlations, start + 2 * LANES), load(correlations, start + 3 * LANES)
        for entry in range(size):
            atom, value = work.members[entry], np.float32(work.values[entry])
            a -= value * load(gram, (atom, start))
            b -= value * load(gram, (atom, start + LANES))
            c -= value * load(gram, (atom, start + 2 * LANES))
            d -= value * load(gram, (atom, start + 3 * LANES))
        store(work.residual, start, a)
        store(work.residual, start + LANES, b)
        store(work.residual, start + 2 * LANES, c)
        store(work.residual, start + 3 * LANES, d)


@loop
def find_candidates(correlations: np.ndarray, limits: np.ndarray, positive: bool) -> tuple:
    """In each lane, the most by which a correlation exceeds its limit (or 0), and that atom."""
    excess, starts = splat(0), splat(0)
    flip = splat(0 if positive else -1)
    for start in range(0, len(correlations), LANES):
        correlation = load(correlations, start)
        here = max(correlation, flip * correlation) - load(limits, start)
        starts = select(here > excess, start, starts)
        excess = max(here, excess)
    return excess, starts + lane_numbers()


@loop
def take_best(scores: Vector, atoms: Vector) -> tuple:
    """The atom in the lane of the highest score, that score, and the scores with it set to 0."""
    best = max_lanes(scores)
    lane = first_lane(scores == best)
    return int(lane_of(atoms, lane)), best, select(lane_numbers() == lane, 0, scores)
