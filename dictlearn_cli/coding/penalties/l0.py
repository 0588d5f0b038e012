"""The l0 constraint, solved by IHT (Blumensath and Davies 2009) or OMP (Cotter et al. 1999).

minimise ‖x − aD‖² subject to ‖a‖₀ ≤ k
"""

import numpy as np

from dictlearn_cli.coding import dense
from dictlearn_cli.coding.kernels.atoms import Block, UnitAtoms
from dictlearn_cli.coding.kernels.iht import iht, positive_iht
from dictlearn_cli.coding.kernels.omp import Pursuit, omp
from dictlearn_cli.coding.kernels.positive_omp import positive_omp
from dictlearn_cli.coding.kernels.scratch import capacity_for, scratch
from dictlearn_cli.coding.kernels.support import Support
from dictlearn_cli.coding.penalties import Kernel, Penalty
from dictlearn_cli.compute.devices import Array, namespace_of


class Sparsity(Penalty):
    def value(self, codes: Array) -> Array:
        return codes != 0

    def prox(self, codes: Array, step: float) -> Array:
        """Hard thresholding: the k largest entries stay."""
        xp = namespace_of(codes)
        codes = xp.maximum(codes, 0) if self.settings.positive_codes else codes
        ranks = xp.argsort(xp.argsort(-abs(codes), axis=1), axis=1)
        return codes * (ranks < (self.settings.sparsity or codes.shape[1]))

    def solve(self, signals: Array, atoms: Array) -> Array:
        settings = self.settings
        sparsity, positive = settings.sparsity or len(atoms), bool(settings.positive_codes)

        def of_unit_rows(signals: Array, atoms: Array, _scales: object) -> Array:
            return dense.iht(signals, atoms, sparsity, positive, settings.coding_iterations)

        return dense.in_unit_rows(of_unit_rows, signals, atoms, settings)

    @property
    def kernel(self) -> Kernel:
        return self._solve_greedily

    def _solve_greedily(self, signals: np.ndarray, atoms: UnitAtoms, out: tuple) -> None:
        settings, given = self.settings, (signals, atoms, scratch(Block.empty, atoms))
        # More atoms than features cannot lower the error further.
        sparsity = min(settings.sparsity or signals.shape[1], signals.shape[1])
        max_error, max_iterations = settings.max_error or 0.0, settings.coding_iterations
        thresholding = settings.chosen_solver == "iht"
        if not (thresholding or settings.positive_codes):
            pursuit = scratch(Pursuit.empty, atoms, out[0].shape[1])
            omp(*given, pursuit, out, sparsity, max_error)
            return
        support = scratch(Support.empty, atoms, capacity_for(out))
        if not settings.positive_codes:
            iht(
                *given,
                scratch(Pursuit.empty, atoms, sparsity),
                support,
                out,
                sparsity,
                max_iterations,
            )
        elif thresholding:
            positive_iht(
                *given, support, out, sparsity, dense.max_graded_sparsity(sparsity), max_iterations
            )
        else:
            positive_omp(*given, support, out, sparsity, max_error)


PENALTY = Sparsity
