"""Measuring an image, or a folder of them, against a reference, a plane at a time."""

import math
from collections import defaultdict
from dataclasses import asdict, astuple, dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dictlearn_cli.arrays import metrics
from dictlearn_cli.arrays.chunks import Chunk
from dictlearn_cli.batch.run import Listener
from dictlearn_cli.io.discovery import Input, find_inputs
from dictlearn_cli.io.formats import stem_of
from dictlearn_cli.io.images import ImageSource, Layout, open_image, write_picture
from dictlearn_cli.io.images.file_image import FileImage
from dictlearn_cli.io.images.matching import counterparts, gathered
from dictlearn_cli.io.streams import input_name
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.settings.trials import CompareSettings
from dictlearn_cli.settings.warning import warn

# A default peak this many times the reference's largest value inflates PSNR by 20 log₁₀ 4 = 12 dB.
_PEAK_TOO_HIGH = 4


class Pair(NamedTuple):
    """One plane (H, W, C) of both images."""

    reference: np.ndarray
    image: np.ndarray
    invalid: np.ndarray  # in either


@dataclass(frozen=True)
class Scores:
    """PSNR over the samples that are valid in both, and their mean SSIM. Alpha is not scored."""

    psnr: float
    ssim: float
    mse: float
    peak: float
    mean_shift: float  # the image's mean minus the reference's
    worst_plane_shift: float  # the same for the plane in which it is largest
    valid_share: float  # of the samples, those that were scored

    def __str__(self) -> str:
        return f"PSNR {self.psnr:.2f} dB (peak {self.peak:g})  SSIM {self.ssim:.4f}"

    def in_full(self) -> str:
        text = f"{self}  mean {self.mean_shift:+.3g}"
        if not math.isclose(self.worst_plane_shift, self.mean_shift):
            text += f" (worst plane {self.worst_plane_shift:+.3g})"
        if self.valid_share < 1:
            text += f"  ({100 * (1 - self.valid_share):.3g}% left out as invalid in one or both)"
        return text


@dataclass(frozen=True)
class Comparison:
    """What all pairs of images share."""

    settings: CompareSettings
    reading: ReadSettings
    nodata: float | None
    report: Listener


def compare_images(how: Comparison, reference: str, image: str, output: str | None) -> None:
    """With an `output`, it also draws them side by side."""
    scores = _compare(how, reference, image, output)
    text = scores.in_full() if output is None else f"{scores.in_full()}\n{output}"
    how.report.result(text, reference=reference, image=image, **asdict(scores), output=output)


def compare_folders(how: Comparison, references: str, images: str) -> None:
    """An image belongs to the reference of its name, or else of that name in another format."""
    wanted, offered = _images_in(references, images), _images_in(images, references)
    by_stem, unused, results = defaultdict(list), set(offered), []
    for image in offered:
        by_stem[stem_of(image.name)].append(image)
    for reference in wanted:
        matches = by_stem[stem_of(reference.name)]
        matches = [image for image in matches if image.name == reference.name] or matches
        unused -= set(matches)
        try:
            if len(matches) != 1:
                raise InputError(
                    f"{images} has {len(matches) or 'no'} images of its name; give it one"
                )
            results.append(scores := _compare(how, reference.path, matches[0].path, None))
        except InputError as error:
            how.report.failure(reference.path, str(error))
        else:
            record = {"reference": reference.path, "image": matches[0].path} | asdict(scores)
            how.report.result(f"{reference.name}  {scores.in_full()}", **record, output=None)
    for image in sorted(unused):
        warn("it has no reference of its name, so it is not compared", image.path)
    if results:
        means = Scores(*np.mean([astuple(scores) for scores in results], axis=0).tolist())
        worst = max((scores.worst_plane_shift for scores in results), key=abs)
        mean = replace(means, worst_plane_shift=worst)
        record = {"reference": references, "image": images, "images": len(results)} | asdict(mean)
        how.report.result(f"mean of {len(results)}  {mean.in_full()}", **record, output=None)


def _images_in(folder: str, other: str) -> list[Input]:
    """The images in `folder`, without those of `other`, which may lie inside it."""
    inside = Path(folder).resolve() in Path(other).resolve().parents
    return find_inputs([folder], exclude=other if inside else None)


