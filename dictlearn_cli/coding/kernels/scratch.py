"""Scratch space that outlives a call. Making it anew would slow every step of training."""

import threading
from collections.abc import Callable
from typing import TypeVar

from dictlearn_cli.coding.dense import top_level
from dictlearn_cli.coding.kernels.atoms import UnitAtoms

Space = TypeVar("Space")

# For longer codes the space is too large to keep, and quick to make beside the work.
LARGEST_KEPT = 128

_kept = threading.local()


def scratch(make: Callable[[UnitAtoms, int], Space], atoms: UnitAtoms, capacity: int = 0) -> Space:
    """`make(atoms, capacity)`, or what this thread last got for the same sizes."""
    if capacity > LARGEST_KEPT:
        return make(atoms, capacity)
    sizes, name = (atoms.panels.shape, capacity), make.__qualname__
    last_sizes, space = getattr(_kept, name, (None, None))
    if space is None or sizes != last_sizes:
        space = make(atoms, capacity)
        setattr(_kept, name, (sizes, space))
    return space


def capacity_for(out: tuple) -> int:
    """On the way to a code that fits `out`, a solver may hold more atoms than it ends with."""
    return top_level(out[0].shape[1]) + 8
