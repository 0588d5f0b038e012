"""Atoms and signals scaled to unit norm and laid out for the kernels; codes scaled back.

The kernels see atoms and signals of unit norm, so their tolerances are plain numbers and nothing
overflows. Once a signal is correlated with the atoms, they need only rows of the Gram matrix.

A ridge ½ρ‖a‖² equals appending √ρ I to the atoms and zeros to the signal (Zou and Hastie 2005).
That only adds ρ to the diagonal of the Gram matrix, so the solvers need no code for it.
"""

import math
from typing import NamedTuple

import numpy as np

from dictlearn_cli.coding.dense import SMALLEST_NORM
from dictlearn_cli.coding.kernels.masked import (
    Masks,
    Restricted,
    compute_gram_row,
    restrict_to_signal,
)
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
from dictlearn_cli.compute.tight_loops import column_of, keep_rolled, put

# Rows over the atoms are padded to this length, since the loops take four vectors at a time.
STRIDE = 4 * LANES
PANEL = 2 * LANES  # The atoms in one register tile of `_multiply`.
# Signals are correlated this many at a time, while a panel stays in the first-level cache.
BLOCK = 16
# Stored as the count of a code that has more non-zeros than its row can hold.
TOO_WIDE = -1


class UnitAtoms(NamedTuple):
    """Atoms scaled to unit norm. The padding is atoms of norm zero, which are never chosen."""

    panels: np.ndarray  # (padded / PANEL, n_features, PANEL): groups of atoms, as columns
    gram: np.ndarray  # (padded, padded)
    inverse_norms: np.ndarray  # (padded,)
    tags: np.ndarray  # (padded,): each atom's number
    tag_bits: int  # the bits that those need
    # For signals with missing values. `gram` and `inverse_norms` then change with the signal.
    masks: Masks | None = None

    @classmethod
    def of(cls, atoms: np.ndarray, ridge: float = 0, group_size: int = 1) -> "UnitAtoms":
        """Prepare (n_atoms, n_features) atoms of any norm. A group is scaled by its longest."""
        length, n_features = padded(len(atoms), STRIDE), atoms.shape[1]
        # One allocation, since training does this at every step.
        memory = aligned_zeros(length * (length + 2 * n_features + 2))
        gram, unit = memory[: length**2], memory[length**2 : length * (length + n_features)]
        panels = memory[length * (length + n_features) : -2 * length]
        prepared = cls(
            panels.reshape(-1, n_features, PANEL),
            gram.reshape(length, length),
            memory[-2 * length : -length],
            memory[-length:].view(np.int32),
            2 ** (length - 1).bit_length() - 1,
        )
        _prepare(read_only(atoms), float(ridge), group_size, unit.reshape(length, -1), prepared)
        return prepared

    def with_masks(
        self, known: np.ndarray, free_means: int, ridge: float, group_size: int, space: Restricted
    ) -> "UnitAtoms":
        """The atoms for one call of a kernel, on signals of which the `known` values count."""
        masks = Masks(known, free_means, ridge, group_size, self.panels, self.inverse_norms, space)
        return self._replace(gram=space.gram, inverse_norms=space.inverse_norms, masks=masks)


class Block(NamedTuple):
    """The signals that a kernel is working through."""

    signals: np.ndarray  # (BLOCK, n_features), of unit norm or zero
    norms: np.ndarray  # (BLOCK,), before scaling
    correlations: np.ndarray  # (BLOCK, padded)

    @classmethod
    def empty(cls, atoms: UnitAtoms, _capacity: int = 0) -> "Block":
        signals = aligned_zeros((BLOCK, atoms.panels.shape[1]))
        return cls(signals, np.zeros(BLOCK), aligned_zeros((BLOCK, len(atoms.gram))))


@loop
def correlate(signals: np.ndarray, row: int, atoms: UnitAtoms, block: Block) -> int:
    """The slot in `block` of a signal and its correlations. Rows must be asked for in order."""
    _correlate(signals, row, atoms, block, atoms.masks)
    return row % BLOCK


@loop
def need_gram_row(masks: Masks | None, atom: int) -> None:
    """Call this before an atom's row of the Gram matrix is first read for a signal."""
    if masks is not None:
        compute_gram_row(masks, atom)


@loop
def _correlate(
    signals: np.ndarray, row: int, atoms: UnitAtoms, block: Block, masks: Masks | None
) -> None:
    # Numba drops a branch on None when it compiles, but only if that None is an argument.
    if masks is not None:
        correlations = block.correlations[row % BLOCK]
        block.norms[row % BLOCK] = restrict_to_signal(masks, row, signals[row], correlations)
    elif row % BLOCK == 0:
        for slot in range(min(BLOCK, len(signals) - row)):
            block.norms[slot] = _normalize(signals[row + slot], block.signals[slot])
        for panel in range(len(atoms.panels)):
            _multiply(block.signals, atoms.panels, panel, block.correlations)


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
    for atom in range(len(unit)):
        out.tags[atom] = atom
        for feature in range(atoms.shape[1]):
            keep_rolled()
            put(out.panels, (atom // PANEL, feature, atom % PANEL), item(unit, (atom, feature)))
    for panel in range(len(out.panels)):
        # G is symmetric, and copying a product is quicker than making it.
        first = panel * PANEL
        _multiply(unit[: first + PANEL], out.panels, panel, out.gram)
        for start in range(0, first, LANES):
            for row in range(first, first + PANEL):
                store(out.gram, (row, start), column_of(out.gram, (start, row)))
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
def _multiply(rows: np.ndarray, panels: np.ndarray, panel: int, out: np.ndarray) -> None:
    """One panel's columns of out = rows · atomsᵀ, in tiles that are held in registers.

    Unlike BLAS, it needs no GIL, and a row's result does not depend on the rows around it.
    """
    for row in range(0, len(rows), 4):
        a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = splat(0)
        for feature in range(rows.shape[1]):
            left, right = load(panels, (panel, feature, 0)), load(panels, (panel, feature, LANES))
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
