"""Online dictionary learning: MBSGD on batches as they arrive, for scikit-learn's `partial_fit`.

    α(t) = α / (1 + t / T),   after t signals

A planned run lowers its rate to zero at its last step. This one has no last step, so its rate falls
as 1/t (Robbins and Monro 1951). The gradient of a few signals is mostly noise, so a small batch is
filled up with signals that came shortly before (experience replay), and takes a shorter step.
"""

import math
from functools import partial
from typing import cast

import numpy as np

from dictlearn_cli.arrays.preprocessing import row_norms
from dictlearn_cli.models.dictionary.atom_replacement import normalized
from dictlearn_cli.models.dictionary.batches import Batches
from dictlearn_cli.models.dictionary.fit import sparse_fit
from dictlearn_cli.models.dictionary.problem import DictionaryProblem
from dictlearn_cli.optimise.mbsgd import MBSGD
from dictlearn_cli.optimise.randomness import Purpose, generator
from dictlearn_cli.optimise.state import NamedArrays
from dictlearn_cli.settings.coding import CodingSettings
from dictlearn_cli.settings.training import DEFAULT_STEPS, OptimiserSettings

# The rate has halved after this many signals per atom, but no sooner than the minimum. A slower
# fall did worse on digits and photographs, and a faster one recovered fewer planted atoms.
_SIGNALS_PER_ATOM, _MIN_SIGNALS = 30, 5000
# A batch is filled up to `_FULL_BATCH` out of the latest `_REPLAYED_SIGNALS`, and with fewer than
# `_NEW_FOR_FULL_STEP` new ones its step is shorter in proportion. Chosen by trial on the sample
# photographs: with half as many to draw on, batches of 8 end above scikit-learn's objective.
_FULL_BATCH, _REPLAYED_SIGNALS, _NEW_FOR_FULL_STEP = 256, 2048, 32
# As in scikit-learn, no rule ends a run in its first epoch, or in this many steps if fewer.
_WARM_UP_STEPS = 100


class _SingleBatch:
    """The part of `Batches` that `DictionaryProblem` needs, for a single batch."""

    def __init__(self, signals: np.ndarray, unit: float, size: int) -> None:
        self.signals, self.unit, self.size = signals / np.float32(unit), unit, size

    def draw(self, step: int) -> np.ndarray:
        return self.signals


class OnlineLearner:
    """MBSGD from the non-zero float32 `atoms`. It can be pickled."""

    _latest: np.ndarray | None = None  # the signals that fill up small batches

    def __init__(self, atoms: np.ndarray, positive_atoms: bool) -> None:
        self.atoms = normalized(atoms / row_norms(atoms)[:, None], positive_atoms)
        self.positive_atoms, self.optimiser = positive_atoms, MBSGD(OptimiserSettings())
        self.motion = self.optimiser.start(self.atoms)
        self.memory: NamedArrays = {}
        self.steps = self.seen = self.largest_batch = 0
        self.unit: float | None = None

    def drop_signals(self) -> None:
        """Forget the signals that were kept to fill up small batches."""
        self._latest = None

    def step(self, signals: np.ndarray, coding: CodingSettings, threads: int) -> float:
        """Learn from one batch with resolved settings, and return its mean objective."""
        if not signals.any():
            return 0.0
        if self.unit is None:  # As in `Batches`; the memory is in this unit, so it must stay.
            self.unit = 2.0 ** round(math.log2(row_norms(signals).max()))
        self.largest_batch = max(self.largest_batch, len(signals))
        batch, pace = self._filled_up(signals), pace_of(len(signals))
        problem = DictionaryProblem(
            cast(Batches, _SingleBatch(batch, self.unit, max(self.largest_batch, len(batch)))),
            partial(sparse_fit, threads=threads),
            coding,
            len(self.atoms),
            self.positive_atoms,
            round(DEFAULT_STEPS / pace),
        )
        settings = self.optimiser.settings
        halving = max(_SIGNALS_PER_ATOM * len(self.atoms), _MIN_SIGNALS)
        rate = pace * settings.learning_rate / (1 + self.seen / halving)
        gradient, measures = problem.gradient(self.atoms, self.steps, self.memory)
        change, self.motion = self.optimiser.update(gradient, self.motion, rate, settings.momentum)
        self.atoms = problem.constrain(self.atoms + change, self.steps, self.memory)
        self.steps, self.seen = self.steps + 1, self.seen + len(signals)
        return measures["objective"]

    def _filled_up(self, signals: np.ndarray) -> np.ndarray:
        if len(signals) >= _FULL_BATCH:
            return signals
        earlier = signals[:0] if self._latest is None else self._latest
        self._latest = np.concatenate([earlier, signals])[-_REPLAYED_SIGNALS:]
        order = generator(0, Purpose.SHUFFLING, self.steps).permutation(len(earlier))
        return np.concatenate([signals, earlier[order[: _FULL_BATCH - len(signals)]]])


def pace_of(batch_size: int) -> float:
    """The share of a full step that so many new signals take."""
    return min(batch_size / _NEW_FOR_FULL_STEP, 1)


class Convergence:
    """The two stopping rules of scikit-learn's mini-batch learner, for `count` signals."""

    def __init__(self, count: int, tol: float, patience: int | None) -> None:
        self.count, self.tol, self.patience = count, tol, patience
        self.steps = self.since_best = 0
        self.smoothed, self.best = 0.0, math.inf

    def is_reached(self, batch_size: int, objective: float, change: np.ndarray) -> bool:
        """Whether the atoms hardly moved, or the objective over about an epoch stopped falling."""
        self.steps += 1
        if self.steps <= min(_WARM_UP_STEPS, self.count / batch_size):
            # Start from the mean, so that one easy batch does not set a best that is hard to beat.
            self.smoothed += (objective - self.smoothed) / self.steps
            return False
        self.smoothed += (objective - self.smoothed) * batch_size / (self.count + 1)
        self.since_best = 0 if self.smoothed < self.best else self.since_best + 1
        self.best = min(self.best, self.smoothed)
        stalled = self.patience is not None and self.since_best >= self.patience
        limit = self.tol * pace_of(batch_size)
        return stalled or bool(self.tol and np.linalg.norm(change) / len(change) <= limit)
