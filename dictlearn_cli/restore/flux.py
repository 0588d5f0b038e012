"""Conserving flux, the total intensity of an area, which photometry measures.

Shrinkage and the inverse VST move a little flux. The residual y − x̂ of each block is therefore
shared out among the pixels around it, in proportion to their noise variances w:

    x̂ ← x̂ + w · G(Σ(y − x̂) / G(Σw))

Σ sums over blocks, and G is a symmetric Gaussian blur of the blocks, so the total is kept exactly.

The residual is mostly noise, of which a little returns: 35 dB less than there was. That is harmless
where it came from, but would swamp the dark and quiet side of an edge. So quiet pixels are sorted
into classes by σ, with linear weights as in a bilateral grid (Chen, Paris and Durand 2007), and
each class keeps its own flux.
"""

import math
from functools import lru_cache

import numpy as np

from dictlearn_cli.noise.model import Noise
from dictlearn_cli.noise.spectrum import BLOCK

# The σ of G, in blocks. A wider one returns less noise, and keeps the flux of larger areas only.
_WIDTH = 1.5
# Added to the variances, which are one at the typical intensity, so that an area without noise can
# take its flux too. A round figure, small enough to change the others little.
_MIN_VARIANCE = 1e-3
# The factor in σ from one class to the next. Chosen by trial: a larger one lets flux cross weaker
# edges, and a smaller one returns more noise.
_CLASS_RATIO = 1.6


def conserve_flux(
    denoised: np.ndarray, noisy: np.ndarray, unknown: np.ndarray, noise: Noise
) -> None:
    """Change `denoised` in place. `unknown` pixels neither give flux nor take it.

    Both images are (H, W, C), as `Noise.centred` gives them.
    """
    lost = noisy - denoised
    variances = noise.relative_deviation(denoised) ** 2 + _MIN_VARIANCE
    # Noisier pixels join the typical class, in which their weights let them keep their own flux. It
    # is wider than the rest, or the blotches that are left of the noise would count as edges.
    classes = None
    if variances.min() < _CLASS_RATIO**-2:
        classes = np.minimum(np.log(variances) / np.float32(2 * math.log(_CLASS_RATIO)) + 1, 0)
    if unknown.any():
        variances[unknown] = lost[unknown] = 0
    for at in range(denoised.shape[2]):
        if classes is None:  # For speed: all are in the typical class.
            denoised[..., at] += _shared(lost[..., at], variances[..., at])
            continue
        its_classes = classes[..., at]
        for number in range(math.floor(its_classes.min()), math.ceil(its_classes.max()) + 1):
            member = np.maximum(1 - np.abs(its_classes - number), 0)
            denoised[..., at] += _shared(member * lost[..., at], member * variances[..., at])


def _shared(lost: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """w · G(Σ lost / G(Σw)), for arrays (H, W)."""
    sums, (height, width) = block_sums(lost), lost.shape
    down, across = map(_blur_matrix, sums.shape)
    totals = down @ block_sums(weights) @ across
    per_weight = (down @ (sums / np.where(totals > 0, totals, 1)) @ across).astype(np.float32)
    return weights * per_weight.repeat(BLOCK, axis=1)[:, :width].repeat(BLOCK, axis=0)[:height]


def with_flux_of(
    denoised: np.ndarray, noisy: np.ndarray, unknown: np.ndarray, noise: Noise
) -> np.ndarray:
    """`conserve_flux` for (H, W, C) in the image's units."""
    denoised = noise.centred(denoised)
    conserve_flux(denoised, noise.centred(noisy), unknown, noise)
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
