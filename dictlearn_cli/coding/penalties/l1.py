"""The lasso (Tibshirani 1996) and, with a ridge ρ, the elastic net (Zou and Hastie 2005).

minimise ½‖x − aD‖² + λ‖a‖₁ + ½ρ‖a‖²
"""

import numpy as np

from dictlearn_cli.coding import dense
from dictlearn_cli.coding.kernels.active_set import active_set
from dictlearn_cli.coding.kernels.atoms import Block, UnitAtoms
from dictlearn_cli.coding.kernels.scratch import capacity_for, scratch
from dictlearn_cli.coding.kernels.support import Support
from dictlearn_cli.coding.penalties import Kernel
from dictlearn_cli.coding.penalties.shrinkage import Shrinkage
from dictlearn_cli.compute.devices import Array, namespace_of


class Lasso(Shrinkage):
    def value(self, codes: Array) -> Array:
        return abs(codes)

    def prox(self, codes: Array, step: float) -> Array:
        """Soft thresholding."""
        threshold = step * (self.settings.lam or 0)
        shrunk = codes - codes.clip(None if self.settings.positive_codes else -threshold, threshold)
        return shrunk / (1 + step * (self.settings.ridge or 0))

    def solve(self, signals: Array, atoms: Array) -> Array:
        xp, settings = namespace_of(signals), self.settings
        limits = bool(settings.positive_codes), settings.coding_tol, settings.coding_iterations

        def of_unit_rows(signals: Array, atoms: Array, scales: tuple[Array, Array]) -> Array:
            # No correlation exceeds 1, so any penalty above 1 gives the zero code.
            penalties = xp.minimum(settings.lam * scales[0] * scales[1], 2)
            ridges = ((settings.ridge or 0) * scales[1] ** 2).astype(xp.float32)
            return dense.fista(signals, atoms, penalties.astype(xp.float32), ridges, *limits)

        return dense.in_unit_rows(of_unit_rows, signals, atoms, settings)

    @property
    def kernel(self) -> Kernel:
        return self.fista if self.settings.chosen_solver == "fista" else self._active_set

    def _active_set(self, signals: np.ndarray, atoms: UnitAtoms, out: tuple) -> None:
        work = scratch(Block.empty, atoms), scratch(Support.empty, atoms, capacity_for(out))
        problem = self.settings.lam or 0.0, bool(self.settings.positive_codes)
        active_set(signals, atoms, *work, out, *problem)


PENALTY = Lasso
