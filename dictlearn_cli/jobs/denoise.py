"""Denoising as an edit of files."""

from dataclasses import dataclass

import numpy as np

from dictlearn_cli.api.pixels import denoise_pixels
from dictlearn_cli.dictionary import Dictionary
from dictlearn_cli.jobs.planning import Job
from dictlearn_cli.jobs.rewriting import Finding
from dictlearn_cli.restoration.tuned.model import Prior
from dictlearn_cli.settings.restoration import DenoiseSettings
from dictlearn_cli.storage.images import Layout


@dataclass(frozen=True)
class Denoise:
    """Each plane, or each volume for a 3-D dictionary, has its own noise estimated."""

    settings: DenoiseSettings
    prior: Prior | None
    device: str

    @property
    def volumes(self) -> bool:
        return isinstance(self.prior, Dictionary) and len(self.prior.patch_size) == 3

    def apply(
        self, pixels: np.ndarray, job: Job, layout: Layout, index: int, threads: int
    ) -> tuple[np.ndarray, Finding]:
        return denoise_pixels(
            pixels,
            self.settings,
            self.prior,
            threads=threads,
            device=self.device,
            colour=layout.colour,
        )
