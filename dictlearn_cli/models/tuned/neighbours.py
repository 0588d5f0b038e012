"""Passing evidence between patches: atom k reads position k mod 9 of the 3×3 patches around.

An edge or a texture that is too faint to tell from noise in one patch continues in the next. Values
have a row per atom and a column per position of the `lattice`, and wrap around as it does.
"""

from functools import lru_cache

import numpy as np

from dictlearn_cli.compute.devices import Array, namespace_of


@lru_cache(maxsize=64)
def neighbour_distances(n_atoms: int, width: int) -> np.ndarray:
    """The distance along its row to each atom's neighbour. Every ninth atom reads its own patch."""
    down, across = np.divmod(np.arange(n_atoms) % 9, 3)
    return (down - 1) * (width // 2) + across - 1


def shift_rows(values: Array, distances: np.ndarray) -> Array:
    """Each row shifted left, cyclically, by its distance. Negated distances give the adjoint."""
    xp, length = namespace_of(values), values.shape[1]
    columns = (xp.asarray(distances)[:, None] + xp.arange(length)) % length
    return values[xp.arange(len(values))[:, None], columns]
