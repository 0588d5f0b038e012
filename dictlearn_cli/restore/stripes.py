"""Destriping: subtracting the offsets that a sensor adds to whole rows and columns."""

import numpy as np

from dictlearn_cli.noise.defects import stripes
from dictlearn_cli.noise.validity import constant_regions, invalid_pixels
from dictlearn_cli.restore.channels import as_floats


def destriped(pixels: np.ndarray, invalid: np.ndarray | None, period: int) -> np.ndarray:
    """Floats (..., H, W, C). Each plane, channel and site of a mosaic has offsets of its own."""
    out, gaps = as_floats(pixels), invalid_pixels(pixels, invalid)
    for *plane, channel, y, x in np.ndindex(*pixels.shape[:-3], pixels.shape[-1], period, period):
        at = *plane, slice(y, None, period), slice(x, None, period), channel
        fixed = gaps[at] | constant_regions(out[at][..., None])[..., 0]
        out[at] -= np.where(fixed, 0, stripes(np.where(fixed, np.nan, out[at].astype(float))))
    return out
