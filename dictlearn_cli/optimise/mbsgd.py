"""Mini-batch stochastic gradient descent, by the rules of OpenANN's MBSGD.

    v′ = ηv − α g ∇(w),  w′ = w + v′       with Nesterov momentum, ∇(w + ηv)
    g′ = g + 0.05 where v′v ≥ 0, else 0.95 g, clamped to [min_gain, max_gain]

w are the weights, v is the last step, and g are per-weight gains that grow while a weight keeps
its direction. The rate α and the momentum η come from `schedules`.
"""

from dataclasses import dataclass

from dictlearn_cli.compute.devices import Array, namespace_of
from dictlearn_cli.optimise.state import NamedArrays
from dictlearn_cli.settings.training import OptimiserSettings

# OpenANN's values.
_GAIN_INCREMENT = 0.05
_GAIN_DECAY = 0.95


@dataclass(frozen=True)
class MBSGD:
    """An `Optimiser` for weights of any shape, on any device. It changes none of its arguments."""

    settings: OptimiserSettings

    def start(self, weights: Array) -> NamedArrays:
        xp = namespace_of(weights)
        return {"velocity": xp.zeros_like(weights), "gains": xp.ones_like(weights)}

    def look_ahead(self, weights: Array, state: NamedArrays, momentum: float) -> Array:
        return weights + momentum * state["velocity"] if self.settings.nesterov else weights

    def update(
        self, gradient: Array, state: NamedArrays, rate: float, momentum: float
    ) -> tuple[Array, NamedArrays]:
        xp = namespace_of(gradient)
        last, gains = state["velocity"], state["gains"]
        adapting = not self.settings.min_gain == self.settings.max_gain == 1
        velocity = momentum * last - (rate * gains if adapting else rate) * gradient
        if adapting:
            gains = xp.where(velocity * last >= 0, gains + _GAIN_INCREMENT, gains * _GAIN_DECAY)
            gains = xp.clip(gains, self.settings.min_gain, self.settings.max_gain)
        return velocity, {"velocity": velocity, "gains": gains}
