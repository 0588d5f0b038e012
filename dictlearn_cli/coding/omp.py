"""Orthogonal matching pursuit with order-recursive selection (Cotter et al. 1999).

    minimise ‖x − aD‖², adding one atom at a time until k are in use or the error is small enough

With r the residual and d⊥ the part of an atom d outside the span of those chosen, adding d lowers
the error by ⟨r, d⟩² / ‖d⊥‖², and the atom for which this is largest comes next. Each chosen d⊥ is
kept only as its products with all atoms, so a step never touches the signal itself.
"""

from typing import NamedTuple

import numpy as np

from dictlearn_cli.coding.atoms import (
    PANEL,
    TOO_WIDE,
    Block,
    UnitAtoms,
    correlate,
    write_code,
)
from dictlearn_cli.coding.dense import RIDGE, ROUNDING
from dictlearn_cli.coding.rows import subtract_rows, take_best
from dictlearn_cli.compiled import kernel, loop
from dictlearn_cli.simd import LANES, aligned_zeros, item, lane_numbers, load, select, splat, store

# An atom with less than this outside the span is, to float32, inside it.
DEPENDENT = 2e-5
# Rounding errors pile up over a long code, so the ridge that holds them in check grows with it.
RIDGE_PER_STEP = RIDGE / 16
# The running error is a difference of numbers near 1. Below this, it cannot tell when to stop.
ERROR_ROUNDING = 5e-7


class Pursuit(NamedTuple):
    """Scratch space for one signal at a time."""

    members: np.ndarray  # (capacity,) the chosen atoms
    values: np.ndarray  # (capacity,) the weight of each d⊥ in x, and in the end the code
    inverse_squares: np.ndarray  # (capacity,) 1 / ‖d⊥‖² of each, when it was chosen
    overlaps: np.ndarray  # (capacity,) the weight of each d⊥ in the newest atom
    in_order: np.ndarray  # (capacity,) 0, 1, 2, ...
    basis: np.ndarray  # (capacity, padded) ⟨d⊥, d⟩ of each, for all atoms d
    outside: np.ndarray  # (padded,) ‖d⊥‖²

    @classmethod
    def empty(cls, atoms: UnitAtoms, capacity: int) -> "Pursuit":
        values, inverse_squares, overlaps = np.zeros((3, capacity), np.float32)
        members, in_order = np.zeros(capacity, np.uint32), np.arange(capacity, dtype=np.uint32)
        rows = aligned_zeros((capacity + 1, len(atoms.gram)))
        return cls(members, values, inverse_squares, overlaps, in_order, rows[1:], rows[0])


@kernel
def omp(
    signals: np.ndarray,
    atoms: UnitAtoms,
    block: Block,
    work: Pursuit,
    codes: tuple,
    sparsity: int,
    max_error: float,
    known: np.ndarray | None,
) -> None:
    """Code each signal. Where the mask `known` is false, signals are zero and do not count."""
    indices, values, counts = codes
    for row in range(len(signals)):
        slot = correlate(signals, row, atoms, block)
        correlations, norm = block.correlations[slot], block.norms[slot]
        n_known = _start(work, atoms, known, row)
        target = n_known * (max_error / max(norm, 1e-100)) ** 2
        count, error = 0, 1.0
        atom, gain = _update_and_choose(correlations, work, count)
        while count < min(sparsity, n_known) and error > target and gain > 0:
            if count == len(work.members):
                count = TOO_WIDE
                break
            _add(atom, correlations, work, count)
            error = max(error - work.values[count] * correlations[atom], ERROR_ROUNDING)
            count += 1
            if count < sparsity and error > target:
                products = atoms.gram[atom]
                if known is not None:
                    products = work.basis[count - 1]
                    _masked_products(atoms.panels, atom, known[row], products)
                _orthogonalize(products, work, count - 1)
                atom, gain = _update_and_choose(correlations, work, count)
        _back_substitute(work, count)
        out = indices[row], values[row]
        counts[row] = write_code(work.members, work.values, count, norm, atoms, out)


@loop
def _start(work: Pursuit, atoms: UnitAtoms, known: np.ndarray | None, row: int) -> int:
    """Set ‖d⊥‖² for an empty span, and count the known features."""
    n_known = n_features = atoms.panels.shape[1]
    for start in range(0, len(work.outside), LANES):
        energy = splat(1)
        if known is not None:
            energy, n_known = splat(0), 0
            for feature in range(n_features):
                entries = load(atoms.panels, (start // PANEL, feature, start % PANEL))
                energy += np.float32(known[row, feature]) * entries * entries
                n_known += known[row, feature]
        store(work.outside, start, energy * (1 + RIDGE))
    return n_known


@loop
def _masked_products(panels: np.ndarray, atom: int, known: np.ndarray, out: np.ndarray) -> None:
    """One atom's row of the Gram matrix, over the known features only."""
    own = panels[atom // PANEL]
    for panel in range(len(panels)):
        left = right = splat(0)
        for feature in range(len(own)):
            weight = np.float32(known[feature]) * own[feature, atom % PANEL]
            left += weight * load(panels, (panel, feature, 0))
            right += weight * load(panels, (panel, feature, LANES))
        store(out, panel * PANEL, left)
        store(out, panel * PANEL + LANES, right)


@loop
def _add(atom: int, correlations: np.ndarray, work: Pursuit, count: int) -> None:
    work.members[count] = atom
    square = item(work.outside, atom) + np.float32(count * RIDGE_PER_STEP)
    work.inverse_squares[count] = np.float32(1) / square
    work.values[count] = item(correlations, atom) * work.inverse_squares[count]
    work.outside[atom] = 0


@loop
def _orthogonalize(gram_row: np.ndarray, work: Pursuit, newest: int) -> None:
    """Gram-Schmidt: the products of the newest atom's d⊥ with all atoms."""
    for earlier in range(newest):
        product = work.basis[earlier, work.members[newest]]
        work.overlaps[earlier] = product * work.inverse_squares[earlier]
    subtract_rows(gram_row, work.basis, work.in_order, work.overlaps, newest, work.basis[newest])


@loop
def _update_and_choose(correlations: np.ndarray, work: Pursuit, count: int) -> tuple:
    """Take the newest direction out of the residual and the atoms; find the next atom and gain."""
    newest = max(count - 1, 0)
    scale, value = work.inverse_squares[newest], work.values[newest]
    gains, chosen, numbers = splat(0), splat(0), lane_numbers()
    for start in range(0, len(correlations), LANES):
        correlation, outside = load(correlations, start), load(work.outside, start)
        if count:
            product = load(work.basis, (newest, start))
            correlation -= value * product
            outside -= scale * product * product
            store(correlations, start, correlation)
            store(work.outside, start, outside)
        gain = select(outside > DEPENDENT, correlation * correlation / outside, 0)
        chosen, gains = select(gain > gains, numbers, chosen), max(gain, gains)
        numbers += LANES
    atom, best, _ = take_best(gains, chosen)
    return atom, best if abs(item(correlations, atom)) > ROUNDING else np.float32(0)


@loop
def _back_substitute(work: Pursuit, count: int) -> None:
    """Turn the weights of the orthogonal parts into those of the atoms."""
    for earlier in range(count - 2, -1, -1):
        overlap = np.float32(0)
        for later in range(count - 1, earlier, -1):
            overlap += item(work.values, later) * item(
                work.basis, (earlier, item(work.members, later))
            )
        work.values[earlier] -= overlap * work.inverse_squares[earlier]
