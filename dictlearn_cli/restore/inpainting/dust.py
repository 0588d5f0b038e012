"""Finding specks and hairline scratches: hysteresis thresholding of the dust detector's output."""

import numpy as np
from scipy import ndimage

from dictlearn_cli.arrays.tiles import tiles
from dictlearn_cli.compute.parallel import map_in_order
from dictlearn_cli.restore.inpainting.dust_detector import REACH, log_odds
from dictlearn_cli.restore.inpainting.surroundings import Scale
from dictlearn_cli.restore.smooth_fill import smooth_fill

# In log odds. A mark is a connected area above LIKELY that is above SURE somewhere, as in Canny's
# edge detector. Both were chosen on simulated dust, to keep false marks rare on clean photographs.
SURE, LIKELY = 3.5, -0.5
# The share of the pixels at each end that does not count toward the picture's range. A round guess:
# more ignores more outliers, and more of the true highlights.
_EXTREMES = 1e-4
# Tiles this small keep the network's layers in the cache.
_SIDE = 192
# The outermost pixels start no mark, since a line there is usually the picture's frame.
_FRAME = 1


def find_dust(pixels: np.ndarray, unknown: np.ndarray, threads: int) -> np.ndarray:
    """The damaged pixels (H, W, 1) of a picture (H, W, C), whose `unknown` values are ignored."""
    gaps = np.asarray(unknown.any(axis=2, keepdims=True))
    if gaps.all():
        return ~gaps
    grey = np.mean(np.where(gaps, 0, pixels), axis=2, keepdims=True, dtype=float)
    grey = smooth_fill(Scale.of(grey, gaps, _EXTREMES).apply(grey).clip(0, 1), gaps)
    odds, every = np.empty_like(grey), list(tiles(grey.shape, _SIDE, REACH))
    found = map_in_order(lambda tile: log_odds(grey[tile.outer][..., 0]), every, threads)
    for tile, its in zip(every, found, strict=True):
        odds[tile.inner] = its[..., None][tile.core]
    marks, count = ndimage.label((odds > LIKELY) & ~gaps, np.ones((3, 3, 3)))
    inside = np.s_[_FRAME:-_FRAME, _FRAME:-_FRAME]
    is_sure = np.bincount(marks[inside][odds[inside] > SURE], minlength=count + 1) > 0
    return is_sure[marks] & (marks > 0)
