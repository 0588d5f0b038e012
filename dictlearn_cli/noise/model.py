"""A description of noise, and the change of variables that brings it to unit strength.

In each channel the variance at intensity x is `gain · x + floor`. Where the gain is zero, dividing
by √floor evens it out. Otherwise the generalised Anscombe transform does, and its inverse here is
the unbiased one of Mäkitalo and Foi (2013). What is left has a spectrum, in opponent colours.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dictlearn_cli.arrays.colour import OPPONENT, from_opponent, to_opponent
from dictlearn_cli.noise.spectrum import BLOCK, levels_of

_ROOT = 1.5**0.5


@dataclass(frozen=True)
class Noise:
    """The noise of an image, in which three channels are R, G and B."""

    gain: np.ndarray  # (C,)
    floor: np.ndarray  # (C,)
    typical: np.ndarray  # (C,): a middling intensity, which the transform takes to zero
    powers: np.ndarray  # (C, 64): the variance of each cosine coefficient after the transform

    @classmethod
    def white(cls, sigma: np.ndarray, typical: np.ndarray) -> "Noise":
        return cls(np.zeros(len(sigma)), sigma**2, typical, np.ones((len(sigma), BLOCK**2)))

    @property
    def spread(self) -> np.ndarray:
        """The standard deviation at the typical intensity that the transform divides by."""
        return np.sqrt(self.gain * self.typical + self.floor)

    @property
    def levels(self) -> np.ndarray:
        return levels_of(self.powers)

    @property
    def relative_powers(self) -> np.ndarray:
        """The spectrum that `normalise` leaves: one in the low band."""
        return self.powers / self.levels[:, :1] ** 2

    @property
    def is_correlated(self) -> bool:
        return bool(np.ptp(self.powers) > 0)

    def scaled(self, strength: float) -> "Noise":
        return replace(self, powers=self.powers * strength**2)

    def describe(self) -> dict[str, Any]:
        """For reports. `sigma` is the RMS noise at the typical intensity, in the image's units."""
        variance = self.powers.mean(axis=1)
        variance = variance @ OPPONENT**2 if len(variance) == 3 else variance
        kinds = ["poisson"] * bool(self.gain.any()) + ["correlated"] * self.is_correlated
        found = {"model": "-".join(kinds) or "white", "sigma": self.spread * np.sqrt(variance)}
        if self.gain.any():
            found |= {"gain": self.gain * variance, "floor": self.floor * variance}
        if self.is_correlated:
            found["bands"] = self.levels * self.spread.mean()
        return {name: np.asarray(value).tolist() for name, value in found.items()}

    def stabilise(self, image: np.ndarray) -> np.ndarray:
        """(..., C) pixels as float32 opponent colours in which the noise is the same everywhere."""
        even = np.empty(image.shape, np.float32)
        for channel, (gain, spread) in enumerate(zip(self.gain, self.spread, strict=True)):
            values = (image[..., channel] - self.typical[channel]) / spread
            if gain:
                counts = spread / gain  # the square root of the typical count
                values = 2 * (np.sqrt(np.maximum(values * counts + counts**2 + 3 / 8, 0)) - counts)
            even[..., channel] = values
        return to_opponent(even)

    def normalise(self, image: np.ndarray) -> np.ndarray:
        """`stabilise`, and then give the noise of each channel the level one in the low band."""
        return self.stabilise(image) / self.levels[:, 0].astype(np.float32)

    def normalise_atoms(self, atoms: np.ndarray) -> np.ndarray:
        """Atoms with their channels last, turned as `normalise` turns small changes of colour."""
        colours = to_opponent(atoms.reshape(-1, len(self.gain)) / self.spread) / self.levels[:, 0]
        return (colours / np.abs(colours).max()).reshape(atoms.shape).astype(np.float32)

    def restore(self, denoised: np.ndarray) -> np.ndarray:
        """From a denoised `normalise(image)` back to the image's units, as float64."""
        image = from_opponent(denoised * self.levels[:, 0])
        for channel, (gain, spread) in enumerate(zip(self.gain, self.spread, strict=True)):
            values = image[..., channel]
            if gain:
                counts = spread / gain
                root = np.maximum(values + 2 * counts, _ROOT)
                bias = _ROOT / 4 / root - 11 / 8 / root**2 + 5 / 8 * _ROOT / root**3 - 1 / 8
                values = (root**2 / 4 + bias - counts**2) / counts
            image[..., channel] = values * spread + self.typical[channel]
        return image
