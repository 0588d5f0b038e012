"""Measuring an image against a reference, a plane at a time."""

from dataclasses import dataclass

import numpy as np

from dictlearn_cli.arrays import metrics
from dictlearn_cli.io.images import Image, Layout
from dictlearn_cli.io.streams import input_name
from dictlearn_cli.settings.errors import InputError


@dataclass(frozen=True)
class Scores:
    """PSNR over all samples, and the mean SSIM of the planes. Alpha does not count."""

    psnr: float
    ssim: float
    mse: float
    peak: float

    def __str__(self) -> str:
        return f"PSNR {self.psnr:.2f} dB (peak {self.peak:g})  SSIM {self.ssim:.4f}"


def score(reference: Image, image: Image, peak: float | None) -> Scores:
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


def _default_peak(reference: Image) -> float:
    planes = (_finite_plane(reference, index) for index in range(reference.layout.plane_count))
    return metrics.default_peak(np.array([(plane.min(), plane.max()) for plane in planes]))


def _finite_plane(image: Image, index: int) -> np.ndarray:
    pixels = image.plane(index).pixels
    if not np.isfinite(pixels).all():
        raise InputError(
            f"{input_name(image.path)}: it holds NaN or infinity; fill those with dictlearn inpaint"
        )
    return pixels
