"""A small convolutional network that tells dust and scratches from a picture's own small things.

Both are outliers to a denoiser, so its residual alone would mark every glint and whisker. The
network is a stack of residual, dilated 3×3 convolutions with ReLU (Yu and Koltun 2016).
`tools/fit_dust.py` fits the weights.
"""

from functools import cache
from pathlib import Path

import numpy as np

WEIGHTS = Path(__file__).with_suffix(".npz")
# The dilation of each layer. Together they see 37 pixels across, which is more than a speck.
DILATIONS = (1, 1, 2, 4, 7, 2, 1)
REACH = sum(DILATIONS)


@cache
def shipped_weights() -> dict[str, np.ndarray]:
    with np.load(WEIGHTS) as stored:
        return dict(stored)


def log_odds(grey: np.ndarray) -> np.ndarray:
    """The log odds of damage at each pixel of a picture (H, W) whose values run from 0 to 1."""
    weights = shipped_weights()
    features = np.pad(grey.astype(np.float32) - 0.5, REACH, "reflect")[..., None]
    for layer, step in enumerate(DILATIONS):
        height, width = np.subtract(features.shape[:2], 2 * step)
        taps = [
            features[down : down + height, across : across + width]
            for down in (0, step, 2 * step)
            for across in (0, step, 2 * step)
        ]
        found = np.concatenate(taps, axis=2).reshape(height * width, -1) @ weights[f"taps {layer}"]
        found = np.maximum(found + weights[f"bias {layer}"], 0).reshape(height, width, -1)
        features = found + taps[4] if layer else found
    return features @ weights["verdict"] + weights["verdict bias"]
