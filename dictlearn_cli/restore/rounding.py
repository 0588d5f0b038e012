"""Rounding that keeps local means.

A denoised picture is smooth, so plain rounding moves whole areas the same way: 0.2 photons a pixel
become none at all. Thresholds that differ from pixel to pixel round one in five of them up.
"""

import numpy as np

from dictlearn_cli.restore.light import block_sums

# The share of the light that plain rounding may move from one area to another.
_MOST_MOVED = 0.01
_AREA = 16
_BAND_SAMPLES = 2**18
# Steps along planes, rows and columns that spread the thresholds evenly over any small area.
_STEPS = 0.6180339887, 0.7548776662, 0.5698402910
DITHERED = (
    "whole numbers are too coarse for the result, so it is dithered to keep its local means; "
    "--dtype float32 is better"
)


def keep_light(
    denoised: np.ndarray, noisy: np.ndarray, *, corner: tuple[int, int] = (0, 0), plane: int = 0
) -> tuple[np.ndarray, str | None]:
    """(..., H, W, C) for a file of integers: as it is, or else dithered, with a doubt to report."""
    *_, height, width, channels = denoised.shape
    planes = denoised.reshape(-1, height, width, channels)
    coarse = [at for at in range(channels) if _is_moved(planes[..., at], noisy[..., at])]
    if not coarse:
        return denoised, None
    dithered = planes.copy()
    numbers, down, across = (
        step * (start + np.arange(count))
        for step, start, count in zip(_STEPS, (plane, *corner), planes.shape, strict=False)
    )
    for rows in _bands(planes):
        thresholds = (numbers[:, None, None] + down[rows, None] + across)[..., None] % 1
        band = planes[:, rows][..., coarse]
        whole = np.floor(band)
        dithered[:, rows][..., coarse] = whole + (band - whole > thresholds)
    return dithered.reshape(denoised.shape), DITHERED


def _is_moved(denoised: np.ndarray, noisy: np.ndarray) -> bool:
    """Of planes (n, H, W). Light counts from the darkest pixel that denoising changed."""
    noisy = noisy.reshape(denoised.shape)
    moved, total, count, darkest = 0.0, 0.0, 0, np.inf
    for rows in _bands(denoised):
        mine, given = denoised[:, rows], noisy[:, rows]
        if (changed := (mine != given) & np.isfinite(mine)).any():
            shifts = np.where(changed, np.rint(mine) - mine, 0)
            # No dither brings the sum of an area nearer than a level or so.
            areas = np.abs(block_sums(np.moveaxis(shifts, 0, 2), _AREA))
            moved += areas.sum(dtype=float, where=areas > 1)
            total, count = total + mine[changed].sum(dtype=float), count + changed.sum()
            darkest = min(darkest, float(given[changed].min()), float(mine[changed].min()))
    return bool(count and moved > _MOST_MOVED * (total - count * darkest))


def _bands(planes: np.ndarray) -> list[slice]:
    """Runs of rows, in whole areas, so that no copy of a large plane is needed."""
    rows = _AREA * max(_BAND_SAMPLES // (_AREA * planes[:, 0].size), 1)
    return [slice(top, top + rows) for top in range(0, planes.shape[1], rows)]
