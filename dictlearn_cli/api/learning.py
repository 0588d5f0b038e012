"""Dictionary learning from Python."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dictlearn_cli.api.arrays import checked_matrix, checked_signals
from dictlearn_cli.compute.parallel import thread_count
from dictlearn_cli.models.dictionary.learner import Learner
from dictlearn_cli.optimise.state import TrainingState
from dictlearn_cli.settings.coding import CodingSettings
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.patches import SamplingSettings
from dictlearn_cli.settings.run import RunSettings
from dictlearn_cli.settings.training import (
    DEFAULT_STEPS,
    STARTS,
    LearningPlan,
    LearningSettings,
    OptimiserSettings,
    StoppingSettings,
    init_file,
)


class _Default(int):
    """A default that shows in the signature, but differs from a number that is given."""


_STEPS = _Default(DEFAULT_STEPS)


@dataclass(frozen=True)
class Progress:
    """What a callback is told after a step."""

    step: int  # from 1
    steps: int  # as planned
    atoms: np.ndarray  # a copy
    # objective, relative_error and nonzeros; after an evaluation, their held_out_ values too
    measures: dict[str, float]


def learn_atoms(
    signals: ArrayLike,
    n_atoms: int,
    *,
    mask: ArrayLike | None = None,
    penalty: str | None = None,
    lam: float | None = None,
    sparsity: int | None = None,
    solver: str | None = None,
    max_error: float | None = None,
    ridge: float = 0,
    group_size: int | None = None,
    positive_codes: bool = False,
    positive_atoms: bool = False,
    coding_iterations: int = CodingSettings.coding_iterations,
    coding_tol: float = CodingSettings.coding_tol,
    init: ArrayLike | str | os.PathLike[str] = LearningSettings.init,
    callback: Callable[[Progress], object] | None = None,
    steps: int | None = _STEPS,
    epochs: int | None = None,
    max_time: float | None = None,
    tol: float = StoppingSettings.tol,
    patience: int | None = None,
    evaluate_every: int | None = None,
    held_out: float = 0,
    batch_size: int = OptimiserSettings.batch_size,
    learning_rate: float = OptimiserSettings.learning_rate,
    schedule: str = OptimiserSettings.schedule,
    learning_rate_decay: float | None = None,
    min_learning_rate: float = OptimiserSettings.min_learning_rate,
    momentum: float = OptimiserSettings.momentum,
    momentum_gain: float = OptimiserSettings.momentum_gain,
    max_momentum: float | None = None,
    nesterov: bool = OptimiserSettings.nesterov,
    min_gain: float = OptimiserSettings.min_gain,
    max_gain: float = OptimiserSettings.max_gain,
    seed: int = SamplingSettings.seed,
    threads: int | None = None,
) -> np.ndarray:
    """Learn atoms in which `signals` have sparse codes.

    Each keyword that is not listed here is the flag of `dictlearn train` with that name.

    Args:
        signals: (n_signals, n_features), taken as they are, with no preprocessing.
        n_atoms: the number of atoms to learn.
        mask, penalty, lam, sparsity, solver, max_error, ridge, group_size, positive_codes: as in
            `sparse_encode`.
        init: the first atoms, as an array (n_atoms, n_features) or a dictionary's file; or
            "patches" (some of the signals), "dct" or "noise".
        callback: called after each step with a record of `step`, `steps`, `atoms` and `measures`.
            To end the run there, it raises `StopIteration`.
        steps: the number of mini-batches, unless only `epochs` is given. The schedules fit
            themselves to it.
        seed: decides every random choice.
        threads: by default, the CPUs that this process may use. The result does not depend on it.

    Returns:
        Float32 atoms of unit norm, (n_atoms, n_features).

    Raises:
        ValueError: for an array or a setting that cannot be used.
        ArithmeticError: if training diverges.
    """
    given = locals() | {"atoms": n_atoms, "steps": None if steps is _STEPS else steps}
    start = init.strip().lower() if isinstance(init, str) else None
    plan = LearningPlan(
        LearningSettings.picked_from(given | {"init": start if start in STARTS else STARTS[0]}),
        CodingSettings.picked_from(given),
        OptimiserSettings.picked_from(given),
        StoppingSettings.picked_from(given),
        SamplingSettings(seed=seed).seed,
    )
    threads = thread_count(RunSettings(threads).threads)
    signals, known = checked_signals(signals, mask, threads)
    signals = signals if known is None else np.where(known, signals, np.nan)
    first = None if start in STARTS else _first_atoms(init, (plan.n_atoms, signals.shape[1]))
    learner = Learner(signals, plan, threads)
    state = learner.start(first)
    after_step = None if callback is None else partial(_call_back, callback, learner.training.steps)
    learner.training.run(state, after_step)
    learner.require_codes(state)
    return state.weights


def _first_atoms(init: Any, shape: tuple[int, int]) -> np.ndarray:
    if isinstance(init, str | os.PathLike):
        from dictlearn_cli.io.dictionary_file import load_dictionary

        init = load_dictionary(init_file(os.fspath(init), STARTS) or os.fspath(init)).atoms
    atoms = checked_matrix(init, "init")
    if atoms.shape != shape:
        raise InputError(
            f"init has the shape {atoms.shape}; pass {shape[0]} atoms of {shape[1]} values as rows"
        )
    return atoms


def _call_back(callback: Callable[[Progress], object], steps: int, state: TrainingState) -> bool:
    """Returns whether the callback asked to stop."""
    # An evaluation moves the measures of the recent batches into a row of the history.
    measures = {name: column[-1] for name, column in (state.recent or state.history).items()}
    try:
        callback(Progress(state.step, steps, state.weights.copy(), measures))
    except StopIteration:
        return True
    return False
