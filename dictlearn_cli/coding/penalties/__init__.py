"""The penalties. Each module here has one subclass of `Penalty`, called `PENALTY`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from importlib import import_module

import numpy as np

from dictlearn_cli.coding import reference
from dictlearn_cli.coding.kernels.atoms import UnitAtoms
from dictlearn_cli.compute.devices import Array
from dictlearn_cli.settings.coding import CodingSettings

# kernel(signals, atoms, out) fills `out`: the indices, values and counts of `SparseCodes`.
Kernel = Callable[[np.ndarray, UnitAtoms, tuple], None]


class Penalty(ABC):
    """What makes a code sparse. `value` and `prox` are enough to code and to train with."""

    def __init__(self, settings: CodingSettings) -> None:
        self.settings = settings

    @abstractmethod
    def value(self, codes: Array) -> Array:
        """Each entry's share of the penalty, before λ, for codes (n_signals, n_atoms)."""

    @abstractmethod
    def prox(self, codes: Array, step: float) -> Array:
        """The codes a that minimise ½‖a − codes‖² + step · (λ Σ value(a) + ½ ridge ‖a‖²)."""

    def solve(self, signals: Array, atoms: Array) -> Array:
        """Codes (n_signals, n_atoms), by whole-matrix formulas on the device of the arrays."""
        slack = self.settings.coding_tol * (self.settings.lam or 0)
        return reference.fista(signals, atoms, self.prox, slack, self.settings.coding_iterations)

    @property
    def kernel(self) -> Kernel | None:
        """The chosen solver as a compiled loop for the CPU, if there is one."""
        return None


def penalty_of(settings: CodingSettings) -> Penalty:
    """The penalty that resolved settings name."""
    return _class_of(settings.chosen_penalty)(settings)


@cache
def _class_of(name: str) -> type[Penalty]:
    return import_module(f"{__name__}.{name}").PENALTY
