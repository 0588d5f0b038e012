"""Dictionary learning from Python."""

import numpy as np
from numpy.typing import ArrayLike

from dictlearn_cli.api.arrays import checked_matrix
from dictlearn_cli.compute.parallel import thread_count
from dictlearn_cli.models.dictionary.learner import learn
from dictlearn_cli.settings.coding import CodingSettings
from dictlearn_cli.settings.patches import SamplingSettings
from dictlearn_cli.settings.run import RunSettings
from dictlearn_cli.settings.training import (
    DEFAULT_STEPS,
    LearningPlan,
    LearningSettings,
    OptimiserSettings,
    StoppingSettings,
)


def learn_atoms(
    signals: ArrayLike,
    n_atoms: int,
    *,
    penalty: str | None = None,
    lam: float | None = None,
    sparsity: int | None = None,
    solver: str | None = None,
    positive_codes: bool = False,
    positive_atoms: bool = False,
    steps: int = DEFAULT_STEPS,
    batch_size: int = OptimiserSettings.batch_size,
    seed: int = SamplingSettings.seed,
    threads: int | None = None,
) -> np.ndarray:
    """Learn atoms in which `signals` have sparse codes.

    Args:
        signals: (n_signals, n_features), taken as they are, with no preprocessing.
        n_atoms: the number of atoms to learn.
        penalty, lam, sparsity, solver, positive_codes: as in `sparse_encode`.
        positive_atoms: allow no negative value in an atom.
        steps: the number of mini-batches. The schedules fit themselves to it.
        batch_size: the number of signals in each.
        seed: decides every random choice.
        threads: by default, the CPUs that this process may use. The result does not depend on it.

    Returns:
        Float32 atoms of unit norm, (n_atoms, n_features).

    Raises:
        ValueError: for an array or a setting that cannot be used.
    """
    plan = LearningPlan(
        LearningSettings(atoms=n_atoms, positive_atoms=positive_atoms, held_out=0),
        CodingSettings(penalty, lam, sparsity, solver, positive_codes=positive_codes),
        OptimiserSettings(batch_size=batch_size),
        StoppingSettings(steps=steps),
        SamplingSettings(seed=seed).seed,
    )
    threads = thread_count(RunSettings(threads).threads)
    return learn(checked_matrix(signals, "signals"), plan, threads)
