"""The denoisers that come with the package. `make denoisers` rebuilds them."""

from functools import cache
from pathlib import Path

import numpy as np

from dictlearn_cli.io.denoiser_file import load_denoiser
from dictlearn_cli.models.prior import Effort, Prior
from dictlearn_cli.models.tuned.model import TunedDenoiser
from dictlearn_cli.models.tuned.prior import TunedPrior
from dictlearn_cli.noise.model import Noise

FOLDER = Path(__file__).parent.parent / "shipped"


@cache
def shipped_denoiser(channels: int, quality: str = "fast") -> TunedDenoiser:
    """The one for grey images (1 channel) or for colour images (3). Drafts have their own."""
    kind = "colour" if channels == 3 else "grey"
    return load_denoiser(FOLDER / (f"{kind}-{quality}.h5" if quality == "draft" else f"{kind}.h5"))


class ShippedPrior(Prior):
    """The shipped denoiser that suits each image."""

    needs_isotropic_noise = True

    def describe(self) -> str:
        return "the shipped denoiser"

    def check(self, effort: Effort) -> None:
        """It runs on any device, and adapts."""

    def fitted(self, image: np.ndarray, noise: Noise, effort: Effort) -> Prior:
        return _prior_for(image, effort).fitted(image, noise, effort)

    def denoise(self, noisy: np.ndarray, noise: Noise, effort: Effort) -> np.ndarray:
        return _prior_for(noisy, effort).denoise(noisy, noise, effort)


def _prior_for(image: np.ndarray, effort: Effort) -> TunedPrior:
    return TunedPrior(shipped_denoiser(image.shape[-1], effort.quality))
