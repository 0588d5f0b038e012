"""A plain dictionary as a prior."""

from dataclasses import replace

import numpy as np

from dictlearn_cli.arrays.dictionary import Dictionary
from dictlearn_cli.models.dictionary.denoising import denoise_patches
from dictlearn_cli.models.dictionary.inpainting import inpaint_patches
from dictlearn_cli.models.prior import Effort, Prior
from dictlearn_cli.noise.model import Noise


class DictionaryPrior(Prior):
    """It does well on pictures like those that it was trained on, and badly on others."""

    def __init__(self, dictionary: Dictionary, rival: Prior | None = None) -> None:
        self.dictionary, self.rival = dictionary, rival
        self.axes, self.channels = len(dictionary.patch_size), dictionary.channels

    def describe(self) -> str:
        return self.dictionary.describe()

    def as_dictionary(self) -> Dictionary:
        return self.dictionary

    def fitted(self, image: np.ndarray, noise: Noise, effort: Effort) -> Prior:
        """Its atoms in the colour space of `noise.normalise`, and adapted if that is asked for."""
        dictionary = self.dictionary
        if self.channels > 1:
            dictionary = replace(dictionary, atoms=noise.normalise_atoms(dictionary.atoms))
        if effort.adapt:
            from dictlearn_cli.models.dictionary.adaptation import adapted_dictionary

            dictionary = adapted_dictionary(image, noise, dictionary, effort.threads)
        return DictionaryPrior(dictionary)

    def denoise(self, noisy: np.ndarray, noise: Noise, effort: Effort) -> np.ndarray:
        return denoise_patches(noisy, self.dictionary, noise, effort.threads)

    def fill(self, image: np.ndarray, missing: np.ndarray, threads: int) -> np.ndarray:
        return inpaint_patches(image, missing, self.dictionary, threads)
