"""The training loop. It alternates a problem's gradient with an optimiser's update."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Protocol

import numpy as np

from dictlearn_cli.compute.devices import Array
from dictlearn_cli.compute.parallel import single_threaded_blas
from dictlearn_cli.optimise import schedules
from dictlearn_cli.optimise.state import NamedArrays, TrainingState
from dictlearn_cli.optimise.stopping import reason_to_stop
from dictlearn_cli.settings.errors import DivergenceError
from dictlearn_cli.settings.training import OptimiserSettings, StoppingSettings

Measures = dict[str, float]
# Called after each step, when a run could be resumed from the state. Returning True interrupts it.
Callback = Callable[[TrainingState], bool]

INTERRUPTED = "interrupted"
# Round figures: enough points for a learning curve, at a small share of the run's time.
_EVALUATIONS_PER_RUN, _MIN_EVALUATION_INTERVAL = 20, 4


class Optimiser(Protocol):
    """Turns gradients into steps. Its whole state is in the named arrays that it returns."""

    def start(self, weights: Array) -> NamedArrays:
        """The state before the first step."""

    def look_ahead(self, weights: Array, state: NamedArrays, momentum: float) -> Array:
        """Where the gradient is to be taken."""

    def update(
        self, gradient: Array, state: NamedArrays, rate: float, momentum: float
    ) -> tuple[Array, NamedArrays]:
        """The step to add to the weights, and the next state."""


class Examples(Protocol):
    """What a problem learns from: patches, vectors or crops. The optimiser never sees them."""

    @property
    def held_out(self) -> Any:
        """A batch that no step draws."""

    def draw(self, step: int) -> Any:
        """The batch of a step, which depends on the seed and the step alone."""


class Problem(Protocol):
    """What is minimised. Whatever it carries between steps, it keeps in `memory`."""

    @property
    def longest_step(self) -> float:
        """A longer step than this counts as divergence."""

    def gradient(self, weights: Array, step: int, memory: NamedArrays) -> tuple[Array, Measures]:
        """The mean gradient and measures of a batch, which depends on seed and step alone."""

    def constrain(self, weights: Array, step: int, memory: NamedArrays) -> Array:
        """Project the weights onto the feasible set after a step."""

    def check(self, weights: Array, memory: NamedArrays) -> None:
        """Raise `ValueError` for a stored state that no run of it could have left."""

    def evaluate(self, weights: Array) -> Measures:
        """Measures of the held-out data, `objective` among them."""


@dataclass(frozen=True)
class Training:
    """A run that is planned to take `steps`."""

    problem: Problem
    optimiser: Optimiser
    settings: OptimiserSettings
    stopping: StoppingSettings
    steps: int

    def start(self, weights: Array) -> TrainingState:
        return TrainingState(weights, self.optimiser.start(weights))

    def step(self, state: TrainingState) -> None:
        """Advance `state` by one step."""
        rate, momentum = self._schedules(state.step)
        with np.errstate(over="ignore", invalid="ignore"):  # reported just below
            position = self.optimiser.look_ahead(state.weights, state.optimiser, momentum)
            gradient, measures = self.problem.gradient(position, state.step, state.memory)
            change, optimiser_state = self.optimiser.update(
                gradient, state.optimiser, rate, momentum
            )
            length = math.sqrt(float(change.ravel() @ change.ravel()))
        if not (math.isfinite(length) and length <= self.problem.longest_step):
            raise DivergenceError(
                f"training diverged at step {state.step + 1}; "
                "lower learning-rate, momentum or max-gain"
            )
        state.weights = self.problem.constrain(state.weights + change, state.step, state.memory)
        state.optimiser, state.step_length = optimiser_state, length
        state.step += 1
        for name, value in measures.items():
            state.recent.setdefault(name, []).append(value)

    def run(self, state: TrainingState, after_step: Callback | None = None) -> str:
        """Step until a stopping rule is met. Returns that setting's name, or `INTERRUPTED`."""
        with single_threaded_blas():
            reason = self._run(state, after_step)
            if reason != INTERRUPTED and state.history.get("step", [0])[-1] != state.step:
                self._record(state)
        return reason

    def _run(self, state: TrainingState, after_step: Callback | None) -> str:
        interval = self.stopping.evaluate_every or max(
            self.steps // _EVALUATIONS_PER_RUN, _MIN_EVALUATION_INTERVAL
        )
        began, interrupted = time.perf_counter(), False
        while not (reason := reason_to_stop(self.stopping, state, self.steps)):
            if interrupted:
                return INTERRUPTED
            self.step(state)
            state.seconds = time.perf_counter() - began
            if state.step % interval == 0:
                self._record(state)
            interrupted = after_step is not None and after_step(state)
        return reason

    def _schedules(self, step: int) -> tuple[float, float]:
        rate = schedules.learning_rate(self.settings, step, self.steps)
        return rate, schedules.momentum(self.settings, step)

    def _record(self, state: TrainingState) -> None:
        """Add a row to the history: the mean of the batches since the last, and held-out data."""
        rate, momentum = self._schedules(state.step - 1)
        row = {"step": state.step, "learning_rate": rate, "momentum": momentum}
        row |= {name: fmean(values) for name, values in state.recent.items()}
        row |= {f"held_out_{k}": value for k, value in self.problem.evaluate(state.weights).items()}
        for name, value in row.items():
            state.history.setdefault(name, []).append(value)
        state.recent = {}
