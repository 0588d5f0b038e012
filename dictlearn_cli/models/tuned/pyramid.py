"""Removing the blotches that are wider than a patch.

The image is also denoised at half and at a quarter of its size, where a patch sees further. Each
coarse estimate then corrects the low frequencies of the next finer one.
"""

from collections.abc import Callable

import numpy as np

from dictlearn_cli.noise.spectrum import BLOCK

SCALES = 2
# How much of the difference to a coarse estimate is taken over.
_SHARE = 0.7
_SMALLEST = 4 * BLOCK

# Denoises an image (H, W, C), given the spectrum (C, 64) of its noise.
Restore = Callable[[np.ndarray, np.ndarray], np.ndarray]


def mend_coarse_scales(
    noisy: np.ndarray,
    estimate: np.ndarray,
    powers: np.ndarray,
    restore: Restore,
    scales: int = SCALES,
) -> np.ndarray:
    """Improve an `estimate` of `noisy`, whose noise has the spectrum `powers`."""
    height, width, _ = noisy.shape
    if scales == 0 or min(height, width) < _SMALLEST:
        return estimate
    small, its_powers = _halve(noisy), halved_powers(powers)
    coarse = mend_coarse_scales(small, restore(small, its_powers), its_powers, restore, scales - 1)
    return estimate + _SHARE * _double_smoothly(coarse - _halve(estimate))[:height, :width]


def halved_powers(powers: np.ndarray) -> np.ndarray:
    """The spectrum after halving: the lower half of each axis, spread over the whole block."""
    spread = np.repeat(np.eye(BLOCK), 2, axis=0)
    between = (spread[:BLOCK] + spread[1 : BLOCK + 1]) / 2
    return powers @ np.kron(between, between).T / 4


def _halve(image: np.ndarray) -> np.ndarray:
    even = np.pad(image, ((0, image.shape[0] % 2), (0, image.shape[1] % 2), (0, 0)), "edge")
    rows = even[0::2] + even[1::2]
    return (rows[:, 0::2] + rows[:, 1::2]) / 4


def _double_smoothly(image: np.ndarray) -> np.ndarray:
    """A blur, which drops what a coarse estimate knows worst, and then linear interpolation."""
    for _ in range(2):
        before, after = _beside(image)
        image = 0.56 * image + 0.22 * (before + after)
        pairs = [0.75 * image + 0.25 * side for side in _beside(image)]
        image = np.stack(pairs, axis=1).reshape(-1, *image.shape[1:]).swapaxes(0, 1)
    return image


def _beside(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows above and below each row."""
    return np.concatenate([image[:1], image[:-1]]), np.concatenate([image[1:], image[-1:]])
