"""The shape of each shipped denoiser, its first weights, and how long it is trained."""

from typing import NamedTuple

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


RECIPES = {
    "grey-draft": Recipe(1, 32, 4, "012100", 4e-3, 8_000),
    "colour-draft": Recipe(3, 40, 4, "012100", 4e-3, 5_000),
    "grey": Recipe(1, 56, 6, "000000112211000000000000", 7e-4, 60_000),
    "colour": Recipe(3, 96, 6, "000011221100000000", 6e-4, 40_000),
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
