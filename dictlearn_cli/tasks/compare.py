"""Measuring an image against a reference, a plane at a time."""

from dataclasses import asdict, dataclass

import numpy as np

from dictlearn_cli.arrays import metrics
from dictlearn_cli.batch.planning import refuse_overwriting
from dictlearn_cli.batch.request import Request
from dictlearn_cli.io.images import ImageSource, Layout, open_image, write_picture
from dictlearn_cli.io.streams import input_name
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.settings.trials import CompareSettings


def compare_files(request: Request) -> None:
    settings, reading = request.settings(CompareSettings), request.settings(ReadSettings)
    paths, output = request.arguments, request.file("output")
    if output is not None:
        refuse_overwriting([output], [*paths.values(), *request.reads])
    with (
        open_image(paths["reference"], reading) as reference,
        open_image(paths["image"], reading) as image,
    ):
        for each in (reference, image):
            request.report.detail(f"{each.path}: {each.layout.describe()}")
        scores = score(reference, image, settings.peak)
        types = {reference.layout.dtype, image.layout.dtype}
        if types == {"uint8", "uint16"}:
            request.report.warn("one image has 8 bits and one 16; values are compared as they are")
        if output is not None:
            from dictlearn_cli.tasks.side_by_side import (
                draw_side_by_side,
            )  # Pillow is slow to load.

            middle = reference.layout.plane_count // 2
            planes = reference.plane(middle).pixels, image.plane(middle).pixels
            write_picture(output, draw_side_by_side(*planes, str(scores), settings.centre))
    text = str(scores) if output is None else f"{scores}\n{output}"
    request.report.result(text, **paths, **asdict(scores), output=output)


@dataclass(frozen=True)
class Scores:
    """PSNR over all samples, and the mean SSIM of the planes. Alpha does not count."""

    psnr: float
    ssim: float
    mse: float
    peak: float

    def __str__(self) -> str:
        return f"PSNR {self.psnr:.2f} dB (peak {self.peak:g})  SSIM {self.ssim:.4f}"


def score(reference: ImageSource, image: ImageSource, peak: float | None) -> Scores:
    """Compare two open images of one size."""
    sizes = [_size(each.layout) for each in (reference, image)]
    if sizes[0] != sizes[1]:
        raise InputError(
            f"{input_name(reference.path)} has {sizes[0]}, but {input_name(image.path)} has "
            f"{sizes[1]}; compare images of one size"
        )
    peak = peak or _default_peak(reference)
    errors, similarities = [], []
    for index in range(reference.layout.plane_count):
        planes = _finite_plane(reference, index), _finite_plane(image, index)
        errors.append(metrics.mean_squared_error(*planes))
        similarities.append(metrics.ssim(*planes, peak))
    error = float(np.mean(errors))
    return Scores(metrics.psnr_of_error(error, peak), float(np.mean(similarities)), error, peak)


def _size(layout: Layout) -> str:
    planes = f"{layout.plane_count} planes of " if layout.plane_count > 1 else ""
    channels = f"{layout.channels} channel{'s' * (layout.channels > 1)}"
    return f"{planes}{layout.height}x{layout.width} pixels in {channels}"


def _default_peak(reference: ImageSource) -> float:
    planes = (_finite_plane(reference, index) for index in range(reference.layout.plane_count))
    return metrics.default_peak(np.array([(plane.min(), plane.max()) for plane in planes]))


def _finite_plane(image: ImageSource, index: int) -> np.ndarray:
    pixels = image.plane(index).pixels
    if not np.isfinite(pixels).all():
        raise InputError(
            f"{input_name(image.path)}: it holds NaN or infinity; fill those with dictlearn inpaint"
        )
    return pixels
