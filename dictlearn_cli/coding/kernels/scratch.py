"""Per-thread scratch arrays, reused between calls: allocating them would slow every step."""

import threading
from collections.abc import Callable
from typing import TypeVar

from dictlearn_cli.coding.dense import max_graded_sparsity
from dictlearn_cli.coding.kernels.atoms import UnitAtoms

Space = TypeVar("Space")

# A round figure. For longer codes the arrays are large, and allocation is a small part of the work.
MAX_CACHED_CAPACITY = 128

_kept = threading.local()


def scratch(make: Callable[[UnitAtoms, int], Space], atoms: UnitAtoms, capacity: int = 0) -> Space:
    """`make(atoms, capacity)`, or what this thread last got for the same sizes."""
    if capacity > MAX_CACHED_CAPACITY:
        return make(atoms, capacity)
    sizes, name = (atoms.panels.shape, capacity), make.__qualname__
    last_sizes, space = getattr(_kept, name, (None, None))
    if space is None or sizes != last_sizes:
        space = make(atoms, capacity)
        setattr(_kept, name, (sizes, space))
    return space


def capacity_for(out: tuple) -> int:
    """The atoms that a solver may hold while it works, which is more than its result has."""
    return max_graded_sparsity(out[0].shape[1]) + 8
