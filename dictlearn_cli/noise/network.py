"""A small network that says how much of each block of a channel is noise.

A block alone cannot tell grain from fine texture. But noise is alike among the blocks of one
brightness or one neighbourhood, and texture is not. So in each of three rounds every block is
asked for its view and for how far that can be trusted; the views are averaged over such groups;
and each block hears what its groups found (a set network, after Zaheer et al. 2017).
`tools/fit_noise.py` fits the weights to simulated pictures, through this very code.
"""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dictlearn_cli.noise.curves import tents

WEIGHTS = Path(__file__).with_name("network.npz")
ROUNDS = 3
TONES, SIDE = 6, 3
# In the rows of `memberships`: the whole picture, then brightnesses, then neighbourhoods.
FAMILIES = slice(0, 1), slice(1, 1 + TONES), slice(1 + TONES, None)


class Reading(NamedTuple):
    """For each of C channels. NumPy arrays, or PyTorch's while it is fitted."""

    powers: Any  # (C, n): the log power of the noise in each block, in the features' unit
    spectrum: Any  # (C, 3, 64): its log spectrum in opponent colours, with a mean power near one
    error: Any  # (C,): the logarithm of the expected error of those logarithms
    clean: Any  # (C,): the log odds that there is no noise at all


def memberships(ranks: np.ndarray, places: np.ndarray) -> np.ndarray:
    """How far each block is in each group, (C, groups, n), from (C, n) and (C, 2, n)."""
    down, across = tents(places, SIDE).swapaxes(0, 1)
    near = (down[:, :, None] * across[:, None]).reshape(len(ranks), SIDE**2, -1)
    return np.concatenate([np.ones_like(near[:, :1]), tents(ranks, TONES), near], axis=1)


def forward(weights: dict[str, Any], features: Any, groups: Any, xp: Any = np) -> Reading:
    """Read `features` (C, n, 62), with `groups` from `memberships`."""

    def layer(name: str, values: Any) -> Any:
        return values @ weights[name] + weights[f"{name} bias"]

    def pooled(name: str, state: Any, over: Any) -> Any:
        trust = xp.exp(layer(f"{name} trust", state).clip(-12, 8))
        total = over @ trust + 1e-6
        share = xp.log(total / (over.sum(-1)[..., None] + 1)) / 4
        return xp.concat([over @ (trust * layer(f"{name} view", state)) / total, share], axis=-1)

    state = layer("first", features / 3)
    for turn in range(ROUNDS):
        found = pooled(f"{turn}", state.clip(0), groups)
        whole = layer(f"{turn} whole", found[:, :1])
        news = [
            layer(
                f"{turn} tell {at}", (layer(f"{turn} hear {at}", found[:, family]) + whole).clip(0)
            )
            for at, family in enumerate(FAMILIES)
        ]
        heard = layer(f"{turn} own", state) + groups.mT @ xp.concat(news, axis=1)
        state = state + layer(f"{turn} next", heard.clip(0))
    # In a flat block the noise is what is there; in a busy one it is what the others found.
    said = layer("block", state)
    flat = (1 + xp.tanh(said[..., 1])) / 2
    powers = flat * features[..., 0] + said[..., 0]
    summary = layer("summary", pooled("last", state.clip(0), groups[:, :1])[:, 0]).clip(0)
    verdict = layer("verdict", summary)
    spectrum = layer("spectrum", summary).reshape(-1, 3, 64)
    return Reading(powers, spectrum, verdict[:, 0], verdict[:, 1])


@cache
def shipped_weights() -> dict[str, np.ndarray]:
    with np.load(WEIGHTS) as file:
        return dict(file)
