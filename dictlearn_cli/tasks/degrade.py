"""Adding seeded noise and dropping pixels, for trying things out."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dictlearn_cli.batch.edits import EachPlane, Finding
from dictlearn_cli.batch.planning import Job
from dictlearn_cli.batch.request import Request
from dictlearn_cli.io.images import Layout, write_picture
from dictlearn_cli.settings.trials import DegradeSettings
from dictlearn_cli.tasks.editing import count_missing, run_edit

NOISE_STREAM, MASK_STREAM, PHOTON_STREAM = 0, 1, 2
# NumPy draws no larger count, and the noise of one is lost in rounding.
_MOST_PHOTONS = 1e18


def degrade_files(request: Request, jobs: Sequence[Job]) -> None:
    run_edit(request, jobs, EachPlane(Degrade(request.settings(DegradeSettings))), count_missing)


@dataclass(frozen=True)
class Degrade:
    """The random numbers follow from the seed and the image's name, whatever else is in the run."""

    settings: DegradeSettings
    volumes = False

    def apply(
        self, pixels: np.ndarray, job: Job, layout: Layout, index: int, threads: int
    ) -> tuple[np.ndarray, Finding]:
        noisy = pixels
        if gain := self.settings.gain:
            offset = self.settings.offset or 0.0
            photons = (np.subtract(pixels, offset, dtype=float) / gain).clip(0)
            counted = photons < _MOST_PHOTONS
            drawn = self._random(job, PHOTON_STREAM, index).poisson(np.where(counted, photons, 0))
            noisy = np.where(counted, offset + gain * drawn, pixels)
        if self.settings.sigma:
            noise = self._random(job, NOISE_STREAM, index).standard_normal(pixels.shape)
            noisy = noisy + self.settings.sigma * noise
        pixels = (
            noisy if layout.nodata is None else np.where(pixels == layout.nodata, pixels, noisy)
        )
        if job.mask_target is None:
            return pixels, {"missing": 0}
        # Every plane of a stack loses the same pixels, so the mask is one picture.
        missing = np.zeros((layout.height, layout.width, 1), bool)
        missing.ravel()[: round((self.settings.missing or 0) * missing.size)] = True
        self._random(job, MASK_STREAM, 0).shuffle(missing.ravel())
        if index == 0:
            write_picture(job.mask_target, missing * np.uint8(255))
        return np.where(missing, 0, pixels), {"missing": int(missing.sum())}

    def _random(self, job: Job, stream: int, plane: int) -> np.random.Generator:
        key = (stream, plane, *os.fsencode(job.name))
        return np.random.default_rng(np.random.SeedSequence(self.settings.seed, spawn_key=key))
