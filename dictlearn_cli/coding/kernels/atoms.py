"""Atoms laid out for the kernels, and the way into and out of their units.

The kernels see atoms and signals of unit norm, so their tolerances are plain numbers and nothing
overflows. Once a signal is correlated with the atoms, they need only rows of the Gram matrix.

A ridge ½ρ‖a‖² is the error in one more feature for each atom, in which that atom is √ρ and all else
is zero (Zou and Hastie 2005). So it only adds ρ to the squared norms, and no solver knows of it.
"""

import math
from typing import NamedTuple

import numpy as np

from dictlearn_cli.coding.dense import SMALLEST_NORM, top_level
from dictlearn_cli.compute.compiled import kernel, loop, read_only
from dictlearn_cli.compute.simd import (
    LANES,
    Vector,
    aligned_zeros,
    item,
    load,
    padded,
    splat,
    store,
)
from dictlearn_cli.compute.tight_loops import keep_rolled, put

# Rows over the atoms are padded to this length, which the loops take at a time.
STRIDE = 4 * LANES
PANEL = 2 * LANES
# Signals are correlated this many at a time, while a panel stays in the first-level cache.
BLOCK = 16
# The count of a code that needs more room than it was given.
TOO_WIDE = -1


class UnitAtoms(NamedTuple):
    """Atoms scaled to unit norm. The padding is atoms of norm zero, which are never chosen."""

    panels: np.ndarray  # (padded / PANEL, n_features, PANEL): groups of atoms, as columns
    gram: np.ndarray  # (padded, padded)
    inverse_norms: np.ndarray  # (padded,)
    tags: np.ndarray  # (padded,): each atom's number
    tag_bits: int  # the bits that those need

    @classmethod
    def of(cls, atoms: np.ndarray, ridge: float = 0, group_size: int = 1) -> "UnitAtoms":
        """Prepare (n_atoms, n_features) atoms of any norm. A group is scaled by its longest."""
        length, n_features = padded(len(atoms), STRIDE), atoms.shape[1]
        panels = aligned_zeros((length // PANEL, n_features, PANEL))
        tags = aligned_zeros(length, np.int32)
        tags[:], tag_bits = np.arange(length), 2 ** (length - 1).bit_length() - 1
        prepared = cls(
            panels, aligned_zeros((length, length)), aligned_zeros(length), tags, tag_bits
        )
        unit = aligned_zeros((length, n_features))
        _prepare(read_only(atoms), float(ridge), group_size, unit, prepared)
        return prepared


class Block(NamedTuple):
    """The signals that a kernel is working through."""

    signals: np.ndarray  # (BLOCK, n_features), of unit norm or zero
    norms: np.ndarray  # (BLOCK,), before scaling
    correlations: np.ndarray  # (BLOCK, padded)

    @classmethod
    def empty(cls, atoms: UnitAtoms) -> "Block":
        signals = aligned_zeros((BLOCK, atoms.panels.shape[1]))
        return cls(signals, np.zeros(BLOCK), aligned_zeros((BLOCK, len(atoms.gram))))


def capacity_for(out: tuple) -> int:
    """On the way to a code that fits `out`, a solver may hold more atoms than it ends with."""
    return top_level(out[0].shape[1]) + 8


@loop
def correlate(signals: np.ndarray, row: int, atoms: UnitAtoms, block: Block) -> int:
    """The slot in `block` of a signal and its correlations. Rows must be asked for in order."""
    if row % BLOCK == 0:
        for slot in range(min(BLOCK, len(signals) - row)):
            block.norms[slot] = _normalize(signals[row + slot], block.signals[slot])
        _multiply(block.signals, atoms.panels, block.correlations)
    return row % BLOCK


@loop
def write_code(
    members: np.ndarray, values: np.ndarray, count: int, norm: float, atoms: UnitAtoms, out: tuple
) -> int:
    """Put a code into `out`, its row of indices and values, in the caller's units."""
    if count == TOO_WIDE or count > len(out[0]):
        return TOO_WIDE
    written = 0
    for entry in range(count):
        keep_rolled()
        atom = item(members, entry)
        value = np.float32(item(values, entry) * norm * item(atoms.inverse_norms, atom))
        if value != 0:
            put(out[0], written, atom)
            put(out[1], written, value)
            written += 1
    return written


@kernel
def _prepare(
    atoms: np.ndarray, ridge: float, group_size: int, unit: np.ndarray, out: UnitAtoms
) -> None:
    for first in range(0, len(atoms), group_size):
        energy = 0.0
        for atom in range(first, first + group_size):
            energy = max(energy, _energy(atoms[atom]))
        scale = 1 / math.sqrt(energy + ridge) if energy > SMALLEST_NORM**2 else 0
        for atom in range(first, first + group_size):
            out.inverse_norms[atom] = scale
            for feature in range(atoms.shape[1]):
                unit[atom, feature] = atoms[atom, feature] * scale
                out.panels[atom // PANEL, feature, atom % PANEL] = unit[atom, feature]
    _multiply(unit, out.panels, out.gram)
    for atom in range(len(atoms)):
        out.gram[atom, atom] += ridge * out.inverse_norms[atom] * out.inverse_norms[atom]


@loop
def _energy(vector: np.ndarray) -> float:
    energy = 0.0
    for feature in range(len(vector)):
        energy += np.float64(vector[feature]) * vector[feature]
    return energy


@loop
def _normalize(vector: np.ndarray, out: np.ndarray) -> float:
    energy = _energy(vector)
    norm = math.sqrt(energy) if energy > SMALLEST_NORM**2 else 0
    scale = 1 / norm if norm else 0
    for feature in range(len(vector)):
        out[feature] = vector[feature] * scale
    return norm


@loop
def _multiply(rows: np.ndarray, panels: np.ndarray, out: np.ndarray) -> None:
    """out = rows · atomsᵀ, in tiles of four rows by two vectors that are held in registers.

    Unlike BLAS, it needs no GIL, and a row's result does not depend on the rows around it.
    """
    for panel in range(len(panels)):
        for row in range(0, len(rows), 4):
            a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = splat(0)
            for feature in range(rows.shape[1]):
                left, right = (
                    load(panels, (panel, feature, 0)),
                    load(panels, (panel, feature, LANES)),
                )
                a, b = item(rows, (row, feature)), item(rows, (row + 1, feature))
                c, d = item(rows, (row + 2, feature)), item(rows, (row + 3, feature))
                a0, a1, b0, b1 = a0 + a * left, a1 + a * right, b0 + b * left, b1 + b * right
                c0, c1, d0, d1 = c0 + c * left, c1 + c * right, d0 + d * left, d1 + d * right
            _store_pair(out, row, panel * PANEL, a0, a1)
            _store_pair(out, row + 1, panel * PANEL, b0, b1)
            _store_pair(out, row + 2, panel * PANEL, c0, c1)
            _store_pair(out, row + 3, panel * PANEL, d0, d1)


@loop
def _store_pair(out: np.ndarray, row: int, start: int, left: Vector, right: Vector) -> None:
    store(out, (row, start), left)
    store(out, (row, start + LANES), right)
