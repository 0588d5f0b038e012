"""The base class of the lasso and the group lasso, which share the FISTA kernel."""

import numpy as np

from dictlearn_cli.coding.kernels.atoms import Block, UnitAtoms
from dictlearn_cli.coding.kernels.fista import Problem, fista
from dictlearn_cli.coding.kernels.scratch import capacity_for, scratch
from dictlearn_cli.coding.kernels.working_set import WorkingSet
from dictlearn_cli.coding.penalties import Penalty
from dictlearn_cli.settings.warning import warn


class Shrinkage(Penalty):
    def fista(self, signals: np.ndarray, atoms: UnitAtoms, out: tuple) -> None:
        settings, max_iterations = self.settings, self.settings.coding_iterations
        work = scratch(Block.empty, atoms), scratch(WorkingSet.empty, atoms, capacity_for(out))
        problem = Problem(
            settings.lam or 0.0, bool(settings.positive_codes), settings.coding_tol, max_iterations
        )
        if not fista(signals, atoms, *work, out, problem, settings.group_size):
            exact = "" if settings.group_size else ", or use solver active-set"
            warn(
                f"fista stopped short of coding-tol after {max_iterations} iterations; "
                f"raise coding-iterations or lambda{exact}"
            )