def _compare(how: Comparison, first: Path | str, second: Path | str, output: str | None) -> Scores:
    settings, reading = how.settings, how.reading
    with open_image(first, reading) as reference, open_image(second, reading) as image:
        for each in (reference, image):
            how.report.detail(f"{each.path}: {each.layout.describe()}")
        _check_sizes(reference, image)
        truth, trial = (FileImage(one, reading, how.nodata) for one in (reference, image))
        scores = _score(truth, trial, settings.peak or _default_peak(truth))
        if {reference.layout.dtype, image.layout.dtype} == {"uint8", "uint16"}:
            warn(
                "one image has 8 bits and one 16; values are compared as they are",
                input_name(second),
            )
        if output is not None:
            from dictlearn_cli.tasks.side_by_side import draw_side_by_side  # Pillow loads slowly.

            planes = _pair(truth, trial, reference.layout.plane_count // 2)
            write_picture(output, draw_side_by_side(*planes, str(scores), settings.centre))
    return scores


def _score(reference: FileImage, image: FileImage, peak: float) -> Scores:
    # For each plane, a row of its mean shift, MSE and SSIM, and its number of valid samples.
    layout, rows, counts = reference.source.layout, [], []
    for index in range(layout.plane_count):
        first, second, invalid = _pair(reference, image, index)
        if count := invalid.size - np.count_nonzero(invalid):
            mask = invalid if count < invalid.size else None
            similarity = metrics.ssim(first, second, peak, mask)
            rows.append((*metrics.mean_errors(first, second, mask), similarity))
            counts.append(count)
    if not counts:
        names = " and ".join(input_name(each.source.path) for each in (reference, image))
        raise InputError(f"{names} have no pixel that is valid in both, so nothing is compared")
    shift, error, similarity = np.average(rows, axis=0, weights=counts).tolist()
    worst = max((row[0] for row in rows), key=abs)
    share = float(sum(counts) / (layout.plane_count * math.prod(reference.shape)))
    return Scores(metrics.psnr_of_error(error, peak), similarity, error, peak, shift, worst, share)


def _check_sizes(reference: ImageSource, image: ImageSource) -> None:
    layouts = reference.layout, image.layout
    extents = {(at.height, at.width, at.plane_count * at.channels) for at in layouts}
    if len(extents) > 1 or not counterparts(image.layout, reference.layout, 0):
        sizes = list(map(_size, layouts))
        raise InputError(
            f"{input_name(reference.path)} has {sizes[0]}, but {input_name(image.path)} has "
            f"{sizes[1]}; compare images of one size"
        )


def _size(layout: Layout) -> str:
    stack = "x".join(str(layout.size(axis)) for axis in layout.stack_axes if layout.size(axis) > 1)
    planes = f"{stack} planes of " if layout.plane_count > 1 else ""
    channels = f"{layout.channels} channel{'s' * (layout.channels > 1)}"
    return f"{planes}{layout.height}x{layout.width} pixels in {channels}"


def _default_peak(reference: FileImage) -> float:
    planes = (_plane(reference, index) for index in range(reference.source.layout.plane_count))
    valid = (pixels[~invalid] for pixels, invalid in planes)
    extremes = np.array([(values.min(), values.max()) for values in valid if values.size])
    peak, largest = metrics.default_peak(extremes), np.abs(extremes, dtype=float).max(initial=0)
    if 0 < _PEAK_TOO_HIGH * largest < peak:
        warn(
            f"it reaches only {largest:g}, so the peak of "
            f"{peak:g} flatters PSNR and SSIM; --peak gives another",
            input_name(reference.source.path),
            kind="peak too high",
        )
    return peak


def _plane(planes: FileImage, index: int) -> tuple[np.ndarray, np.ndarray]:
    """Its pixels, and which of them are invalid."""
    pixels = planes.read(Chunk([index]))
    return pixels.values[0], pixels.unknown[0]


def _pair(reference: FileImage, image: FileImage, index: int) -> Pair:
    """Plane `index` of the reference, whatever the order of the image's axes."""
    over = counterparts(image.source.layout, reference.source.layout, index)
    read = cache(partial(_plane, image))
    assert over is not None
    first, invalid = _plane(reference, index)
    return Pair(
        first,
        gathered(lambda at: read(at)[0], over),
        invalid | gathered(lambda at: read(at)[1], over),
    )
