"""Inpainting as an edit of files."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dictlearn_cli.batch.planning import Job
from dictlearn_cli.batch.request import Request
from dictlearn_cli.batch.rewriting import Finding
from dictlearn_cli.io.images import Layout
from dictlearn_cli.io.priors import load_prior
from dictlearn_cli.models.prior import Prior
from dictlearn_cli.restore.inpainting import inpaint_pixels
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.settings.patches import ImportSettings
from dictlearn_cli.tasks.editing import count_missing, run_edit
from dictlearn_cli.tasks.masks import read_mask


def inpaint_files(request: Request, jobs: Sequence[Job]) -> None:
    prior = load_prior(request.file("dictionary"), request.settings(ImportSettings).patch_size)
    run_edit(request, jobs, Inpaint(prior, request.settings(ReadSettings)), count_missing)


@dataclass(frozen=True)
class Inpaint:
    """Fills what the job's mask marks, and whatever is not a finite number."""

    prior: Prior
    reading: ReadSettings
    volumes = False

    def apply(
        self, pixels: np.ndarray, job: Job, layout: Layout, index: int, threads: int
    ) -> tuple[np.ndarray, Finding]:
        if job.mask_source is None and pixels.dtype.kind != "f":
            raise InputError("only a float image can mark missing pixels itself; give --mask")
        masked = None
        missing = ~np.isfinite(pixels).all(axis=2)
        if job.mask_source is not None:
            masked = read_mask(job.mask_source, layout, index, self.reading)
            missing |= masked
        if missing.any():
            pixels = inpaint_pixels(
                pixels, masked, self.prior, threads=threads, colour=layout.colour
            )
        return pixels, {"missing": int(missing.sum())}
