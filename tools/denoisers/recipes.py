"""The shape of each shipped denoiser, its first weights, and how long it is trained."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dictlearn_cli.models.tuned.model import TunedDenoiser
from dictlearn_cli.models.tuned.tuning import new_denoiser


class Recipe(NamedTuple):
    channels: int
    n_atoms: int
    patch_size: int
    scales: str  # a digit for each iteration: how often the image is halved for it
    rate: float
    steps: int
    # The share of the white noise whose level is given too low. More makes a denoiser more tolerant
    # of that, and worse where the level is right: a draft loses 0.04 dB.
    understated: float


# In short trials, patches of 4×4 with more atoms and iterations did as well as those of 6×6, in
# two thirds of the time. The rates are extrapolated from those trials.
RECIPES = {
    "grey-draft": Recipe(1, 24, 4, "012100", 5e-3, 30_000, 0),
    "colour-draft": Recipe(3, 40, 4, "012100", 5e-3, 15_000, 0),
    "grey": Recipe(1, 64, 4, "000001112222111100000000000", 2e-3, 85_200, 0.06),
    "colour": Recipe(3, 96, 4, "00001112222111000000000", 2e-3, 41_600, 0.06),
}


def new_model(recipe: Recipe) -> TunedDenoiser:
    channels, n_atoms, size, scales = recipe[:4]
    model = new_denoiser(channels, len(scales), n_atoms, size, np.random.default_rng(0))
    # Together, the iterations start by removing the noise no more than a few times over.
    redundancy = n_atoms / (channels * (size**2 - 1))
    model.matrices(model.weights).synthesis[...] *= min(8 / len(scales), 1) / max(redundancy, 1)
    return replace(model, scales=tuple(map(int, scales)))
