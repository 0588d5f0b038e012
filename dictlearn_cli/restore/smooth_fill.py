"""Smooth interpolation of missing pixels, by the pull-push method (Gortler et al. 1996).

The known pixels are averaged down an image pyramid until no gap is left. On the way back up, each
level starts from the coarser one, and relaxes toward a solution of Laplace's equation in its gaps.
"""

import numpy as np

# Relaxation sweeps at full size, and at most. Round guesses, which trade time for smoothness.
# Each coarser level gets three times as many, since they cost a quarter as much.
_SWEEPS, _MAX_SWEEPS = 4, 100


def smooth_fill(image: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """A float32 copy of (H, W, C) in which the `missing` values blend their surroundings.

    `missing` is (H, W, C) too, and every channel has a known value.
    """
    known = (~missing).astype(np.float32)
    return _fill(np.where(missing, 0, image).astype(np.float32, copy=False), known, _SWEEPS)


def _fill(sums: np.ndarray, counts: np.ndarray, sweeps: int) -> np.ndarray:
    gaps = counts == 0
    image = sums / np.maximum(counts, 1)
    if gaps.any():
        coarse = _fill(halve(sums), halve(counts), min(3 * sweeps, _MAX_SWEEPS))
        guess = coarse.repeat(2, axis=0).repeat(2, axis=1)[: len(image), : image.shape[1]]
        np.copyto(image, guess, where=gaps)
        for _ in range(sweeps):
            padded = np.pad(image, ((1, 1), (1, 1), (0, 0)), "edge")
            around = padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]
            np.copyto(image, (around + image) / 5, where=gaps)
    return image


def halve(values: np.ndarray) -> np.ndarray:
    """Sums over squares of 2×2."""
    values = np.pad(values, ((0, len(values) % 2), (0, values.shape[1] % 2), (0, 0)))
    return values[::2, ::2] + values[::2, 1::2] + values[1::2, ::2] + values[1::2, 1::2]
