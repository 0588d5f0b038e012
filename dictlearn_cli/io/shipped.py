"""The denoisers that come with the package. `make denoisers` rebuilds them."""

from functools import cache
from pathlib import Path

import numpy as np

from dictlearn_cli.arrays.dictionary import Dictionary
from dictlearn_cli.io.denoiser_file import load_denoiser
from dictlearn_cli.models.prior import Effort, Prior
from dictlearn_cli.models.tuned.model import TunedDenoiser
from dictlearn_cli.models.tuned.prior import TunedPrior
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.settings.patches import DEFAULT_PATCH_SIZE
from dictlearn_cli.settings.training import DEFAULT_ATOMS

FOLDER = Path(__file__).parent.parent / "shipped"


@cache
def shipped_denoiser(channels: int, quality: str = "fast") -> TunedDenoiser:
    """The one for grey images (1 channel) or for colour images (3)."""
    return load_denoiser(FOLDER / ("colour.h5" if channels == 3 else "grey.h5"))


class ShippedPrior(Prior):
    """The shipped denoiser that suits each image."""

    def describe(self) -> str:
        return "the shipped denoiser"

    def check(self, effort: Effort) -> None:
        if effort.adapt:
            super().check(effort)

    def fitted(self, image: np.ndarray, noise: Noise, effort: Effort) -> Prior:
        if not effort.adapt:
            return TunedPrior(shipped_denoiser(image.shape[-1], effort.quality))
        from dictlearn_cli.models.dictionary.first_atoms import dct_atoms
        from dictlearn_cli.models.dictionary.prior import DictionaryPrior

        cosines = Dictionary(dct_atoms(DEFAULT_ATOMS, DEFAULT_PATCH_SIZE, 1), DEFAULT_PATCH_SIZE)
        return DictionaryPrior(cosines).fitted(image, noise, effort)

    def denoise(self, noisy: np.ndarray, noise: Noise, effort: Effort) -> np.ndarray:
        return TunedPrior(shipped_denoiser(noisy.shape[-1], effort.quality)).denoise(
            noisy, noise, effort
        )
