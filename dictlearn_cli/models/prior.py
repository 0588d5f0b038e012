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
    # A loop numbers its rounds, so that a prior can vary what would otherwise add up.
    view: int = 0


class Prior(ABC):
    """Only `denoise` and `describe` are required. A prior is pickled for a cluster."""

    axes = 2  # the spatial axes of what it takes
    channels = 1  # those that it takes together; 1 fits any image
    group_share = 0.5  # of the result, for the group pass, where `with_doubt` gives no doubt
    noise_met: dict[str, Any] | None = None  # what it was tuned on, if that was real noise

    @abstractmethod
    def denoise(self, noisy: np.ndarray, noise: Noise, effort: Effort) -> np.ndarray:
        """An estimate of `noisy`, which is `noise.normalise` of an image (..., H, W, C)."""

    @abstractmethod
    def describe(self) -> str:
        """A few words, for messages."""

    def with_doubt(
        self, noisy: np.ndarray, noise: Noise, effort: Effort
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """`denoise` and, if it can tell, a sample of the errors that it makes by chance."""
        return self.denoise(noisy, noise, effort), None

    def check(self, effort: Effort) -> None:
        """Refuse, before any work, an effort that it cannot make."""
        if effort.device != "cpu":
            raise SettingsError(f"device {effort.device} runs tuned denoisers only; use device cpu")

    def fitted(self, image: np.ndarray, noise: Noise, effort: Effort) -> "Prior":
        """The prior for all the tiles of one image."""
        return self

    def mend(
        self, noisy: np.ndarray, estimate: np.ndarray, noise: Noise, effort: Effort
    ) -> np.ndarray:
        """Remove from an estimate the blotches that are wider than `denoise` sees."""
        return estimate

    def fill(self, image: np.ndarray, missing: np.ndarray, threads: int) -> np.ndarray | None:
        """Its own way to fill the gaps of an image of range one; None for plug-and-play."""
        return None

    def as_dictionary(self) -> Dictionary:
        """Its atoms, for looking at."""
        raise SettingsError(f"{self.describe()} has no atoms to show")
