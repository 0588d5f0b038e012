"""A small U-Net that tells dust, scratches and cracks from a picture's own small things.

Both are outliers to a denoiser, so its residual alone would mark every glint and whisker. The
network (Ronneberger, Fischer and Brox 2015) has residual 3×3 convolutions at a half, a quarter and
an eighth of the picture's size. `tools/dust/fit.py` fits the weights.
"""

from functools import cache
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

WEIGHTS = Path(__file__).with_suffix(".npz")
# For each level, its number of convolutions on the way down and on the way up.
LEVELS = ((1, 1), (2, 1), (4, 0))
# The sides of what the network reads are multiples of this, since each level halves them.
STRIDE = 2 ** len(LEVELS)
# Pixels further off than this have no more than a trace of an effect.
REACH = 56


@cache
def shipped_weights() -> dict[str, np.ndarray]:
    with np.load(WEIGHTS) as stored:
        return {name: values.astype(np.float32) for name, values in stored.items()}


def input_features(grey: np.ndarray) -> np.ndarray:
    """Brightness, detail, and detail relative to the texture around it: (..., H, W, 3).

    The factors bring each to about unit size. The windows are round guesses.
    """
    detail = grey - ndimage.uniform_filter(grey, 7, axes=(-2, -1))
    texture = ndimage.uniform_filter(np.abs(detail), 15, axes=(-2, -1))
    return np.stack([3 * (grey - 0.5), 10 * detail, 0.7 * detail / (texture + 0.005)], axis=-1)


def _convolved(features: np.ndarray, layer: str, size: int, step: int = 1) -> np.ndarray:
    """(H, W, C) to (H / step, W / step, C'), with zeros beyond the borders."""
    weights, border = shipped_weights(), (size - step) // 2
    padded = np.pad(features, ((border, border), (border, border), (0, 0)))
    windows = sliding_window_view(padded, (size, size, features.shape[2]))[::step, ::step]
    taps = np.ascontiguousarray(weights[layer].T)
    result = np.empty((*windows.shape[:2], taps.shape[1]), np.float32)
    # A row at a time, the copy of the windows stays in the cache.
    for row, out in zip(windows, result, strict=True):
        np.matmul(row.reshape(len(row), -1), taps, out=out)
    result += weights[f"{layer} bias"]
    return result


def _residual_layers(features: np.ndarray, name: str, count: int) -> np.ndarray:
    for number in range(count):
        features = features + _convolved(np.maximum(features, 0), f"{name}.{number}", 3)
    return features


def log_odds(grey: np.ndarray) -> np.ndarray:
    """The log odds of damage at each pixel of a picture (H, W) whose values run from 0 to 1."""
    padded = np.pad(grey, [(0, -side % STRIDE) for side in grey.shape], "symmetric")
    features, skips = input_features(padded.astype(np.float32)), []
    for level, (down, _) in enumerate(LEVELS):
        features = _convolved(features, f"halve {level}", 2 if level else 4, step=2)
        features = _residual_layers(features, f"down {level}", down)
        skips.append(features)
    for level in reversed(range(len(LEVELS) - 1)):
        doubled = _convolved(features, f"double {level}", 1).repeat(2, axis=0).repeat(2, axis=1)
        features = _residual_layers(skips[level] + doubled, f"up {level}", LEVELS[level][1])
    # The last layer has a channel for each pixel of a block of 2×2.
    blocks = _convolved(np.maximum(features, 0), "output", 1).reshape(*features.shape[:2], 2, 2)
    return blocks.swapaxes(1, 2).reshape(padded.shape)[: grey.shape[0], : grey.shape[1]]
