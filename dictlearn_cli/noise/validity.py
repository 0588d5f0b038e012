"""Which pixels hold no noise to measure or to remove."""

import numpy as np

# Noise leaves no square of this side constant, unless it is weaker than one step or one photon.
_STILL = 6
_MOST_LEVELS = 32
# Steps between the levels of counts differ by less than this share, even after rounding.
_EVEN_STEPS = 0.15
# The share of the lines that repeat the last, in a picture whose pixels are squares of 3×3 or more.
_REPEATS = 0.6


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
    marked = np.zeros_like(pixels, bool)
    if still.any():
        marked[..., : still.shape[-3], : still.shape[-2], :] = still
        # Out to the far side of each square, and some way into corners that no square fits.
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


def is_drawn(cells: np.ndarray, valid: np.ndarray) -> bool:
    """Whether cells (n, h, w, C) have a few levels only, and are no counts.

    Such a picture may have the very statistics of noise, but no sensor gives it.
    """
    channels = [cells[..., at][valid[..., at]] for at in range(cells.shape[-1])]
    if any(len(np.unique(one[:: len(one) // 512 + 1])) > _MOST_LEVELS for one in channels):
        return False
    return all(map(_is_palette, channels)) or (_repeats(cells) and _repeats(cells.swapaxes(1, 2)))


def _is_palette(values: np.ndarray) -> bool:
    """Two levels, or a few that are not evenly spaced as counts are."""
    steps = np.diff(np.unique(values))
    if len(steps) < 2 or len(steps) >= _MOST_LEVELS:
        return len(steps) < 2
    alike = np.abs(steps / steps[:, None] - 1) < _EVEN_STEPS
    return bool(alike.mean(axis=1).max() < 0.5)


def _repeats(cells: np.ndarray) -> bool:
    lines = cells[:: len(cells) // 64 + 1]
    lively = (lines != lines[:, :, :1]).any(axis=(2, 3))[:, 1:]
    same = (lines[:, 1:] == lines[:, :-1]).all(axis=(2, 3))
    return bool(np.sum(same & lively) > _REPEATS * lively.sum())
