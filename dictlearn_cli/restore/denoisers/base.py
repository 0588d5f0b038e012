"""The calling convention of all denoisers, and the innermost of them, which applies a prior."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Generic, Self, TypeVar

import numpy as np

from dictlearn_cli.models.prior import Effort, Prior
from dictlearn_cli.noise.model import Noise

NoiseModel = TypeVar("NoiseModel")


class Denoiser(ABC, Generic[NoiseModel]):
    """`denoiser(noisy, noise)` estimates the clean image. Both arrays are always (N, H, W, C).

    N counts the planes of a volume or of a window of a stack, and is 1 for a picture. The noise is
    a `NoiseEstimate` outside `ChannelGroups`, and the `Noise` of one group of channels inside it.

    Outside `VST`, `noisy` is in the image's units, and may be a masked array. What is masked
    affects nothing, and is interpolated. Inside, `noisy` is `noise.normalise` of an image: float32,
    in opponent colours, with noise of level one and no invalid pixel.
    """

    @abstractmethod
    def __call__(self, noisy: np.ndarray, noise: NoiseModel) -> np.ndarray: ...

    def fitted(self, example: np.ndarray, noise: Noise) -> "Denoiser[NoiseModel]":
        """The denoiser for all tiles of one image. The `example` is in the image's units."""
        return self


@dataclass(frozen=True)
class ApplyPrior(Denoiser[Noise]):
    """A 2-D prior takes the one plane, and a 3-D prior all planes as a volume."""

    prior: Prior
    effort: Effort

    def __call__(self, noisy: np.ndarray, noise: Noise) -> np.ndarray:
        return self.prior.denoise(self._for_prior(noisy), noise, self.effort).reshape(noisy.shape)

    def fitted(self, example: np.ndarray, noise: Noise) -> Self:
        return replace(self, prior=self.prior.fitted(self._for_prior(example), noise, self.effort))

    def _for_prior(self, planes: np.ndarray) -> np.ndarray:
        return planes if self.prior.axes == 3 else planes.squeeze(axis=0)


@dataclass
class HotPixels:
    """How many hot and dead pixels the denoisers of a chunk have found, and have replaced."""

    found: int = 0
    mended: int = 0


def unmasked(noisy: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The values of an array that may be masked, and its mask if it has one."""
    mask = np.ma.getmask(noisy)
    return np.ma.getdata(noisy), None if mask is np.ma.nomask else np.asarray(mask)


def masked(values: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    """The inverse of `unmasked`. It copies nothing."""
    return values if mask is None else np.ma.array(values, mask=mask)
