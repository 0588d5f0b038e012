"""Refusing a sample type that would clip or round away a picture's content.

Noise and ringing reach past black and white in any picture, and those may be clipped.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from dictlearn_cli.io.images.layout import Layout, RasterTile
from dictlearn_cli.io.images.reading import ImageSource
from dictlearn_cli.io.images.samples import convert_samples
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.warning import warn

# These five are round guesses. Stricter ones would refuse more pictures that only overshoot.
MIN_LEVELS = 8  # A picture that is rounded to fewer is lost.
MIN_RANGE_KEPT = 0.25  # So is one of whose range less is left, however noisy it is.
# How far past the limits values may lie, as shares of the range that is kept.
OVERSHOOT_OF_ANY_PIXEL, OVERSHOOT_OF_ONE_PERCENT, OVERSHOOT_OF_RINGING = 0.5, 0.05, 1.0
# Many cameras store 12 bits in 16 without saying so. Scaled to 8 bits, 4095 becomes 4095 / 257.
TWELVE_BIT_WHITE = 16
# Gaussian noise passes 6 σ in one pixel of 10⁹, and 3 σ in one of 740.
SIGMAS_OF_ANY_PIXEL, SIGMAS_OF_ONE_PERCENT = 6, 3
# The median absolute difference of two samples of Gaussian noise, in σ: √2 Φ⁻¹(3/4).
MEDIAN_DIFFERENCE = 0.954
SAMPLED_PIXELS = 2**16  # of each tile, for percentiles: 655 lie beyond each


class _Range:
    """The values of an image that is seen tile by tile, without its invalid pixels."""

    def __init__(self, nodata: float | None) -> None:
        self._nodata = nodata
        # The minimum, the lowest 1st and highest 99th percentile of any tile, and the maximum.
        self.marks = np.array([np.inf, np.inf, -np.inf, -np.inf])
        self.sigma, self.has_nan, self.fractional = 0.0, False, False

    def add(self, pixels: np.ndarray) -> None:
        self.has_nan |= bool(np.isnan(pixels.min()))
        valid = np.isfinite(pixels)
        if self._nodata is not None:
            valid &= pixels != self._nodata
        if not (values := pixels[valid]).size:
            return
        step = max(values.size // SAMPLED_PIXELS, 1) | 1  # Odd, to meet four channels in turn.
        sample = values[::step].astype(float)
        low, high = np.percentile(sample, [1, 99])
        self.marks[:2] = np.minimum(self.marks[:2], [values.min(), low])
        self.marks[2:] = np.maximum(self.marks[2:], [high, values.max()])
        self.fractional |= bool((sample % 1).any())
        if (neighbours := values[pixels.shape[-1] :: step]).size:
            differences = np.abs(neighbours - sample[: neighbours.size])
            self.sigma = max(self.sigma, float(np.median(differences)) / MEDIAN_DIFFERENCE)

    def is_clipped(self, dtype: str, *, ringing: bool = False) -> bool:
        limits = np.iinfo(dtype)
        clipped = np.clip(self.marks, float(limits.min), float(limits.max))
        kept, excess = np.ptp(clipped), np.abs(self.marks - clipped)
        if ringing:
            allowed = OVERSHOOT_OF_RINGING * kept + SIGMAS_OF_ANY_PIXEL * self.sigma
            return bool(excess.max() > allowed)
        for_any = OVERSHOOT_OF_ANY_PIXEL * kept + SIGMAS_OF_ANY_PIXEL * self.sigma
        for_many = OVERSHOOT_OF_ONE_PERCENT * kept + SIGMAS_OF_ONE_PERCENT * self.sigma
        too_far = excess > np.array([for_any, for_many, for_many, for_any])
        return bool(too_far.any() or kept < MIN_RANGE_KEPT * np.ptp(self.marks))


def refusing_lost_content(
    tiles: Iterable[RasterTile],
    path: Path | str,
    layout: Layout,
    dtype: str,
    scale: float,
    source: ImageSource | None,
) -> Iterator[RasterTile]:
    """Pass the tiles on, and raise at their end if `scale` times them does not fit `dtype`.

    If their `source` does fit, more may be clipped: it is taken for the ringing of `deblur`.
    """
    result, original = _Range(layout.nodata), _Range(layout.nodata)
    for tile in tiles:
        result.add(tile.pixels)
        if source is not None and scale == 1:
            original.add(source.plane(tile.index, tile.region).pixels)
        yield tile
        del tile  # Free it before the next one is computed.
    if result.has_nan:
        message = f"NaN becomes 0 in {dtype}; keep a float type, or inpaint it first"
        warn(message, path, kind="NaN lost")
    low, *_, high = result.marks
    if low > high:  # No pixel is valid.
        return
    darkest, brightest = convert_samples(np.array([low, high]), dtype, scale).tolist()
    few_levels = low < high and brightest - darkest < MIN_LEVELS
    if scale != 1:
        lost = few_levels or (low < high and brightest <= TWELVE_BIT_WHITE)
    else:
        # A flat field far from zero also has few levels, and loses only its noise.
        rounded = few_levels and result.fractional and max(-low, high) < MIN_LEVELS
        source_fits = np.isfinite(original.marks).all() and not original.is_clipped(dtype)
        lost = rounded or result.is_clipped(dtype, ringing=bool(source_fits))
    if lost:
        raise InputError(
            f"{path}: the values {low:.5g} to {high:.5g} would become {darkest} to {brightest} "
            f"in {dtype}; to keep the picture, write a .tif in the input's own type"
        )
