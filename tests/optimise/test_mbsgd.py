"""MBSGD on f(w) = ½ Σ c w², against values worked out by hand from its rules."""

import math

import numpy as np
import pytest

from dictlearn_cli.optimise import schedules
from dictlearn_cli.optimise.loop import INTERRUPTED, Training
from dictlearn_cli.optimise.mbsgd import MBSGD
from dictlearn_cli.optimise.state import TrainingState
from dictlearn_cli.optimise.stopping import planned_steps
from dictlearn_cli.settings.errors import DivergenceError, SettingsError
from dictlearn_cli.settings.training import OptimiserSettings, StoppingSettings

PLAIN = {
    "learning_rate": 0.1,
    "learning_rate_decay": 1,
    "momentum": 0,
    "min_gain": 1,
    "max_gain": 1,
}


class Quadratic:
    longest_step = math.inf

    def __init__(self, curvature):
        self.curvature = np.array(curvature, float)

    def gradient(self, weights, step, memory):
        return self.curvature * weights, self.evaluate(weights)

    def constrain(self, weights, step, memory):
        return weights

    def evaluate(self, weights):
        return {"objective": float(self.curvature @ weights**2 / 2)}


def training(curvature=(1,), steps=100, stopping=None, **options):
    settings = OptimiserSettings(**PLAIN | options)
    rules = StoppingSettings(**stopping or {})
    run = Training(Quadratic(curvature), MBSGD(settings), settings, rules, steps)
    return run, run.start(np.ones(len(curvature)))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0.9, 0.81, 0.729]),
        # v = −0.1, −0.05 − 0.09, −0.07 − 0.076
        ({"momentum": 0.5}, [0.9, 0.76, 0.614]),
        # The gradient is taken at 1, 0.85 and 0.6975.
        ({"momentum": 0.5, "nesterov": True}, [0.9, 0.765, 0.62775]),
        # g = 1, 1.05, then 1.1 clamped to 1.08
        ({"max_gain": 1.08}, [0.9, 0.8055, 0.718506]),
        # α = 0.1, 0.05, then 0.025 raised to 0.04
        ({"learning_rate_decay": 0.5, "min_learning_rate": 0.04}, [0.9, 0.855, 0.8208]),
        # η = 0, 0.3, then 0.6 capped at 0.5
        ({"momentum_gain": 0.3, "max_momentum": 0.5}, [0.9, 0.78, 0.642]),
    ],
)
def test_each_rule(options, expected):
    run, state = training(**options)
    for weight in expected:
        run.step(state)
        assert state.weights[0] == pytest.approx(weight)


def test_gains_grow_on_a_steady_weight_and_shrink_on_a_swinging_one():
    run, state = training(curvature=(1, 18), min_gain=0.96, max_gain=10)
    for expected in ([1.05, 1.05], [1.1, 1.05 * 0.95], [1.15, 0.96]):
        run.step(state)
        np.testing.assert_allclose(state.optimiser["gains"], expected)


def test_schedules_fit_themselves_to_the_steps():
    linear = OptimiserSettings(learning_rate=0.5, min_learning_rate=0.1)
    rates = [schedules.learning_rate(linear, step, 4) for step in range(5)]
    assert rates == pytest.approx([0.5, 0.4, 0.3, 0.2, 0.1])
    exponential = OptimiserSettings(learning_rate=0.5, schedule="exponential")
    assert schedules.learning_rate(exponential, 40, 80) == pytest.approx(0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learning_rate": 0}, "learning-rate"),
        ({"learning_rate": 1.5}, "learning-rate"),
        ({"learning_rate": "nan"}, "learning-rate"),
        ({"momentum": 1}, "momentum"),
        ({"batch_size": 0}, "batch-size"),
        ({"learning_rate_decay": 1.1}, "learning-rate-decay"),
        ({"min_gain": 3, "max_gain": 2}, "min-gain.*max-gain"),
        ({"learning_rate": 0.1, "min_learning_rate": 0.2}, "min-learning-rate.*learning-rate"),
        ({"momentum": 0.9, "max_momentum": 0.5}, "momentum.*max-momentum"),
        ({"schedule": "linear", "learning_rate_decay": 0.9}, "exponential"),
    ],
)
def test_values_out_of_range_are_refused(options, message):
    with pytest.raises(SettingsError, match=message):
        OptimiserSettings(**options)


def test_the_default_cap_allows_any_momentum():
    assert schedules.momentum(OptimiserSettings(momentum=0.999), 5) == 0.999


@pytest.mark.parametrize(
    ("rules", "steps"),
    [({}, 77), ({"steps": 500}, 500), ({"epochs": 3}, 30), ({"steps": 25, "epochs": 3}, 25)],
)
def test_the_shorter_of_steps_and_epochs_counts(rules, steps):
    assert planned_steps(StoppingSettings(**rules), steps_per_epoch=10, default=77) == steps


@pytest.mark.parametrize(
    ("curvature", "rules", "reason", "step"),
    [
        (1, {}, "steps", 100),
        (1, {"epochs": 1}, "epochs", 100),
        (1, {"tol": 0.08}, "tol", 4),  # the steps are 0.1, 0.09, 0.081 and 0.0729 long
        (1, {"max_time": 1e-9}, "max-time", 1),
        (20, {"patience": 3, "evaluate_every": 2}, "patience", 8),  # w swings between 1 and −1
        (1, {"patience": 1, "evaluate_every": 2}, "steps", 100),
    ],
)
def test_stopping_rules(curvature, rules, reason, step):
    run, state = training((curvature,), stopping=rules)
    assert (run.run(state), state.step) == (reason, step)
    assert state.history["step"][-1] == step


def test_history_holds_batch_means_and_held_out_values():
    run, state = training(steps=3, stopping={"evaluate_every": 2})
    run.run(state)
    assert state.history["objective"] == pytest.approx([(1 + 0.9**2) / 4, 0.81**2 / 2])
    assert state.history["held_out_objective"] == pytest.approx([0.81**2 / 2, 0.729**2 / 2])


@pytest.mark.filterwarnings("error")
def test_divergence_names_the_step():
    run, state = training(curvature=(1e61,))  # w grows by 1e60 a step, and its square overflows
    with pytest.raises(DivergenceError, match="at step 3;"):
        run.run(state)


def test_an_interrupted_run_resumes_exactly():
    options = {"momentum": 0.5, "min_gain": 0.1, "max_gain": 10, "learning_rate_decay": None}
    run, unbroken = training((1, 9), 20, {"evaluate_every": 5}, **options)
    state = run.start(unbroken.weights)
    run.run(unbroken)
    assert run.run(state, lambda state: state.step == 7) == INTERRUPTED
    assert state.step == 7
    resumed = TrainingState.from_arrays(state.to_arrays())
    run.run(resumed)
    np.testing.assert_array_equal(resumed.weights, unbroken.weights)
    assert resumed.history["objective"] == unbroken.history["objective"]
