"""Inpainting as an edit of files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from dictlearn_cli.batch.edits import Edited, Finding, Survey
from dictlearn_cli.batch.planning import Job
from dictlearn_cli.batch.request import Request
from dictlearn_cli.io.images import ImageSource, Layout, Region
from dictlearn_cli.io.priors import load_prior
from dictlearn_cli.restore.inpainting.pieces import Inpainter, Piece
from dictlearn_cli.restore.places import Place
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.files import ReadSettings, WriteSettings
from dictlearn_cli.settings.inpainting import InpaintSettings
from dictlearn_cli.settings.patches import ImportSettings
from dictlearn_cli.settings.stacks import StackSettings
from dictlearn_cli.settings.validity import NodataSettings
from dictlearn_cli.tasks.editing import count_missing, run_edit
from dictlearn_cli.tasks.masks import read_mask
from dictlearn_cli.tasks.placing import packed, parts_at, write_mask
from dictlearn_cli.tasks.planes import FilePlanes

# A piece, done; and what was missing in it, if that is to be saved.
Result = tuple[Edited, np.ndarray | None]


def inpaint_files(request: Request, jobs: Sequence[Job]) -> None:
    prior = load_prior(request.file("dictionary"), request.settings(ImportSettings).patch_size)
    inpainter = Inpainter(request.settings(InpaintSettings), request.settings(StackSettings), prior)
    reading, nodata = request.settings(ReadSettings), request.settings(NodataSettings).nodata
    edit = Inpaint(inpainter, reading, request.settings(WriteSettings).dtype, nodata)
    run_edit(request, jobs, edit, _summarise)


@dataclass(frozen=True)
class Inpaint:
    """Fills what the job's mask marks, what is found, and whatever is not a finite number."""

    inpainter: Inpainter
    reading: ReadSettings
    dtype: str | None
    nodata: float | None

    def survey(self, image: ImageSource, job: Job, threads: int) -> Survey:
        layout = image.layout
        if not (job.mask_source or self.inpainter.settings.find or "float" in layout.dtype):
            raise InputError(
                "only a float image can mark missing pixels itself; give --mask, or --find dust"
            )
        pieces = self.inpainter.pieces(FilePlanes(image, self.reading, self.nodata))
        places = [piece.place for piece in pieces]
        join = partial(_join, places, layout, job.masks_written)
        return Survey(pieces, join=join, one_at_a_time=places[0].tile is not None)

    def edit(self, image: ImageSource, job: Job, piece: Piece, _: None, threads: int) -> Result:
        masks = job.masks_read

        def marks(number: int, region: Region) -> np.ndarray | None:
            if not masks:
                return None
            return read_mask(masks, image.layout, number, self.reading, region)

        planes, place = FilePlanes(image, self.reading, self.nodata), piece.place
        pixels, missing, given, doubt = self.inpainter.inpaint(planes, marks, piece, threads)
        alpha = planes.read_with_alpha(place.planes, place.outer)[1] if image.layout.alpha else None
        planes.keep_valid(pixels, given, self.dtype or image.layout.dtype)
        finding = {"missing": int(place.core(missing).sum()), "doubt": doubt}
        edited = Edited(parts_at(place, pixels, alpha), [finding])
        return edited, packed(place.core(missing)) if job.mask_target else None


def _join(
    places: list[Place], layout: Layout, masks: list[Path], results: Iterator[Result]
) -> Iterator[Edited]:
    """A mask is written before its last piece, so that no output appears without it.

    There is none, one for the whole image, or one for each file of a sequence.
    """
    axes = layout.stack_axes[len(masks) > 1 :] + "YX"
    sizes, due, marks = {axis: layout.size(axis) for axis in axes}, iter(masks), []
    for place, (edited, missing) in zip(places, results, strict=True):
        if missing is not None:
            number = place.planes[0] % (layout.plane_count // len(masks))
            marks.append((place._replace(planes=[number]), missing))
            if len(marks) == len(places) // len(masks):
                write_mask(next(due), sizes, marks, layout)
                marks = []
        yield edited


def _summarise(findings: list[Finding]) -> tuple[dict[str, Any], str]:
    fields, words = count_missing(findings)
    doubts = [finding["doubt"] for finding in findings if finding["doubt"]]
    return fields | {"warnings": list(dict.fromkeys(doubts))}, words
