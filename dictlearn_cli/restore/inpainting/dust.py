"""Finding specks and hairline scratches: hysteresis thresholding of the dust detector's output."""

from collections.abc import Iterable

import numpy as np
from scipy import ndimage

from dictlearn_cli.arrays.image import Pixels
from dictlearn_cli.arrays.tiles import tiles
from dictlearn_cli.compute.parallel import map_in_order
from dictlearn_cli.restore.inpainting.dust_detector import REACH, log_odds
from dictlearn_cli.restore.inpainting.surroundings import Scale
from dictlearn_cli.restore.smooth_fill import smooth_fill

# In log odds. A mark is a connected area above LIKELY that is above SURE somewhere, as in Canny's
# edge detector. Both were chosen on simulated dust, to keep false marks rare on clean photographs.
SURE, LIKELY = 3.5, -0.5
# Sensitivity moves SURE over this many log odds. A round guess.
_SENSITIVITY_SPAN = 8
# The share of the pixels at each end that does not count toward the picture's range. A round guess:
# more ignores more outliers, and more of the true highlights.
_EXTREMES = 1e-4
# Tiles this small keep the network's layers in the cache.
_SIDE = 192
# The outermost pixels start no mark, since a line there is usually the picture's frame.
_FRAME = 1


def _brightness(pixels: np.ndarray, unknown: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean of the channels, and where any of them is unknown. Both are (H, W, 1)."""
    gaps = np.asarray(unknown.any(axis=2, keepdims=True))
    return np.mean(np.where(gaps, 0, pixels), axis=2, keepdims=True, dtype=float), gaps


def brightness_range(regions: Iterable[Pixels]) -> Scale | None:
    """That of a whole plane. By its own range, a region of sky would have its grain magnified."""
    ends = []
    for region in regions:
        grey, gaps = _brightness(region.values[0], region.unknown[0])
        if not gaps.all():
            ends += [*np.quantile(grey[~gaps], [_EXTREMES, 1 - _EXTREMES], method="nearest")]
    return Scale.of(np.array(ends), np.zeros(len(ends), bool), 0) if ends else None


def find_dust(
    pixels: np.ndarray,
    unknown: np.ndarray,
    sensitivity: float,
    threads: int,
    brightness: Scale | None = None,
) -> np.ndarray:
    """The damaged pixels (H, W, 1) of a picture (H, W, C), whose `unknown` values are ignored.

    A region of a larger picture is given that picture's range of `brightness`.
    """
    grey, gaps = _brightness(pixels, unknown)
    if gaps.all():
        return ~gaps
    brightness = brightness or Scale.of(grey, gaps, _EXTREMES)
    grey = smooth_fill(brightness.apply(grey).clip(0, 1), gaps)
    odds, every = np.empty_like(grey), list(tiles(grey.shape, _SIDE, REACH))
    found = map_in_order(lambda tile: log_odds(grey[tile.outer][..., 0]), every, threads)
    for tile, its in zip(every, found, strict=True):
        odds[tile.inner] = its[..., None][tile.core]
    marks, count = ndimage.label((odds > LIKELY) & ~gaps, np.ones((3, 3, 3)))
    inside = np.s_[_FRAME:-_FRAME, _FRAME:-_FRAME]
    sure = SURE + _SENSITIVITY_SPAN * (0.5 - sensitivity)
    is_sure = np.bincount(marks[inside][odds[inside] > sure], minlength=count + 1) > 0
    return is_sure[marks] & (marks > 0)
