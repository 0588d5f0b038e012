"""The next architecture of `dictlearn_cli.noise.network`, which it replaces once it is trained."""

from typing import Any, NamedTuple

import numpy as np

from dictlearn_cli.noise.network import FAMILIES

ROUNDS = 4


class Prediction(NamedTuple):
    powers: Any
    spectrum: Any
    error: Any
    clean: Any
    covered: Any


def forward(weights: dict[str, Any], features: Any, groups: Any, xp: Any = np) -> Prediction:
    """From `features` (C, n, 81), and `groups` from `memberships`. `xp` is NumPy or PyTorch."""
    sizes = groups.sum(-1)[..., None] + 1

    def layer(name: str, values: Any) -> Any:
        outputs = values @ weights[name]
        outputs += weights[f"{name} bias"]
        return outputs

    def pooled(name: str, state: Any) -> tuple[Any, Any]:
        """The state of each group, and a summary of them all."""
        attention = xp.exp(layer(f"{name} attention", state).clip(-12, 8))
        total = groups @ attention + 1e-6
        means = groups @ (attention * layer(f"{name} value", state)) / total
        # Each group has a bias of its own here, which tells it which group it is.
        each = layer(f"{name} group", xp.concat([means, xp.log(total / sizes) / 4], axis=-1)).clip(
            0
        )
        families = xp.concat([each[:, family].mean(1) for family in FAMILIES], axis=-1)
        return each, layer(f"{name} summary", families).clip(0)

    state = layer("first", features / 3)
    for number in range(ROUNDS):
        each, summary = pooled(f"{number}", state.clip(0))
        informed = layer(f"{number} mix", each) + layer(f"{number} broadcast", summary)[:, None]
        messages = layer(f"{number} message", informed.clip(0))
        received = layer(f"{number} own", state) + groups.mT @ messages
        state = state + layer(f"{number} next", received.clip(0))
    # A gate: in a flat block the noise power is the block's own power, and in a textured one it
    # comes from the state alone.
    outputs = layer("block", state)
    flat = (1 + xp.tanh(outputs[..., 1])) / 2
    powers = flat * features[..., 0] + outputs[..., 0]
    _, summary = pooled("last", state.clip(0))
    scores = layer("verdict", summary)
    spectrum = layer("spectrum", summary).reshape(-1, 3, 64)
    return Prediction(powers, spectrum, scores[:, 0], scores[:, 1], outputs[..., 2])
