"""The opponent colour space, in which photographs keep nearly all their detail in one channel."""

import numpy as np

# Rows: brightness, red against blue, green against both. Orthonormal, so white noise stays white.
OPPONENT = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]] / np.sqrt([[3], [2], [6]]), np.float32)
# ITU-R BT.601, which Pillow and OpenCV use as well.
_LUMA = (0.299, 0.587, 0.114)


def to_opponent(image: np.ndarray) -> np.ndarray:
    """RGB on the last axis becomes opponent colours; one channel stays as it is."""
    return image @ OPPONENT.T if image.shape[-1] == 3 else image


def from_opponent(image: np.ndarray) -> np.ndarray:
    return image @ OPPONENT if image.shape[-1] == 3 else image


def with_channels(patches: np.ndarray, channels: int, wanted: int) -> np.ndarray:
    """Patches (n, m) made grey, or grey ones repeated into `wanted` channels."""
    if channels == wanted:
        return patches
    if channels == 1:
        return patches.repeat(wanted, axis=1)
    weights = _LUMA if channels == len(_LUMA) else (1 / channels,) * channels
    return np.sum([weight * patches[:, at::channels] for at, weight in enumerate(weights)], axis=0)
