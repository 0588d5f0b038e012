"""The shape of each shipped denoiser, its first weights, and how long it is trained."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from dictlearn_cli.models.tuned.model import TunedDenoiser, descriptor_length
from tools.denoisers.camera import cosines, radii


class Recipe(NamedTuple):
    channels: int
    n_atoms: int
    patch_size: int
    scales: str  # a digit for each iteration: how often the image is halved for it
    rate: float
    steps: int
    # An example whose share r of the noise is left has the weight (r + offset) ** -power. Without
    # that, strong noise would count for little, as little of it is left.
    offset: float
    power: float
    # How much more often lossless pictures are drawn. Only they keep fine detail in colour.
    lossless_odds: float
    # Whether its full-size iterations start from a denoiser of this name that has only those.
    grown: bool


_SMALL = {"offset": 0.01, "power": 0.5, "lossless_odds": 1, "grown": False}
_LARGE = {"offset": 0.15, "power": 1, "lossless_odds": 6, "grown": True}
RECIPES = {
    "grey-draft": Recipe(1, 32, 4, "012100", 4e-3, 8_000, **_SMALL),
    "colour-draft": Recipe(3, 40, 4, "012100", 4e-3, 5_000, **_SMALL),
    "grey": Recipe(1, 56, 6, "000000112211000000000000", 7e-4, 24_939, **_LARGE),
    "colour": Recipe(3, 96, 6, "000011221100000000", 6e-4, 13_128, **_LARGE),
}


def new_model(recipe: Recipe) -> TunedDenoiser:
    """Cosine atoms from the smoothest on, then random mixtures, with plain thresholds."""
    channels, count, size = recipe[:3]
    radius = radii(size).repeat(channels)
    basis = torch.kron(torch.eye(channels), cosines(size))[radius > 0]
    radius = radius[radius > 0]
    # Together, the iterations start by removing the noise no more than a few times over.
    share = min(len(basis) / count, 1) * min(4 / len(recipe.scales), 0.5)
    evidence = 0.25 * torch.eye(count, count + descriptor_length(channels))
    iterations = []
    for _ in recipe.scales:
        mixtures = functional.normalize(torch.randn(count, len(basis)) / radius @ basis)
        atoms = torch.cat([basis[radius.argsort(stable=True)], mixtures])[:count]
        iterations.append(
            torch.cat([atoms, share * atoms, evidence, torch.full((count, 1), 0.45)], 1)
        )
    scales = tuple(map(int, recipe.scales))
    return TunedDenoiser(torch.stack(iterations).numpy(), size, channels, scales=scales)


def grown_model(recipe: Recipe, start: TunedDenoiser) -> TunedDenoiser:
    """`start`, with coarse iterations in between that at first change next to nothing."""
    scales = tuple(map(int, recipe.scales))
    weights = np.stack([start.weights[start.iterations // 2]] * len(scales))
    parts = start.matrices(weights)
    parts.synthesis[:], parts.memory[:] = 0, 1
    parts.evidence[:] = 0.02 * np.eye(*parts.evidence.shape[1:])
    weights[np.array(scales) == 0] = start.weights
    return replace(start, weights=weights, scales=scales, history={})
