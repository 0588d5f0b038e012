"""What an image is restored with: anything that can denoise an array."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from dictlearn_cli.arrays.dictionary import Dictionary
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.settings.errors import SettingsError


@dataclass(frozen=True)
class Effort:
    """How much work a prior is to do, and where."""

    quality: str = "fast"
    threads: int = 1
    device: str = "cpu"
    adapt: bool = False
    # An iterative method numbers its rounds. A prior may flip the image by that number, so that
    # its artefacts do not add up from round to round.
    view: int = 0


class Prior(ABC):
    """Only `denoise` and `describe` are required. A prior is pickled for a cluster."""

    axes = 2  # the spatial axes of what it takes
    channels = 1  # those that it takes together; 1 fits any image
    # A general prior to weigh this one against, since it may suit only some pictures.
    rival: "Prior | None" = None
    needs_isotropic_noise = False  # whether it overlooks the direction of correlated noise
    noise_met: dict[str, Any] | None = None  # the noise that it was tuned on, if that was real

    @abstractmethod
    def denoise(self, noisy: np.ndarray, noise: Noise, effort: Effort) -> np.ndarray:
        """An estimate of `noisy`, which is `noise.normalise` of an image (..., H, W, C)."""

    @abstractmethod
    def describe(self) -> str:
        """A few words, for messages."""

    def denoise_with_error(
        self, noisy: np.ndarray, noise: Noise, effort: Effort
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """`denoise` and, from a self-ensemble if it has one, a sample of its random error."""
        return self.denoise(noisy, noise, effort), None

    def check(self, effort: Effort) -> None:
        """Refuse, before any work, an effort that it cannot make."""
        if effort.device != "cpu":
            raise SettingsError(f"device {effort.device} runs tuned denoisers only; use device cpu")

    def fitted(self, image: np.ndarray, noise: Noise, effort: Effort) -> "Prior":
        """The prior for all the tiles of one image."""
        return self

    def fill(self, image: np.ndarray, missing: np.ndarray, threads: int) -> np.ndarray | None:
        """Its own way to fill the gaps of an image of range one; None for plug-and-play."""
        return None

    def as_dictionary(self) -> Dictionary:
        """Its atoms, for looking at."""
        raise SettingsError(f"{self.describe()} has no atoms to show")
