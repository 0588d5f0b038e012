"""Adam (Kingma and Ba 2015), run in the eigenvectors of the gradients (SOAP, Vyas et al. 2024).

    m′ = ηm + (1 − η) G                         G is the gradient of one weight matrix
    v′ = βv + (1 − β) (Lᵀ G R)²                 element by element
    step = −α L (Lᵀ m′ R / √v′) Rᵀ              with m′ and v′ corrected for starting at zero

L and R are the eigenvectors of running means of G Gᵀ and Gᵀ G. Neighbouring pixels are strongly
correlated, so the gradient of a dictionary is too, and plain Adam's one scale per weight fits it
badly. In these bases the scales are close to independent.
"""

from dataclasses import dataclass

from dictlearn_cli.compute.devices import Array, namespace_of
from dictlearn_cli.optimise.state import NamedArrays

# All three are round figures.
SQUARE_DECAY = 0.99  # β: the running means span about 100 steps.
STEPS_BETWEEN_BASES = 25  # SOAP's preconditioning frequency: time in `eigh` against stale bases.
WARM_UP = 50  # The first variances rest on few gradients, so the rate rises over this many steps.


@dataclass(frozen=True)
class SOAP:
    """An `Optimiser` for weights (..., rows, columns) whose `blocks` of columns are matrices."""

    blocks: tuple[slice, ...]
    rate_shares: tuple[float, ...]  # each block's factor on the learning rate

    def start(self, weights: Array) -> NamedArrays:
        xp = namespace_of(weights)
        state = {"count": xp.zeros(1), "mean": xp.zeros_like(weights)}
        for number, block in enumerate(self.blocks):
            *stack, rows, columns = weights[..., block].shape
            state[f"square{number}"] = xp.zeros_like(weights[..., block])
            for side, size in (("left", rows), ("right", columns)):
                zeros = xp.zeros((*stack, size, size), weights.dtype)
                state[f"{side}_moment{number}"] = zeros
                state[f"{side}_basis{number}"] = zeros + xp.eye(size, dtype=weights.dtype)
        return state

    def look_ahead(self, weights: Array, state: NamedArrays, momentum: float) -> Array:
        return weights

    def update(
        self, gradient: Array, state: NamedArrays, rate: float, momentum: float
    ) -> tuple[Array, NamedArrays]:
        xp = namespace_of(gradient)
        count = int(state["count"][0]) + 1
        mean = momentum * state["mean"] + (1 - momentum) * gradient
        state = state | {"count": state["count"] + 1, "mean": mean}
        step = xp.empty_like(gradient)
        for number, block in enumerate(self.blocks):
            _update_preconditioner(state, number, gradient[..., block], count)
            left, right = state[f"left_basis{number}"], state[f"right_basis{number}"]
            rotated = _transposed(left) @ gradient[..., block] @ right
            square = SQUARE_DECAY * state[f"square{number}"] + (1 - SQUARE_DECAY) * rotated**2
            state[f"square{number}"] = square
            direction = _transposed(left) @ mean[..., block] @ right / (xp.sqrt(square) + 1e-10)
            step[..., block] = self.rate_shares[number] * left @ direction @ _transposed(right)
        correction = (1 - SQUARE_DECAY**count) ** 0.5 / (1 - momentum**count)
        return -rate * min(count / WARM_UP, 1) * correction * step, state


def _transposed(matrices: Array) -> Array:
    return matrices.swapaxes(-1, -2)


def _update_preconditioner(state: NamedArrays, number: int, gradient: Array, count: int) -> None:
    """Update one block's moments and, now and then, their eigenvectors."""
    xp = namespace_of(gradient)
    for side, rows in (("left", gradient), ("right", _transposed(gradient))):
        moment = SQUARE_DECAY * state[f"{side}_moment{number}"] + rows @ _transposed(rows)
        state[f"{side}_moment{number}"] = moment
        if count % STEPS_BETWEEN_BASES == 1 and bool(xp.isfinite(moment).all()):
            basis = xp.linalg.eigh(moment)[1]
            # Variances are carried to the new basis by the squared cosines between old and new.
            overlap = (_transposed(basis) @ state[f"{side}_basis{number}"]) ** 2
            square = state[f"square{number}"]
            moved = overlap @ square if side == "left" else square @ _transposed(overlap)
            state[f"square{number}"], state[f"{side}_basis{number}"] = moved, basis
