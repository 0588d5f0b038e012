"""Rounding that keeps local means.

A denoised picture is smooth, so plain rounding moves whole areas the same way: 0.2 photons a pixel
become none at all. Thresholds that differ from pixel to pixel round one in five of them up.
"""

import numpy as np

from dictlearn_cli.restore.light import block_sums

# The share of the light that plain rounding may move from one area to another.
_MOST_MOVED = 0.01
_AREA = 16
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
    places = np.ix_(
        *(
            start + np.arange(count)
            for start, count in zip((plane, *corner), planes.shape, strict=False)
        )
    )
    thresholds = sum(step * place for step, place in zip(_STEPS, places, strict=True)) % 1
    dithered = planes.copy()
    for at in coarse:
        whole = np.floor(planes[..., at])
        dithered[..., at] = whole + (planes[..., at] - whole > thresholds)
    return dithered.reshape(denoised.shape), DITHERED


def _is_moved(denoised: np.ndarray, noisy: np.ndarray) -> bool:
    """Of planes (n, H, W). Light counts from the darkest pixel that denoising changed."""
    noisy = noisy.reshape(denoised.shape)
    changed = (denoised != noisy) & np.isfinite(denoised)
    if not changed.any():
        return False
    shifts = np.where(changed, np.rint(denoised) - denoised, 0)
    moved = np.abs(block_sums(np.moveaxis(shifts, 0, 2), _AREA)).sum(dtype=float)
    light = np.sum(denoised[changed] - float(noisy[changed].min()), dtype=float)
    return bool(moved > _MOST_MOVED * light)
