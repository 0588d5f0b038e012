"""A small neural network that estimates the power of the noise in each block of a channel.

One block alone cannot tell grain from fine texture. But noise is alike among blocks of the same
intensity or neighbourhood, and texture is not. So each block has a state h, and three rounds of

    pooled[g] = Σ m[g, i] · exp(T hᵢ) · V hᵢ / Σ m[g, i] · exp(T hᵢ)     over the blocks i
    hᵢ = hᵢ + MLP(hᵢ, Σ m[g, i] · MLP(pooled[g]))                        over the groups g

pass information through groups of blocks, with m[g, i] the membership of block i in group g. This
is a set network (Zaheer et al., "Deep Sets", 2017) with attention pooling. In the file of weights T
is named "trust" and V "view". `tools/noise` trains it on simulated noise, through this code.
"""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dictlearn_cli.noise.curves import tents

WEIGHTS = Path(__file__).with_name("network.npz")
# The architecture: round guesses, which the shipped weights fix.
ROUNDS = 3
_INTENSITY_GROUPS, _GRID_SIDE = 6, 3
# In the rows of `memberships`: the whole picture, then intensities, then neighbourhoods.
FAMILIES = slice(0, 1), slice(1, 1 + _INTENSITY_GROUPS), slice(1 + _INTENSITY_GROUPS, None)


class Prediction(NamedTuple):
    """For each of C channels. NumPy arrays, or PyTorch's during training."""

    powers: Any  # (C, n): the log power of the noise in each block, in the unit of `features`
    spectrum: Any  # (C, 3, 64): its log spectrum in opponent colours, with a mean power near one
    error: Any  # (C,): the logarithm of the expected error of those logarithms
    clean: Any  # (C,): the log odds that there is no noise at all
    covered: Any  # (C, n): the log odds that a caption, an overlay or a border hides the noise


def memberships(ranks: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """The memberships m (C, groups, n), from intensity ranks (C, n) and positions (C, 2, n)."""
    down, across = tents(positions, _GRID_SIDE).swapaxes(0, 1)
    near = (down[:, :, None] * across[:, None]).reshape(len(ranks), _GRID_SIDE**2, -1)
    return np.concatenate(
        [np.ones_like(near[:, :1]), tents(ranks, _INTENSITY_GROUPS), near], axis=1
    )


def forward(weights: dict[str, Any], features: Any, groups: Any, xp: Any = np) -> Prediction:
    """From `features` (C, n, 81), and `groups` from `memberships`. `xp` is NumPy or PyTorch."""

    def relu(values: Any) -> Any:
        return values.clip(0) if xp is np else values.relu()  # Its gradient is much quicker.

    def layer(name: str, values: Any) -> Any:
        return values @ weights[name] + weights[f"{name} bias"]

    def pooled(name: str, state: Any, over: Any) -> Any:
        attention = xp.exp(layer(f"{name} trust", state).clip(-12, 8))
        total = over @ attention + 1e-6
        share = xp.log(total / (over.sum(-1)[..., None] + 1)) / 4
        return xp.concat(
            [over @ (attention * layer(f"{name} view", state)) / total, share], axis=-1
        )

    state = layer("first", features / 3)
    for number in range(ROUNDS):
        pools = pooled(f"{number}", relu(state), groups)
        whole = layer(f"{number} whole", pools[:, :1])
        messages = [
            layer(
                f"{number} tell {at}",
                relu(layer(f"{number} hear {at}", pools[:, family]) + whole),
            )
            for at, family in enumerate(FAMILIES)
        ]
        received = layer(f"{number} own", state) + groups.mT @ xp.concat(messages, axis=1)
        state = state + layer(f"{number} next", relu(received))
    # A gate: in a flat block the noise power is the block's own power, and in a textured one it
    # comes from the state alone.
    outputs = layer("block", state)
    flat = (1 + xp.tanh(outputs[..., 1])) / 2
    powers = flat * features[..., 0] + outputs[..., 0]
    summary = relu(layer("summary", pooled("last", relu(state), groups[:, :1])[:, 0]))
    scores = layer("verdict", summary)
    spectrum = layer("spectrum", summary).reshape(-1, 3, 64)
    return Prediction(powers, spectrum, scores[:, 0], scores[:, 1], outputs[..., 2])


@cache
def shipped_weights() -> dict[str, np.ndarray]:
    with np.load(WEIGHTS) as file:
        return dict(file)
