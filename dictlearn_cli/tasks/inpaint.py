"""Inpainting as an edit of files, and reading masks."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dictlearn_cli.batch.planning import Job
from dictlearn_cli.batch.request import Request
from dictlearn_cli.batch.rewriting import Finding
from dictlearn_cli.io.images import Layout, open_image
from dictlearn_cli.io.priors import load_prior
from dictlearn_cli.models.prior import Prior
from dictlearn_cli.restore.inpainting import inpaint_pixels, marked_pixels
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.settings.patches import ImportSettings
from dictlearn_cli.tasks.editing import count_missing, run_edit

SUSPICIOUS_SHARE = 0.92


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


def read_mask(path: Path, image: Layout, index: int, reading: ReadSettings) -> np.ndarray:
    """Which pixels `(H, W)` of plane `index` are missing: those that a viewer shows as non-zero.

    A mask has one plane for the whole stack, or a plane for each.
    """
    if image.plane_count == 1 or reading.axes is None:
        reading = ReadSettings(max_pixels=reading.max_pixels)
    with open_image(path, reading) as mask:
        found, wanted = ((at.height, at.width) for at in (mask.layout, image))
        if found != wanted:
            raise InputError(
                f"the mask {path} is {found[0]}x{found[1]} pixels, but the image is "
                f"{wanted[0]}x{wanted[1]}; give a mask of the same size"
            )
        if (planes := mask.layout.plane_count) not in (1, image.plane_count):
            raise InputError(
                f"the mask {path} has {planes} planes, but the image has {image.plane_count}; "
                "give it one plane, or as many"
            )
        pixels, alpha = mask.plane(index % planes)
    missing = marked_pixels(pixels, alpha)
    if missing.all():
        raise InputError(
            f"the mask {path} marks every pixel as missing; make the known pixels black (zero)"
        )
    if missing.mean() > SUSPICIOUS_SHARE:
        warnings.warn(
            f"the mask {path} marks {missing.mean():.1%} of the pixels as missing; "
            "if it is inverted, make the known pixels black",
            stacklevel=2,
        )
    return missing
