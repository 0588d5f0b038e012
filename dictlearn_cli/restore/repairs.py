"""What is taken out of a picture before its noise is: salt and pepper, and then stripes.

Either would mislead the estimate of the noise, so that is made without them.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dictlearn_cli.arrays.image import Pixels
from dictlearn_cli.noise.estimate import NoiseEstimate
from dictlearn_cli.noise.impulses import impulses
from dictlearn_cli.restore.channels import as_floats
from dictlearn_cli.restore.smooth_fill import smooth_fill
from dictlearn_cli.restore.stripes import destriped_planes
from dictlearn_cli.settings.restoration import DenoiseSettings


class Repaired(NamedTuple):
    pixels: Pixels  # Impulses are interpolated, and count as invalid, since they have no noise.
    noise: NoiseEstimate
    impulses: int = 0  # how many pixels
    stripes: float = 0  # their RMS


def repaired(
    pixels: Pixels, settings: DenoiseSettings, estimate: Callable[[Pixels], NoiseEstimate]
) -> Repaired:
    """`estimate` gives the noise of pixels. The arrays that are passed do not change."""
    count, stripes = 0, 0.0
    if (
        settings.mending != "keep"
        and (marks := impulses(pixels.values, pixels.invalid)) is not None
    ):
        count, left_out = int(marks.any(axis=-1).sum()), marks | pixels.unknown
        pixels = Pixels(_interpolated(pixels.values, marks, left_out), left_out)
    noise = estimate(pixels)
    if removes_stripes(settings, noise):
        values, stripes = destriped_planes(*pixels[:2], noise.period, bool(settings.destripe))
        if stripes:
            pixels = Pixels(values, pixels.invalid)
            noise = estimate(pixels)
    return Repaired(pixels, noise, count, stripes)


def removes_stripes(settings: DenoiseSettings, noise: NoiseEstimate) -> bool:
    """A picture without noise came from no sensor, so unless told, its lines are its own."""
    if settings.destripe is None:
        return settings.strength > 0 and any(group.noise for group in noise.groups)
    return settings.destripe


def _interpolated(values: np.ndarray, marks: np.ndarray, unknown: np.ndarray) -> np.ndarray:
    out = as_floats(values)
    for plane, its_marks, gaps in zip(out, marks, unknown, strict=True):
        if its_marks.any() and not gaps.all(axis=(0, 1)).any():
            # `smooth_fill` works in float32, so the values are brought to a range of one.
            low, span = plane[~gaps].min(), np.ptp(plane[~gaps]) or 1
            filled = smooth_fill((np.where(gaps, low, plane) - low) / span, gaps)
            plane[its_marks] = low + span * filled[its_marks].astype(out.dtype)
    return out
