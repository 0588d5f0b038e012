"""Denoising as an edit of files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import median, mode
from typing import Any

import numpy as np

from dictlearn_cli.batch.edits import Edited, Finding, Survey
from dictlearn_cli.batch.planning import Job
from dictlearn_cli.batch.request import Request
from dictlearn_cli.compute.devices import namespace_for
from dictlearn_cli.io import images
from dictlearn_cli.io.images import ImageSource, Layout, Slab
from dictlearn_cli.io.priors import load_prior
from dictlearn_cli.restore.pieces import Denoiser, Piece
from dictlearn_cli.restore.rounding import keep_light
from dictlearn_cli.restore.stacks.windows import cross_fade
from dictlearn_cli.settings.coding import DeviceSettings
from dictlearn_cli.settings.files import ReadSettings, WriteSettings
from dictlearn_cli.settings.patches import ImportSettings
from dictlearn_cli.settings.restoration import DenoiseSettings
from dictlearn_cli.settings.run import ClusterSettings
from dictlearn_cli.settings.stacks import StackSettings
from dictlearn_cli.settings.validity import NodataSettings
from dictlearn_cli.tasks.editing import run_edit
from dictlearn_cli.tasks.planes import FilePlanes

# The planes (N, H, W, C) of a piece, with any alpha as a last channel, and what was found in them.
Result = tuple[np.ndarray, Finding]


def denoise_files(request: Request, jobs: Sequence[Job]) -> None:
    device = request.settings(DeviceSettings).device
    if request.settings(ClusterSettings).scheduler is None:
        namespace_for(device)  # A missing GPU is an error before any work.
    prior = load_prior(request.file("dictionary"), request.settings(ImportSettings).patch_size)
    edit = Denoise(
        Denoiser(request.settings(DenoiseSettings), request.settings(StackSettings), prior, device),
        request.settings(ReadSettings),
        request.settings(WriteSettings).dtype,
        request.settings(NodataSettings).nodata,
    )
    run_edit(request, jobs, edit, _summarise)


@dataclass(frozen=True)
class Denoise:
    denoiser: Denoiser
    reading: ReadSettings
    dtype: str | None
    nodata: float | None

    def survey(self, image: ImageSource, job: Job, threads: int) -> Survey:
        """The output records the noise of the first piece. If that is all, it is read just once."""
        planes, read = self._planes(image, job), None
        pieces = self.denoiser.pieces(planes)
        first, volumes = pieces[0], self.denoiser.prior.axes == 3
        if (found := first.stack.found if first.stack else first.found) is None:
            read = planes.read_with_alpha(first.window.planes)
            found = self.denoiser.look(read[0], planes.colour)
            pieces[0] = first._replace(found=found)
        return Survey(
            pieces,
            shared=read if len(pieces) == 1 else None,
            found={"noise": found.describe()},
            join=partial(_join_regions if first.tile else _join, pieces, image.layout, volumes),
            one_at_a_time=any(piece.stack or piece.tile for piece in pieces),
        )

    def edit(self, image: ImageSource, job: Job, piece: Piece, read: Any, threads: int) -> Result:
        planes = self._planes(image, job)
        pixels, alpha = read or planes.read_with_alpha(piece.window.planes, piece.place.outer)
        out, finding = self.denoiser.denoise(pixels, piece, image.layout.colour, threads)
        if np.dtype(dtype := self.dtype or image.layout.dtype).kind != "f":
            corner, doubts = piece.place.corner, dict.fromkeys(finding.get("doubts", ()))
            for number, plane, noisy in zip(piece.window.planes, out, pixels.values, strict=True):
                plane[:], doubt = keep_light(plane, noisy, corner=corner, plane=number)
                doubts |= {doubt: None} if doubt else {}
            finding |= {"doubts": list(doubts)} if doubts else {}
            planes.keep_valid(out, pixels.values, dtype)
        out = out if alpha is None else np.concatenate([out, alpha], axis=3)
        return piece.place.core(out), finding

    def _planes(self, image: ImageSource, job: Job) -> FilePlanes:
        return FilePlanes(image, self.reading, self.nodata, job.masks_read)


def _join(
    pieces: list[Piece], layout: Layout, volumes: bool, results: Iterator[Result]
) -> Iterator[Edited]:
    """Whole planes in order, with a finding for each; or one for each volume."""
    findings: dict[int, Finding] = {}

    def planes(piece: Piece, result: Result) -> np.ndarray:
        findings.update(dict.fromkeys(piece.window.planes[: 1 if volumes else None], result[1]))
        return result[0]

    for number, plane in cross_fade([one.window for one in pieces], map(planes, pieces, results)):
        yield Edited([_slab(plane, layout)], [findings.pop(number)] if number in findings else [])


def _join_regions(
    pieces: list[Piece], layout: Layout, _volumes: bool, results: Iterator[Result]
) -> Iterator[Edited]:
    """Each region in its place. The last of a plane brings the finding of them all."""
    findings = []
    for at, (piece, ([pixels], finding)) in enumerate(zip(pieces, results, strict=True)):
        findings.append(finding)
        whole = []
        if at + 1 == len(pieces) or pieces[at + 1].window != piece.window:
            whole, findings = [_merged(findings)], []
        number, slab = piece.window.planes[0], _slab(pixels, layout)
        yield Edited([images.Piece(number, piece.place.region, slab.pixels, slab.alpha)], whole)


def _slab(plane: np.ndarray, layout: Layout) -> Slab:
    return (
        Slab(plane[..., :-1], plane[..., -1:].astype(layout.dtype)) if layout.alpha else Slab(plane)
    )


def _merged(findings: list[Finding]) -> Finding:
    totals = {
        "hot_pixels": sum(finding.get("hot_pixels", 0) for finding in findings),
        "doubts": _doubts(findings),
    }
    return findings[0] | {key: total for key, total in totals.items() if total}


def _doubts(findings: list[Finding]) -> list[str]:
    return list(dict.fromkeys(doubt for one in findings for doubt in one.get("doubts", ())))


def _summarise(noise: list[Finding]) -> tuple[dict[str, Any], str]:
    """The commonest model and each channel's median level, beside what each plane showed."""
    model = mode(part["model"] for part in noise)
    sigma = [median(levels) for levels in zip(*(part["sigma"] for part in noise), strict=True)]
    together = any(part.get("stack") for part in noise)
    words = f"{model} noise, sigma {', '.join(f'{level:.4g}' for level in sigma)}"
    if len(noise) > 1:
        words += "; neighbouring planes together" if together else "; each alone"
    fields = {"model": model, "sigma": sigma, "noise": noise, "stack": together}
    return fields | {"warnings": _doubts(noise)}, words
