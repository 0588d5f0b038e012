"""Scoring an image against a reference, a plane at a time."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dictlearn_cli.arrays import metrics
from dictlearn_cli.arrays.chunks import Chunk
from dictlearn_cli.io.images import ImageSource, Layout, open_image
from dictlearn_cli.io.images.file_image import FileImage
from dictlearn_cli.io.images.matching import counterparts, gathered
from dictlearn_cli.io.streams import input_name
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.settings.warning import warn
from dictlearn_cli.tasks.review.panels import display_range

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
        return self._briefly(f"peak {self.peak:g}")

    def _briefly(self, peak: str) -> str:
        return f"PSNR {self.psnr:.2f} dB ({peak})  SSIM {self.ssim:.4f}"

    def in_full(self, *, peaks_differ: bool = False) -> str:
        """For a mean of several images, whose peaks may differ."""
        text = self._briefly("peaks differ") if peaks_differ else str(self)
        text += f"  mean {self.mean_shift:+.3g}"
        if not math.isclose(self.worst_plane_shift, self.mean_shift):
            text += f" (worst plane {self.worst_plane_shift:+.3g})"
        if self.valid_share < 1:
            text += f"  ({100 * (1 - self.valid_share):.3g}% left out as invalid in one or both)"
        return text


@contextmanager
def open_pair(
    first: Path | str, second: Path | str, reading: ReadSettings, nodata: float | None
) -> Iterator[tuple[FileImage, FileImage]]:
    """A reference and an image of the same size."""
    with open_image(first, reading) as reference, open_image(second, reading) as image:
        _check_sizes(reference, image)
        yield FileImage(reference, reading, nodata), FileImage(image, reading, nodata)


def score_pair(
    reference: FileImage, image: FileImage, peak: float | None
) -> tuple[Scores, list[float]]:
    """The scores, and each plane's RMS difference as a share of the range in which it is shown."""
    if {reference.source.layout.dtype, image.source.layout.dtype} == {"uint8", "uint16"}:
        message = "one image has 8 bits and one 16; values are compared as they are"
        warn(message, input_name(image.source.path))
    peak, changes = peak or _default_peak(reference), [0.0] * reference.source.layout.plane_count
    # For each plane, a row of its mean shift, MSE and SSIM, and its number of valid samples.
    layout, rows, counts = reference.source.layout, [], []
    for index in range(layout.plane_count):
        first, second, invalid = read_pair(reference, image, index)
        if count := invalid.size - np.count_nonzero(invalid):
            mask = invalid if count < invalid.size else None
            similarity = metrics.ssim(first, second, peak, mask)
            rows.append((*metrics.mean_errors(first, second, mask), similarity))
            counts.append(count)
            low, high = display_range(first, invalid)
            changes[index] = math.sqrt(rows[-1][1]) / (high - low or peak or 1)
    if not counts:
        names = " and ".join(input_name(each.source.path) for each in (reference, image))
        raise InputError(f"{names} have no pixel that is valid in both, so nothing is compared")
    shift, error, similarity = np.average(rows, axis=0, weights=counts).tolist()
    worst = max((row[0] for row in rows), key=abs)
    share = float(sum(counts) / (layout.plane_count * math.prod(reference.shape)))
    psnr = metrics.psnr_of_error(error, peak)
    return Scores(psnr, similarity, error, peak, shift, worst, share), changes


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


def read_pair(reference: FileImage, image: FileImage, index: int) -> Pair:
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
