"""Denoising as an edit of files."""

from dataclasses import dataclass

import numpy as np

from dictlearn_cli.batch.planning import Job
from dictlearn_cli.batch.rewriting import Finding
from dictlearn_cli.io.images import Layout
from dictlearn_cli.models.dictionary.model import Dictionary
from dictlearn_cli.models.tuned.model import Prior
from dictlearn_cli.restore.pixels import denoise_pixels
from dictlearn_cli.settings.restoration import DenoiseSettings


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
