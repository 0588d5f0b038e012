"""Adding seeded noise and dropping pixels, for trying things out.

noisy = offset + gain · Poisson((clean − offset) / gain) + σ · Normal(0, 1)
"""

import math
import os
from dataclasses import dataclass

import numpy as np

from dictlearn_cli.arrays.chunks import Chunk
from dictlearn_cli.arrays.image import Image, Pixels
from dictlearn_cli.restore.pipeline import Report, Restored, Step
from dictlearn_cli.settings.trials import DegradeSettings

# Each kind of draw has random numbers of its own, so that adding one changes no other.
NOISE_STREAM, MASK_STREAM, PHOTON_STREAM = 0, 1, 2
# NumPy draws no count near 2⁶³, and the noise of so large a one is lost in rounding.
_MAX_PHOTONS = 1e18


@dataclass(frozen=True)
class Degrade:
    """A `Restorer` in reverse. Its random numbers follow from the seed and the image's name."""

    settings: DegradeSettings

    def plan(self, image: Image) -> list[Step]:
        return [Step(Chunk([number])) for number in range(math.prod(image.sizes.values()))]

    def apply(self, pixels: Pixels, step: Step, image: Image, threads: int) -> Restored:
        def random(stream: int, plane: int) -> np.random.Generator:
            key = (stream, plane, *os.fsencode(image.name))
            return np.random.default_rng(np.random.SeedSequence(self.settings.seed, spawn_key=key))

        clean = noisy = pixels.values
        [number] = step.chunk.planes
        if gain := self.settings.gain:
            offset = self.settings.offset or 0.0
            photons = (np.subtract(clean, offset, dtype=float) / gain).clip(0)
            # A draw uses up random numbers by its mean, so an invalid one would shift all others.
            counted = (photons < _MAX_PHOTONS) & ~pixels.unknown
            drawn = random(PHOTON_STREAM, number).poisson(np.where(counted, photons, 0))
            noisy = np.where(counted, offset + gain * drawn, clean)
        if sigma := self.settings.sigma:
            noisy = noisy + sigma * random(NOISE_STREAM, number).standard_normal(clean.shape)
        # Every plane of a stack loses the same pixels, so the mask is one picture.
        missing = np.zeros((*clean.shape[:3], 1), bool)
        if count := round((self.settings.missing or 0) * missing.size):
            missing.ravel()[:count] = True
            random(MASK_STREAM, 0).shuffle(missing.ravel())
            noisy = np.where(missing, 0, noisy)
        noisy = np.where(pixels.unknown, clean, noisy)
        return Restored(noisy, Report(missing=count), missing if number == 0 else None)
