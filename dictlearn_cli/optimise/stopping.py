"""The stopping rules of a training run."""

from dictlearn_cli.optimise.state import TrainingState
from dictlearn_cli.settings.training import StoppingSettings


def planned_steps(settings: StoppingSettings, steps_per_epoch: int, default: int) -> int:
    """The length of the run, which the schedules are scaled to."""
    by_epochs = settings.epochs and settings.epochs * steps_per_epoch
    return min((limit for limit in (settings.steps, by_epochs) if limit), default=default)


def reason_to_stop(settings: StoppingSettings, state: TrainingState, steps: int) -> str | None:
    """The name of the setting whose rule is met, if any is."""
    if state.step >= steps:
        return "epochs" if settings.epochs and steps != settings.steps else "steps"
    if state.step_length < settings.tol:
        return "tol"
    if settings.patience is not None and _evaluations_since_best(state) >= settings.patience:
        return "patience"
    if settings.max_time is not None and state.seconds >= settings.max_time:
        return "max-time"
    return None


def _evaluations_since_best(state: TrainingState) -> int:
    objectives = state.history.get("held_out_objective") or state.history.get("objective")
    return len(objectives) - 1 - objectives.index(min(objectives)) if objectives else 0
