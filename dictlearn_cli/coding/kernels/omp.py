"""Orthogonal matching pursuit with order-recursive selection (Cotter et al. 1999).

    minimise ‖x − aD‖², adding one atom at a time until k are in use or the error is small enough

With r the residual and d⊥ the part of an atom d outside the span of those chosen, adding d lowers
the error by ⟨r, d⟩² / ‖d⊥‖², and the atom for which this is largest comes next. Each chosen d⊥ is
kept only as its products with all atoms, so a step never touches the signal itself.
"""

from typing import NamedTuple

import numpy as np

from dictlearn_cli.coding.dense import CORRELATION_TOL, DEPENDENCE_TOL, RIDGE
from dictlearn_cli.coding.kernels.atoms import (
    BLOCK,
    STRIDE,
    TOO_WIDE,
    Block,
    UnitAtoms,
    correlate,
    need_gram_row,
    write_code,
)
from dictlearn_cli.coding.kernels.masked import Masks
from dictlearn_cli.compute.compiled import kernel, loop
from dictlearn_cli.compute.simd import (
    LANES,
    Vector,
    aligned_zeros,
    item,
    load,
    max_lanes,
    select,
    splat,
    store,
)
from dictlearn_cli.compute.tight_loops import (
    keep_best,
    keep_rolled,
    put,
    rough_inverse_root,
    tag_of,
)

# Rounding errors add up over a long code, so the ridge grows with it: by RIDGE every 16 atoms.
RIDGE_PER_STEP = RIDGE / 16
# The running error is a difference of float32 numbers near 1, so it is exact to about 4 epsilon.
MIN_ERROR = 5e-7

# Each step depends on the one before. Two signals take turns, to keep the CPU's pipeline full.
INTERLEAVED = 2
FINISHED = -1
STATE = np.dtype(
    [
        ("count", np.int64),
        ("upcoming", np.int64),  # the atom to add next, or FINISHED
        ("error", np.float64),  # ‖r‖²
        ("target", np.float64),  # the ‖r‖² at which to stop
    ]
)


class Pursuit(NamedTuple):
    """Scratch space. All but the last have a leading axis, `turn`, over the interleaved signals."""

    states: np.ndarray  # of `STATE`
    members: np.ndarray  # (capacity,) the chosen atoms
    values: np.ndarray  # (capacity,) the weight of each one's d⊥ in x, and in the end the code
    inverse_squares: np.ndarray  # (capacity,) 1 / ‖d⊥‖² of each, when it was chosen
    basis: np.ndarray  # (capacity, padded) the products of each one's d⊥ with all atoms
    residual: np.ndarray  # (padded,) ⟨r, d⟩
    outside: np.ndarray  # (padded,) ‖d⊥‖²
    overlaps: np.ndarray  # (capacity,) the weight of each d⊥ in the newest atom

    @classmethod
    def empty(cls, atoms: UnitAtoms, capacity: int) -> "Pursuit":
        short, length = (INTERLEAVED, capacity), len(atoms.gram)
        values, inverse_squares = np.zeros((2, *short), np.float32)
        residual, outside = aligned_zeros((2, INTERLEAVED, length))
        members, basis = np.zeros(short, np.uint32), aligned_zeros((*short, length))
        own = members, values, inverse_squares, basis, residual, outside
        return cls(np.zeros(INTERLEAVED, STATE), *own, np.zeros(capacity, np.float32))


@kernel
def omp(
    signals: np.ndarray,
    atoms: UnitAtoms,
    block: Block,
    work: Pursuit,
    codes: tuple,
    sparsity: int,
    max_error: float,
) -> None:
    """Code each signal."""
    indices, values, counts = codes
    for first in range(0, len(signals), interleaved(atoms.masks)):
        for turn in range(pursue(signals, first, atoms, block, work, sparsity, max_error)):
            row = first + turn
            code = work.members[turn], work.values[turn], work.states[turn].count
            out = indices[row], values[row]
            counts[row] = write_code(*code, block.norms[row % BLOCK], atoms, out)


@loop
def pursue(
    signals: np.ndarray,
    first: int,
    atoms: UnitAtoms,
    block: Block,
    work: Pursuit,
    sparsity: int,
    max_error: float,
) -> int:
    """Leave in `work` the codes of the signals from `first` on. Returns how many it took."""
    turns = min(interleaved(atoms.masks), len(signals) - first)
    for turn in range(turns):
        slot = correlate(signals, first + turn, atoms, block)
        allowed = max_error / max(block.norms[slot], 1e-100)
        _start(work, turn, atoms, block.correlations[slot], allowed)
    busy = True
    while busy:
        busy = False
        for turn in range(turns):
            if work.states[turn].upcoming != FINISHED:
                _step(work, turn, atoms, sparsity)
                busy = True
    for turn in range(turns):
        _back_substitute(work, turn)
    return turns


@loop
def interleaved(masks: Masks | None) -> int:
    """How many signals take turns. Restricted atoms serve one at a time."""
    return INTERLEAVED if masks is None else 1


