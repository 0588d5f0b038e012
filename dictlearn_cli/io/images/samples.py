"""Converting between sample types."""

from collections.abc import Iterator

import numpy as np

from dictlearn_cli.arrays.nodata import level_beside

# Rounding works on bands of about this many samples, so that it needs no copy of a large plane.
# A round figure: a band of floats then fits a processor's cache.
BAND_SAMPLES = 2**18


def convert_samples(pixels: np.ndarray, dtype: str, scale: float = 1.0) -> np.ndarray:
    """`scale * pixels` as a contiguous array. For integers: rounded, clipped, and 0 for NaN."""
    if scale == 1 and (pixels.dtype == dtype or np.dtype(dtype).kind == "f"):
        return np.ascontiguousarray(pixels, dtype)
    if np.dtype(dtype).kind == "f":
        return np.ascontiguousarray(pixels * scale, dtype)
    limits = np.iinfo(dtype)
    # The float nearest to the largest 64-bit integer lies above it, and would wrap around.
    highest = limits.max if limits.bits < 64 else np.nextafter(float(limits.max), 0)
    working = np.float32 if pixels.dtype == np.float32 and limits.bits <= 16 else np.float64
    converted = np.empty(pixels.shape, dtype)
    rows = max(1, BAND_SAMPLES // pixels[0].size)
    for start in range(0, len(pixels), rows):
        band = np.multiply(pixels[start : start + rows], scale, dtype=working)
        np.clip(np.rint(band, out=band), limits.min, highest, out=band)
        band[np.isnan(band)] = 0
        converted[start : start + rows] = band
    return converted


def in_bands(values: np.ndarray) -> Iterator[np.ndarray]:
    """A long flat array, in parts of the shape (1, n)."""
    return (values[None, at : at + BAND_SAMPLES] for at in range(0, len(values), BAND_SAMPLES))


def keep_nodata_apart(
    converted: np.ndarray, pixels: np.ndarray, before: float, after: float | None
) -> np.ndarray:
    """Move by one level the integers that only rounding or clipping has made equal to nodata."""
    if converted.dtype.kind == "f" or after is None:
        return converted
    valid = ~np.isnan(pixels) & (pixels != before)
    if not (collided := valid & (converted == after)).any():
        return converted
    moved = level_beside(int(after), pixels, converted.dtype)
    return np.where(collided, moved, converted).astype(converted.dtype)
