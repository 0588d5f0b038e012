"""Weighing several ways to fill gaps by cross-validation.

Known pixels are held out in gaps of the same shape as the real ones, and each method fᵢ fills them:

    w = argmin ‖Σ wᵢ fᵢ − held-out pixels‖²,    with wᵢ ≥ 0 and Σ wᵢ = 1

This is stacking (Wolpert 1992; Breiman 1996).
"""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np
from scipy import ndimage

from dictlearn_cli.restore.smooth_fill import smooth_fill

# From a first guess (H, W, C) and its gaps, to the filled picture.
Method = Callable[[np.ndarray, np.ndarray], np.ndarray]

# These are round figures. The side of the sample bounds the time; its held-out share leaves the
# methods about as much to go on as they will have.
_SAMPLE_SIDE, _HELD_OUT_SHARE = 256, 0.12
_MAX_COPIES = 64  # of the gaps, which for a single speck never reach that share
# A small picture is tried again with other gaps, until so many values have been held out.
_ENOUGH, _MAX_FOLDS = 2000, 4
_WEIGHT_STEPS = 10
_SEED = list(b"held-out pixels")  # unlike any that a simulated mask was drawn with


def held_out_weights(
    methods: Sequence[Method], guess: np.ndarray, gaps: np.ndarray, wanted: np.ndarray
) -> np.ndarray:
    """A weight for each method; all on the first if nothing can be held out.

    `gaps` are the unknown values of `guess` (H, W, C), and `wanted` those that are to be filled.
    """
    rows, columns = np.nonzero(wanted.any(axis=2))
    middle = np.array([rows[len(rows) // 2], columns[len(rows) // 2]])
    last = np.maximum(np.subtract(gaps.shape[:2], _SAMPLE_SIDE), 0)
    top, left = (middle - _SAMPLE_SIDE // 2).clip(0, last)
    sample = np.s_[top : top + _SAMPLE_SIDE, left : left + _SAMPLE_SIDE]
    truth, gaps = guess[sample], gaps[sample]
    random, errors = np.random.default_rng(_SEED), np.empty((len(methods), 0))
    for _ in range(_MAX_FOLDS):
        held = _gaps_like(wanted[sample].max(axis=2), ~gaps.max(axis=2), random)
        unknown = gaps | held[..., None]
        if errors.shape[1] >= _ENOUGH or not held.any() or unknown.all(axis=(0, 1)).any():
            break
        start = smooth_fill(truth, unknown)
        fold = [(method(start, unknown) - truth)[held].ravel() for method in methods]
        errors = np.hstack([errors, fold])
    steps = product(range(_WEIGHT_STEPS, -1, -1), repeat=len(methods))
    weights = np.array([one for one in steps if sum(one) == _WEIGHT_STEPS]) / _WEIGHT_STEPS
    return weights[np.einsum("wi,ij,wj->w", weights, errors @ errors.T, weights).argmin()]


def _gaps_like(gaps: np.ndarray, known: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Shifted copies of the `gaps` (H, W), among the `known` pixels."""
    held, wanted = np.zeros_like(gaps), _HELD_OUT_SHARE * known.sum()
    for _ in range(_MAX_COPIES):
        held |= np.roll(gaps, random.integers(gaps.shape), (0, 1)) & known
        if held.sum() >= wanted:
            break
    # Scattered pixels can be thinned out and stay like themselves. Holes cannot.
    is_scattered = ndimage.binary_erosion(gaps, np.ones((5, 5))).sum() < gaps.sum() / 10
    return held & (random.random(held.shape) * held.sum() < wanted) if is_scattered else held
