"""The learning rate and the momentum, as pure functions of the step (counted from 0).

    linear       α(t) = α_min + (α − α_min)(1 − t / steps)
    exponential  α(t) = max(α · decayᵗ, α_min)
    momentum     η(t) = min(η + t · increment, η_max)

Nothing is carried from step to step, so a resumed run sees the values of an unbroken one.
"""

from dictlearn_cli.settings.training import OptimiserSettings

# Where no decay is given, the exponential schedule ends at this round share of its first rate.
_FINAL_SHARE = 0.01


def learning_rate(settings: OptimiserSettings, step: int, steps: int) -> float:
    """The rate at `step` of a run that is planned to take `steps`."""
    first, floor = settings.learning_rate, settings.min_learning_rate
    if settings.schedule != "exponential" and settings.learning_rate_decay is None:
        return floor + (first - floor) * max(1 - step / steps, 0)
    decay = settings.learning_rate_decay or _FINAL_SHARE ** (1 / steps)
    return max(first * decay**step, floor)


def momentum(settings: OptimiserSettings, step: int) -> float:
    """The momentum at `step`."""
    return min(settings.momentum + step * settings.momentum_gain, settings.momentum_cap)
