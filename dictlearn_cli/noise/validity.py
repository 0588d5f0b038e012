"""Which pixels hold no noise to measure or to remove."""

import numpy as np

# Noise leaves no square of this side constant, unless it is weaker than one step or one photon.
_STILL = 6


def invalid_pixels(pixels: np.ndarray, invalid: np.ndarray | None) -> np.ndarray:
    """What is declared `invalid`, and every value that is not finite, in the shape of `pixels`."""
    unknown = ~np.isfinite(pixels)
    return unknown if invalid is None else unknown | invalid


def still_pixels(pixels: np.ndarray) -> np.ndarray:
    """Those of (..., H, W, C) in a constant square: bars, mats, padding and burnt-out areas."""
    corner = pixels[..., :-1, :-1, :]
    still = (corner == pixels[..., 1:, :-1, :]) & (corner == pixels[..., :-1, 1:, :])
    still &= corner == pixels[..., 1:, 1:, :]
    for _ in range(_STILL - 2):
        still = still[..., 1:, :, :] & still[..., :-1, :, :]
        still = still[..., 1:, :] & still[..., :-1, :]
    marked = np.zeros(pixels.shape, bool)
    if still.any():
        marked[..., : still.shape[-3], : still.shape[-2], :] = still
        # Out to the far side of each square, and on into corners that no square fits.
        down, across = (
            pixels[..., 1:, :, :] == pixels[..., :-1, :, :],
            pixels[..., 1:, :] == pixels[..., :-1, :],
        )
        for _ in range(2 * _STILL):
            marked[..., 1:, :, :] |= marked[..., :-1, :, :] & down
            marked[..., 1:, :] |= marked[..., :-1, :] & across
            marked[..., :-1, :, :] |= marked[..., 1:, :, :] & down
            marked[..., :-1, :] |= marked[..., 1:, :] & across
    return marked