@loop
def _start(
    work: Pursuit, turn: int, atoms: UnitAtoms, correlations: np.ndarray, allowed: float
) -> None:
    """Begin with no atom. `allowed` is the RMS error at which to stop."""
    best, state = splat(0), work.states[turn]
    for start in range(0, len(correlations), LANES):
        correlation = load(correlations, start)
        best = _record(work, turn, atoms, start, correlation, splat(1) * (1 + RIDGE), best)
    state.count, state.error, state.target = 0, 1, atoms.panels.shape[1] * allowed**2
    state.upcoming = tag_of(max_lanes(best), atoms.tag_bits) if state.target < 1 else FINISHED


@loop
def _step(work: Pursuit, turn: int, atoms: UnitAtoms, sparsity: int) -> None:
    """Add the chosen atom if it lowers the error and, unless that is enough, choose the next."""
    state = work.states[turn]
    atom, count = state.upcoming, state.count
    correlation, outside = item(work.residual, (turn, atom)), item(work.outside, (turn, atom))
    state.upcoming = FINISHED
    if abs(correlation) <= CORRELATION_TOL or outside <= DEPENDENCE_TOL:
        return
    if count == len(work.overlaps):
        state.count = TOO_WIDE
        return
    scale = np.float32(1) / (outside + np.float32(count * RIDGE_PER_STEP))
    put(work.members, (turn, count), atom)
    put(work.values, (turn, count), correlation * scale)
    put(work.inverse_squares, (turn, count), scale)
    state.count, state.error = count + 1, max(state.error - correlation**2 * scale, MIN_ERROR)
    need_gram_row(atoms.masks, atom)
    if count + 1 < sparsity and state.error > state.target:
        products = atoms.gram[np.uint64(atom)]
        put(work.outside, (turn, atom), 0)
        best = _project_out(work, turn, atoms, count, products)
        state.upcoming = tag_of(max_lanes(best), atoms.tag_bits)


@loop
def _project_out(
    work: Pursuit, turn: int, atoms: UnitAtoms, newest: int, products: np.ndarray
) -> Vector:
    """Find the newest atom's d⊥ (Gram-Schmidt), and take it out of the residual and all atoms."""
    basis, atom = work.basis[turn], item(work.members, (turn, newest))
    value, scale = item(work.values, (turn, newest)), item(work.inverse_squares, (turn, newest))
    for earlier in range(newest):
        keep_rolled()
        weight = item(work.inverse_squares, (turn, earlier))
        put(work.overlaps, earlier, item(basis, (earlier, atom)) * weight)
    best = splat(0)
    for stride in range(0, len(products), STRIDE):
        vectors = _orthogonalize(products, basis, work.overlaps, newest, stride)
        for part in range(4):
            start, product = stride + part * LANES, vectors[part]
            store(basis, (newest, start), product)
            correlation = load(work.residual, (turn, start)) - value * product
            outside = load(work.outside, (turn, start)) - scale * product * product
            best = _record(work, turn, atoms, start, correlation, outside, best)
    return best


@loop
def _orthogonalize(
    products: np.ndarray, basis: np.ndarray, overlaps: np.ndarray, count: int, start: int
) -> tuple:
    """products − overlaps · basis over the first `count` rows: the four vectors from `start` on."""
    a, b = load(products, start), load(products, start + LANES)
    c, d = load(products, start + 2 * LANES), load(products, start + 3 * LANES)
    for row in range(count):
        keep_rolled()
        overlap = item(overlaps, row)
        a -= overlap * load(basis, (row, start))
        b -= overlap * load(basis, (row, start + LANES))
        c -= overlap * load(basis, (row, start + 2 * LANES))
        d -= overlap * load(basis, (row, start + 3 * LANES))
    return a, b, c, d


@loop
def _record(
    work: Pursuit,
    turn: int,
    atoms: UnitAtoms,
    start: int,
    correlation: Vector,
    outside: Vector,
    best: Vector,
) -> Vector:
    """Store one vector of atoms. `best` is each lane's highest |⟨r, d⟩| / ‖d⊥‖ so far."""
    store(work.residual, (turn, start), correlation)
    store(work.outside, (turn, start), outside)
    score = select(outside > DEPENDENCE_TOL, abs(correlation) * rough_inverse_root(outside), 0)
    return keep_best(best, score, load(atoms.tags, start), atoms.tag_bits)


@loop
def _back_substitute(work: Pursuit, turn: int) -> None:
    """Turn the weights of the orthogonal parts into those of the atoms."""
    members, values, count = work.members[turn], work.values[turn], work.states[turn].count
    for earlier in range(count - 2, -1, -1):
        overlap = np.float32(0)
        for later in range(count - 1, earlier, -1):
            keep_rolled()
            overlap += item(values, later) * item(work.basis, (turn, earlier, item(members, later)))
        weight = item(work.inverse_squares, (turn, earlier))
        put(values, earlier, item(values, earlier) - overlap * weight)
