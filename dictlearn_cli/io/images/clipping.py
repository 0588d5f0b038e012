"""Refusing a sample type that would clip or round away a picture's content.

Noise and ringing reach past black and white in any picture, and those may be clipped.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from dictlearn_cli.io.images.layout import Layout, RasterTile
from dictlearn_cli.io.images.samples import convert_samples
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.warning import warn

# These four are round guesses. Stricter ones would refuse more pictures that only overshoot.
FEWEST_LEVELS = 8  # A picture that is rounded to fewer is lost.
LEAST_RANGE_KEPT = 0.25  # So is one of whose range less is left, however noisy it is.
# How far past the limits values may lie, as shares of the range that is kept.
OVERSHOOT_OF_ANY_PIXEL, OVERSHOOT_OF_ONE_PERCENT = 0.5, 0.05
# Gaussian noise passes 6 σ in one pixel of 10⁹, and 3 σ in one of 740.
SIGMAS_OF_ANY_PIXEL, SIGMAS_OF_ONE_PERCENT = 6, 3
# The median absolute difference of two samples of Gaussian noise, in σ: √2 Φ⁻¹(3/4).
MEDIAN_DIFFERENCE = 0.954
SAMPLED_PIXELS = 2**16  # of each chunk, for percentiles: 655 lie beyond each


def refusing_lost_content(
    tiles: Iterable[RasterTile], path: Path | str, source: Layout, dtype: str, scale: float
) -> Iterator[RasterTile]:
    """Pass the tiles on, and raise at their end if `scale` times them does not fit `dtype`."""
    percentiles, sigma, has_nan, fractional = [], 0.0, False, scale != 1
    for tile in tiles:
        valid = np.isfinite(tile.pixels)
        if source.nodata is not None:
            valid &= tile.pixels != source.nodata
        if (values := tile.pixels[valid]).size:
            step = max(values.size // SAMPLED_PIXELS, 1) | 1  # Odd, to meet four channels in turn.
            sample = values[::step].astype(float)
            percentiles.append([values.min(), *np.percentile(sample, [1, 99]), values.max()])
            if (neighbours := values[source.channels :: step]).size:
                differences = np.abs(neighbours - sample[: neighbours.size])
                sigma = max(sigma, float(np.median(differences)) / MEDIAN_DIFFERENCE)
            fractional = fractional or bool((sample % 1).any())
        has_nan = has_nan or bool(np.isnan(tile.pixels.min()))
        del valid, values
        yield tile
        del tile  # Free it before the next one is computed.
    if has_nan:
        message = f"NaN becomes 0 in {dtype}; keep a float type, or inpaint it first"
        warn(message, path, kind="NaN lost")
    if not percentiles:
        return
    table = np.array(percentiles, float)
    marks = np.array([*table[:, :2].min(axis=0), *table[:, 2:].max(axis=0)])
    stored = convert_samples(marks, dtype, scale)
    levels = float(stored[-1]) - float(stored[0])
    # A flat field far from zero also has few levels, and loses only its noise.
    shrunk = scale != 1 or np.abs(marks).max() < FEWEST_LEVELS
    rounded_away = fractional and shrunk and np.ptp(marks) > 0 and levels < FEWEST_LEVELS
    if rounded_away or _is_clipped(marks * scale, sigma * scale, dtype):
        raise InputError(
            f"{path}: the values {marks[0]:.4g} to {marks[-1]:.4g} would become {stored[0]} to "
            f"{stored[-1]} in {dtype}; to keep the picture, write a .tif in the input's own type"
        )


def _is_clipped(marks: np.ndarray, sigma: float, dtype: str) -> bool:
    """`marks` are the minimum, the 1st and 99th percentiles, and the maximum."""
    limits = np.iinfo(dtype)
    clipped = np.clip(marks, float(limits.min), float(limits.max))
    kept = np.ptp(clipped)
    for_any = OVERSHOOT_OF_ANY_PIXEL * kept + SIGMAS_OF_ANY_PIXEL * sigma
    for_many = OVERSHOOT_OF_ONE_PERCENT * kept + SIGMAS_OF_ONE_PERCENT * sigma
    too_far = np.abs(marks - clipped) > np.array([for_any, for_many, for_many, for_any])
    return bool(too_far.any() or kept < LEAST_RANGE_KEPT * np.ptp(marks))
