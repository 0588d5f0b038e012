"""Learning a dictionary: the signals, a coder, MBSGD and the loop, put together."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from dictlearn_cli.arrays.preprocessing import row_norms
from dictlearn_cli.coding.penalties import penalty_of
from dictlearn_cli.compute.devices import Array, namespace_for, to_host
from dictlearn_cli.compute.parallel import single_threaded_blas
from dictlearn_cli.models.dictionary.atom_replacement import in_groups, normalized
from dictlearn_cli.models.dictionary.batches import Batches
from dictlearn_cli.models.dictionary.fit import dense_fit, sparse_fit
from dictlearn_cli.models.dictionary.initialisation import dct_atoms, noise_atoms, padded_with
from dictlearn_cli.models.dictionary.missing_values import fit_known_values
from dictlearn_cli.models.dictionary.problem import DictionaryProblem
from dictlearn_cli.models.dictionary.update import Statistics
from dictlearn_cli.optimise.loop import Training
from dictlearn_cli.optimise.mbsgd import MBSGD
from dictlearn_cli.optimise.state import TrainingState
from dictlearn_cli.optimise.stopping import planned_steps
from dictlearn_cli.settings.errors import AllCodesZero
from dictlearn_cli.settings.training import DEFAULT_STEPS, LearningPlan

_SIGNALS_FOR_USAGE = 8192  # A round figure: an atom used by 1% of the codes is counted 80 times.
# If no code of this many held-out signals uses an atom, hardly any code does. A round figure.
_ENOUGH_HELD_OUT = 100


class Learner:
    """One run on float32 signals (n_signals, n_features), which are taken as they are.

    They are finite, but for NaN at missing values. `free_means` is as in `Coder.code`.
    """

    def __init__(
        self, signals: np.ndarray, plan: LearningPlan, threads: int, free_means: int = 0
    ) -> None:
        self.xp = namespace_for(plan.device)
        self.n_features = signals.shape[1]
        batch_size, held_out = plan.optimiser.batch_size, plan.learning.held_out
        self.batches = Batches(signals, batch_size, held_out, plan.seed, self.xp)
        rms = self.batches.rms_norm / math.sqrt(self.n_features)
        coding = plan.coding.resolved(plan.n_atoms, self.n_features, rms)
        # A group of equal atoms has the strongest correlation that there can be.
        strongest = self.batches.largest_norm * math.sqrt(coding.group_size or 1)
        if coding.lam is not None and coding.lam >= strongest:
            raise AllCodesZero(
                f"lambda is {coding.lam:g}, but no patch has a norm above "
                f"{self.batches.largest_norm:.3g}, so every code would be zero; lower lambda"
            )
        self.plan = replace(plan, coding=coding)
        steps = planned_steps(plan.stopping, self.batches.steps_per_epoch, DEFAULT_STEPS)
        compiled = plan.device == "cpu" and penalty_of(coding).kernel
        on_cpu = partial(sparse_fit, threads=threads, meanwhile=self.batches.draw_ahead)
        fit = on_cpu if compiled else dense_fit
        if self.batches.has_missing_values:
            fit = partial(
                fit_known_values, fit_complete=fit, free_means=free_means, threads=threads
            )
        self.problem = DictionaryProblem(
            self.batches, fit, coding, plan.n_atoms, plan.learning.positive_atoms, steps
        )
        optimiser = MBSGD(plan.optimiser)
        self.training = Training(self.problem, optimiser, plan.optimiser, plan.stopping, steps)

    def start(
        self, given: np.ndarray | None = None, size: tuple[int, ...] = (), channels: int = 1
    ) -> TrainingState:
        """The state before the first step, from the `given` atoms or as the plan's `init` says.

        A DCT needs the patches' `size` and `channels`. Missing or zero atoms are filled in.
        """
        count, learning = self.plan.n_atoms, self.plan.learning
        atoms = noise_atoms(count, self.n_features, self.plan.seed)
        if learning.init == "dct":
            atoms = padded_with(dct_atoms(count, size or (self.n_features,), channels), atoms)
        elif learning.init != "noise":
            signals = np.nan_to_num(to_host(self.batches.sample(max(count, self.batches.size))))
            signals = signals / row_norms(signals)[:, None]
            atoms = padded_with(in_groups(signals, count, self.plan.coding.group_size or 1), atoms)
        if given is not None:
            atoms = padded_with(given, atoms)
        atoms = self.xp.asarray(atoms / row_norms(atoms)[:, None])
        return self.training.start(normalized(atoms, learning.positive_atoms))

    def require_codes(self, state: TrainingState) -> None:
        """Refuse the end of a run whose atoms code nothing, except perhaps their own patches."""
        enough = len(self.batches.held_out) >= _ENOUGH_HELD_OUT
        nonzeros = state.history.get("held_out_nonzeros" if enough else "nonzeros", [])
        if nonzeros and not any(nonzeros):
            coding = self.plan.coding
            name = "lambda" if coding.rules.weighted else "max-error"
            raise AllCodesZero(f"every code is zero, so nothing was learned; lower {name}")

    def statistics(self, atoms: Array, count: float) -> Statistics:
        """How the signals, which stand for `count`, use these atoms."""
        signals = self.batches.sample(_SIGNALS_FOR_USAGE)
        with single_threaded_blas():
            fit = self.problem.fit(signals, atoms, self.problem.coding)
        energy = to_host(fit.energy).astype(float) * self.batches.unit**2 / len(signals)
        return Statistics(count, energy, to_host(fit.uses) / len(signals), to_host(atoms))
