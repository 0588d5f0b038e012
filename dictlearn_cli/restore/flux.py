"""Conserving flux, the total intensity of an area, which photometry measures.

Shrinkage and the inverse VST move a little flux. The residual y − x̂ of each block is therefore
shared out among the pixels around it, in proportion to their weights w:

    x̂ ← x̂ + w · G(Σ(y − x̂) / G(Σw))

Σ sums over blocks, and G is a symmetric Gaussian blur of the blocks, so the total is kept exactly.
"""

from functools import lru_cache

import numpy as np

from dictlearn_cli.noise.model import Noise
from dictlearn_cli.noise.spectrum import BLOCK

# The σ of G, in blocks. At this width, the noise that returns with the flux is 35 dB down.
_WIDTH = 1.5
# Added to the weights, which are about one, so that an area of zero weight can take its flux too. A
# round figure, small enough to change the others little.
_MIN_WEIGHT = 1e-3


def conserve_flux(
    denoised: np.ndarray, noisy: np.ndarray, unknown: np.ndarray, weights: np.ndarray | None = None
) -> None:
    """Change `denoised` (H, W) in place. `unknown` pixels neither give flux nor take it.

    For photon counts the weights are the variances, so flux goes to spots and not the background.
    """
    lost = noisy - denoised
    shares = np.ones_like(lost) if weights is None else weights + _MIN_WEIGHT
    if unknown.any():
        shares[unknown] = lost[unknown] = 0
    sums = block_sums(lost)
    down, across = map(_blur_matrix, sums.shape)
    totals = down @ block_sums(shares) @ across
    per_share = (down @ (sums / np.where(totals > 0, totals, 1)) @ across).astype(np.float32)
    height, width = denoised.shape
    shares *= per_share.repeat(BLOCK, axis=1)[:, :width].repeat(BLOCK, axis=0)[:height]
    denoised += shares


def with_flux_of(
    denoised: np.ndarray, noisy: np.ndarray, unknown: np.ndarray, noise: Noise
) -> np.ndarray:
    """`conserve_flux` for (H, W, C) in the image's units."""
    denoised, noisy = noise.centred(denoised), noise.centred(noisy)
    variances = noise.relative_deviation(denoised) ** 2
    for at, gain in enumerate(noise.gain):
        weights = variances[..., at] if gain else None
        conserve_flux(denoised[..., at], noisy[..., at], unknown[..., at], weights)
    return noise.uncentred(denoised)


def block_sums(image: np.ndarray, side: int = BLOCK) -> np.ndarray:
    """Over the squares of (H, W, ...), of which the last may be cut short."""
    for _ in range(2):
        sums = image[::side].copy()
        for step in range(1, side):
            sums[: len(image[step::side])] += image[step::side]
        image = sums.swapaxes(0, 1)
    return image


@lru_cache(8)
def _blur_matrix(count: int) -> np.ndarray:
    """G along one axis, cut off at 2 σ."""
    apart = np.abs(np.subtract.outer(np.arange(count), np.arange(count)))
    return np.where(apart <= 2 * _WIDTH, np.exp(-((apart / _WIDTH) ** 2) / 2), 0)
