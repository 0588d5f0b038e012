"""Measuring an image, or a folder of them, against a reference, a plane at a time."""

from collections import defaultdict
from dataclasses import asdict, astuple, dataclass, replace
from pathlib import Path, PurePosixPath

import numpy as np

from dictlearn_cli.arrays import metrics
from dictlearn_cli.batch.planning import refuse_overwriting
from dictlearn_cli.batch.request import Request
from dictlearn_cli.io.discovery import Input, find_inputs
from dictlearn_cli.io.formats import is_zarr
from dictlearn_cli.io.images import ImageSource, Layout, open_image, write_picture
from dictlearn_cli.io.streams import input_name
from dictlearn_cli.settings.errors import InputError, SettingsError
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.settings.trials import CompareSettings

# A default peak of more than this many times the reference's largest value flatters by 12 dB.
_FLATTERING = 4


@dataclass(frozen=True)
class Scores:
    """PSNR over all samples, and the mean SSIM of the planes. Alpha does not count."""

    psnr: float
    ssim: float
    mse: float
    peak: float
    mean_shift: float  # the image's mean less the reference's
    worst_plane_shift: float  # the same for the plane in which it is largest

    def __str__(self) -> str:
        return f"PSNR {self.psnr:.2f} dB (peak {self.peak:g})  SSIM {self.ssim:.4f}"

    def in_full(self) -> str:
        worst = f" (worst plane {self.worst_plane_shift:+.3g})"
        return f"{self}  mean {self.mean_shift:+.3g}" + worst * (
            self.worst_plane_shift != self.mean_shift
        )


def compare_files(request: Request) -> None:
    paths, output = request.arguments, request.file("output")
    folders = [Path(path).is_dir() and not is_zarr(Path(path)) for path in paths.values()]
    if not any(folders):
        if output is not None:
            refuse_overwriting([output], [*paths.values(), *request.reads])
        scores = _compare(request, paths["reference"], paths["image"], output)
        text = scores.in_full() if output is None else f"{scores.in_full()}\n{output}"
        request.report.result(text, **paths, **asdict(scores), output=output)
    elif not all(folders):
        raise SettingsError("one of the two is a folder; compare two images, or two folders")
    elif output is not None:
        raise SettingsError("output draws one pair of images; name two files, or leave it out")
    else:
        _compare_folders(request, paths["reference"], paths["image"])


def _compare_folders(request: Request, references: str, images: str) -> None:
    """An image belongs to the reference of its name, or else of that name in another format."""
    wanted, offered = _images_in(references, images), _images_in(images, references)
    by_stem, unused, results = defaultdict(list), set(offered), []
    for image in offered:
        by_stem[_stem(image)].append(image)
    for reference in wanted:
        alike = by_stem[_stem(reference)]
        alike = [image for image in alike if image.name == reference.name] or alike
        unused -= set(alike)
        try:
            if len(alike) != 1:
                raise InputError(
                    f"{images} has {len(alike) or 'no'} images of its name; give it one"
                )
            results.append(scores := _compare(request, reference.path, alike[0].path, None))
        except InputError as error:
            request.report.failure(reference.path, str(error))
        else:
            record = {"reference": reference.path, "image": alike[0].path} | asdict(scores)
            request.report.result(f"{reference.name}  {scores.in_full()}", **record, output=None)
    for image in sorted(unused):
        request.report.warn(f"{image.path} has no reference of its name, so it is not compared")
    if results:
        means = Scores(*np.mean([astuple(scores) for scores in results], axis=0).tolist())
        worst = max((scores.worst_plane_shift for scores in results), key=abs)
        mean = replace(means, worst_plane_shift=worst)
        record = {"reference": references, "image": images, "images": len(results)} | asdict(mean)
        request.report.result(f"mean of {len(results)}  {mean.in_full()}", **record, output=None)


def _images_in(folder: str, other: str) -> list[Input]:
    """Without those of the `other` folder, which may lie inside it."""
    inside = Path(folder).resolve() in Path(other).resolve().parents
    return find_inputs([folder], exclude=other if inside else None)


def _stem(found: Input) -> PurePosixPath:
    return PurePosixPath(found.name).with_suffix("")


def _compare(request: Request, first: Path | str, second: Path | str, output: str | None) -> Scores:
    settings, reading = request.settings(CompareSettings), request.settings(ReadSettings)
    with open_image(first, reading) as reference, open_image(second, reading) as image:
        for each in (reference, image):
            request.report.detail(f"{each.path}: {each.layout.describe()}")
        _check_sizes(reference, image)
        scores = _score(reference, image, settings.peak or _default_peak(request, reference))
        if {reference.layout.dtype, image.layout.dtype} == {"uint8", "uint16"}:
            request.report.warn("one image has 8 bits and one 16; values are compared as they are")
        if output is not None:
            from dictlearn_cli.tasks.side_by_side import draw_side_by_side  # Pillow loads slowly.

            middle = reference.layout.plane_count // 2
            planes = reference.plane(middle).pixels, image.plane(middle).pixels
            write_picture(output, draw_side_by_side(*planes, str(scores), settings.centre))
    return scores


def _score(reference: ImageSource, image: ImageSource, peak: float) -> Scores:
    errors, similarities, shifts = [], [], []
    for index in range(reference.layout.plane_count):
        planes = _finite_plane(reference, index), _finite_plane(image, index)
        errors.append(metrics.mean_squared_error(*planes))
        similarities.append(metrics.ssim(*planes, peak))
        shifts.append(float(planes[1].mean(dtype=float) - planes[0].mean(dtype=float)))
    error, similarity, shift = np.mean([errors, similarities, shifts], axis=1).tolist()
    psnr = metrics.psnr_of_error(error, peak)
    return Scores(psnr, similarity, error, peak, shift, max(shifts, key=abs))


def _check_sizes(reference: ImageSource, image: ImageSource) -> None:
    sizes = [_size(each.layout) for each in (reference, image)]
    if sizes[0] != sizes[1]:
        raise InputError(
            f"{input_name(reference.path)} has {sizes[0]}, but {input_name(image.path)} has "
            f"{sizes[1]}; compare images of one size"
        )


def _size(layout: Layout) -> str:
    planes = f"{layout.plane_count} planes of " if layout.plane_count > 1 else ""
    channels = f"{layout.channels} channel{'s' * (layout.channels > 1)}"
    return f"{planes}{layout.height}x{layout.width} pixels in {channels}"


def _default_peak(request: Request, reference: ImageSource) -> float:
    planes = (_finite_plane(reference, index) for index in range(reference.layout.plane_count))
    ends = np.array([(plane.min(), plane.max()) for plane in planes])
    peak, largest = metrics.default_peak(ends), np.abs(ends, dtype=float).max()
    if 0 < _FLATTERING * largest < peak:
        request.report.warn(
            f"{input_name(reference.path)} reaches only {largest:g}, so the peak of {peak:g} "
            "flatters PSNR and SSIM; --peak gives another"
        )
    return peak


def _finite_plane(image: ImageSource, index: int) -> np.ndarray:
    pixels = image.plane(index).pixels
    if not np.isfinite(pixels).all():
        raise InputError(
            f"{input_name(image.path)}: it holds NaN or infinity; fill those with dictlearn inpaint"
        )
    return pixels
