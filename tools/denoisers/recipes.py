"""The shape of each shipped denoiser, its first weights, and how long it is trained."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dictlearn_cli.models.tuned.model import TunedDenoiser
from dictlearn_cli.models.tuned.tuning import new_denoiser


class Recipe(NamedTuple):
    channels: int
    n_atoms: int
    hidden_planes: int
    scales: str  # a digit for each iteration: how often the image is halved for it
    rate: float
    steps: int
    # The share of the white noise whose level is given too low. More makes a denoiser more tolerant
    # of that, and worse where the level is right: at a share of 0.08, a draft loses 0.04 dB.
    understated: float


# In short trials, patches of 4×4 with more atoms and iterations did as well as those of 6×6, in
# two thirds of the time. One hidden plane gained 0.04 dB, and two 0.06. The rates are extrapolated
# from those trials.
PATCH_SIZE = 4
RECIPES = {
    "grey-draft": Recipe(1, 24, 0, "012100", 3e-3, 120_000, 0),
    "colour-draft": Recipe(3, 40, 0, "012100", 5e-3, 15_000, 0),
    "grey": Recipe(1, 64, 2, "0000111222211110000000000", 2e-3, 109_600, 0.04),
    "colour": Recipe(3, 96, 0, "00001112222111000000000", 2e-3, 41_600, 0.06),
}
# The first weights for hidden planes are random, and this share of the others' size. By trial.
_HIDDEN_SCALE = 0.25


def new_model(recipe: Recipe) -> TunedDenoiser:
    (channels, n_atoms, hidden_planes, scales), rng = recipe[:4], np.random.default_rng(0)
    model = new_denoiser(channels, len(scales), n_atoms, PATCH_SIZE, rng)
    analysis, synthesis, evidence, memory = model.matrices(model.weights)
    # Together, the iterations start by removing the noise no more than a few times over.
    redundancy = n_atoms / (channels * (PATCH_SIZE**2 - 1))
    synthesis *= min(8 / len(scales), 1) / max(redundancy, 1)
    read, written = rng.standard_normal((2, len(scales), n_atoms, hidden_planes * PATCH_SIZE**2))
    hidden_analysis, hidden_synthesis = (
        _HIDDEN_SCALE * analysis.std() * read,
        _HIDDEN_SCALE * synthesis.std() * written,
    )
    parts = analysis, hidden_analysis, synthesis, hidden_synthesis, evidence, memory
    weights = np.concatenate(parts, axis=2, dtype=np.float32)
    model = replace(
        model, weights=weights, scales=tuple(map(int, scales)), hidden_planes=hidden_planes
    )
    model.centre(weights)
    return model
