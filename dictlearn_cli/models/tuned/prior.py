"""A tuned denoiser as a prior."""

import numpy as np

from dictlearn_cli.arrays.dictionary import Dictionary
from dictlearn_cli.models.prior import Effort, Prior
from dictlearn_cli.models.tuned.apply import tuned_pass
from dictlearn_cli.models.tuned.model import TunedDenoiser
from dictlearn_cli.noise.model import Noise


class TunedPrior(Prior):
    """At the best quality it is a self-ensemble of two: the image, and the image mirrored."""

    def __init__(self, model: TunedDenoiser) -> None:
        self.model, self.channels = model, model.channels
        self.noise_met = model.settings.get("noise_met")
        # It is told three bands of the spectrum. One that was tuned on the noise knows the rest.
        self.needs_isotropic_noise = self.noise_met is None

    def describe(self) -> str:
        return "a tuned denoiser"

    def as_dictionary(self) -> Dictionary:
        return self.model.as_dictionary()

    def check(self, effort: Effort) -> None:
        """It runs on any device, and adapts."""

    def fitted(self, image: np.ndarray, noise: Noise, effort: Effort) -> Prior:
        if not effort.adapt:
            return self
        from dictlearn_cli.models.tuned.adapting import adapted_denoiser

        return TunedPrior(adapted_denoiser(image, noise, self.model, effort, TunedPrior))

    def denoise(self, noisy: np.ndarray, noise: Noise, effort: Effort) -> np.ndarray:
        return self.denoise_with_error(noisy, noise, effort)[0]

    def denoise_with_error(
        self, noisy: np.ndarray, noise: Noise, effort: Effort
    ) -> tuple[np.ndarray, np.ndarray | None]:
        arguments = noisy, self.model, noise.levels, effort.threads, effort.device
        estimate = tuned_pass(*arguments, view=effort.view)
        if effort.quality != "best":
            return estimate, None
        error = (tuned_pass(*arguments, view=effort.view + 3) - estimate) / 2
        return estimate + error, error
