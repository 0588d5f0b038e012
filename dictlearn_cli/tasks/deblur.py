"""Deblurring as an edit of files."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median, mode
from typing import Any

import numpy as np

from dictlearn_cli.batch.edits import Edited, Finding, Survey
from dictlearn_cli.batch.planning import Job
from dictlearn_cli.batch.request import Request
from dictlearn_cli.io.images import ImageSource
from dictlearn_cli.io.priors import load_prior
from dictlearn_cli.io.psf_file import load_psf
from dictlearn_cli.restore.deblurring.pieces import Deblurrer, Piece
from dictlearn_cli.restore.rounding import keep_light
from dictlearn_cli.settings.deblurring import DeblurSettings
from dictlearn_cli.settings.files import ReadSettings, WriteSettings
from dictlearn_cli.settings.patches import ImportSettings
from dictlearn_cli.settings.stacks import StackSettings
from dictlearn_cli.settings.validity import NodataSettings
from dictlearn_cli.tasks.editing import run_edit
from dictlearn_cli.tasks.placing import parts_at
from dictlearn_cli.tasks.planes import FilePlanes


def deblur_files(request: Request, jobs: Sequence[Job], psf: str) -> None:
    prior = load_prior(request.file("dictionary"), request.settings(ImportSettings).patch_size)
    settings = request.settings(DeblurSettings), request.settings(StackSettings)
    edit = Deblur(
        Deblurrer.of(load_psf(psf), *settings, prior),
        request.settings(ReadSettings),
        request.settings(WriteSettings).dtype,
        request.settings(NodataSettings).nodata,
    )
    run_edit(request, jobs, edit, _summarise)


@dataclass(frozen=True)
class Deblur:
    deblurrer: Deblurrer
    reading: ReadSettings
    dtype: str | None
    nodata: float | None

    def survey(self, image: ImageSource, job: Job, threads: int) -> Survey:
        """The output records the noise of the first piece."""
        planes = FilePlanes(image, self.reading, self.nodata, job.masks_read)
        (place, measured), *others = self.deblurrer.pieces(planes)
        measured = measured or self.deblurrer.measure(planes.read(place.planes), planes.colour)
        return Survey(
            [Piece(place, measured), *others],
            found={"noise": measured.finding},
            one_at_a_time=self.deblurrer.volumes or place.tile is not None,
        )

    def edit(self, image: ImageSource, job: Job, piece: Piece, _: None, threads: int) -> Edited:
        planes, place = FilePlanes(image, self.reading, self.nodata, job.masks_read), piece.place
        pixels, alpha = planes.read_with_alpha(place.planes, place.outer)
        out, finding = self.deblurrer.deblur(pixels, piece, planes.colour, threads)
        if np.dtype(dtype := self.dtype or image.layout.dtype).kind != "f":
            out, doubt = keep_light(out, pixels.values, corner=place.corner, plane=place.planes[0])
            finding = finding | ({"doubts": [*finding.get("doubts", ()), doubt]} if doubt else {})
            planes.keep_valid(out, pixels.values, dtype)
        return Edited(parts_at(place, out, alpha), [finding])


def _summarise(noise: list[Finding]) -> tuple[dict[str, Any], str]:
    model = mode(part["model"] for part in noise)
    sigma = [median(levels) for levels in zip(*(part["sigma"] for part in noise), strict=True)]
    doubts = list(dict.fromkeys(doubt for part in noise for doubt in part.get("doubts", ())))
    words = f"{model} noise, sigma {', '.join(f'{level:.4g}' for level in sigma)}"
    return {"model": model, "sigma": sigma, "noise": noise, "warnings": doubts}, words
