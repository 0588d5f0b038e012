"""A small U-Net that tells dust, scratches and cracks from a picture's own small things.

Both are outliers to a denoiser, so its residual alone would mark every glint and whisker. The
network (Ronneberger, Fischer and Brox 2015) has residual 3×3 convolutions at several levels, each
half the size of the one before. Its shape is that of its weights, which `tools/dust/fit.py` fits.
"""

from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from dictlearn_cli.compute.devices import Array

WEIGHTS = Path(__file__).with_suffix(".npz")
# Pixels further off than this have no more than a trace of an effect.
REACH = 56
# The sides of the windows in which detail and texture are measured. Round guesses.
DETAIL_WINDOW, TEXTURE_WINDOW = 7, 15


@cache
def shipped_weights() -> dict[str, np.ndarray]:
    with np.load(WEIGHTS) as stored:
        return {name: values.astype(np.float32) for name, values in stored.items()}


def layers(weights: Iterable[str], prefix: str) -> list[str]:
    """The names of the layers that begin with `prefix`, in order."""
    return sorted(name for name in weights if name.startswith(prefix) and "bias" not in name)


def input_features(grey: Array, local_mean: Callable[[Array, int], Array]) -> list[Array]:
    """Brightness, detail, and detail relative to the texture around it, each of about unit size."""
    detail = grey - local_mean(grey, DETAIL_WINDOW)
    texture = local_mean(abs(detail), TEXTURE_WINDOW)
    return [3 * (grey - 0.5), 10 * detail, 0.7 * detail / (texture + 0.005)]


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


def u_net(
    features: Array,
    weights: Iterable[str],
    convolved: Callable[..., Array],
    relu: Callable[[Array], Array],
    doubled: Callable[[Array], Array],
) -> Array:
    """The network, in the operations of NumPy or PyTorch. The result has half the size."""

    def residual_layers(features: Array, prefix: str) -> Array:
        for name in layers(weights, prefix):
            features = features + convolved(relu(features), name, 3)
        return features

    skips = []
    for level, name in enumerate(layers(weights, "halve")):
        features = convolved(features, name, 2 if level else 4, step=2)
        features = residual_layers(features, f"down {level}")
        skips.append(features)
    for level in reversed(range(len(skips) - 1)):
        features = skips[level] + doubled(convolved(features, f"double {level}", 1))
        features = residual_layers(features, f"up {level}")
    return convolved(relu(features), "output", 1)


def _doubled(features: np.ndarray) -> np.ndarray:
    return features.repeat(2, axis=0).repeat(2, axis=1)


def log_odds(grey: np.ndarray) -> np.ndarray:
    """The log odds of damage at each pixel of a picture (H, W) whose values run from 0 to 1."""
    weights = shipped_weights()
    stride = 2 ** len(layers(weights, "halve"))
    padded = np.pad(grey, [(0, -side % stride) for side in grey.shape], "symmetric")
    local_mean = partial(ndimage.uniform_filter, mode="nearest")
    features = np.stack(input_features(padded.astype(np.float32), local_mean), axis=-1)
    blocks = u_net(features, weights, _convolved, partial(np.maximum, 0), _doubled)
    # The last layer has a channel for each pixel of a block of 2×2.
    odds = blocks.reshape(*blocks.shape[:2], 2, 2).swapaxes(1, 2).reshape(padded.shape)
    return odds[: grey.shape[0], : grey.shape[1]]
