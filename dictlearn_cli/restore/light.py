"""Few photons: making them fit to denoise, and losing none of their light."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from dictlearn_cli.noise.curves import PoissonGaussian
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.noise.spectrum import BLOCK

# In blocks: the deviation of the Gaussian, applied twice, over which light is returned. That far
# out, its own noise is 35 dB down.
_REACH = 1.5
# Where no light is expected, a pixel still takes this share of what a typical one does.
_LEAST_SHARE = 1e-3
_WIDTHS = 0.7 * 2 ** (np.arange(8) / 2)
# The data's share of the mix, over the root of the count. It leaves the mix the noise of three
# photons, which is about the least that the Anscombe transform evens out.
_SHARE_BY_ROOT = 3**-0.5
_LEAST_MIX, _MOST_MIX = 0.1, 0.9


@dataclass(frozen=True)
class Steadying:
    """Mixing sparse counts with their own blur, which makes them more and smaller photons.

    After Azzari and Foi (2016), with the best Gaussian blur as the earlier estimate.
    """

    share: float  # of the data
    width: float  # of the blur

    @classmethod
    def for_counts(cls, image: np.ndarray, noise: Noise) -> "Steadying | None":
        """For an image (..., H, W, C) without gaps; None if it has photons enough."""
        if not cls.may_help(noise):
            return None
        counts = (image - noise.typical) / noise.gain + (noise.spread / noise.gain) ** 2

        def risk(width: float) -> float:
            """Stein's estimate of the squared error, less a constant."""
            own = _blur(np.eye(1, 65, 32)[..., None], width).max() ** 2
            return np.mean((counts - _blur(counts, width)) ** 2) + 2 * own * counts.mean()

        width = min(_WIDTHS, key=risk)
        blurred = _blur(counts, width).clip(0)
        # The count that a typical photon lies among, since spots on black are not sparse.
        crowd = np.sum(blurred**2) / max(blurred.sum(), 1)
        share = max(_SHARE_BY_ROOT * crowd**0.5, _LEAST_MIX)
        return cls(float(share), width) if share < _MOST_MIX else None

    @staticmethod
    def may_help(noise: Noise) -> bool:
        if noise.is_correlated or not noise.gain.all():
            return False
        return bool(_SHARE_BY_ROOT * np.mean(noise.spread / noise.gain) < _MOST_MIX)

    def apply(self, centred: np.ndarray, noise: Noise) -> tuple[np.ndarray, np.ndarray, Noise]:
        """The counts and their evened mix, both in the units of the mix's noise; and that noise."""
        curves = tuple(PoissonGaussian(self.share * size) for size in noise.gain / noise.spread)
        noise = replace(noise, spread=self.share * noise.spread, curves=curves)
        mixed = centred + (1 / self.share - 1) * _blur(centred, self.width)
        return centred / self.share, noise.vst(mixed), noise


def _blur(image: np.ndarray, width: float) -> np.ndarray:
    from scipy.ndimage import gaussian_filter

    return gaussian_filter(image, width, axes=(-3, -2))


def with_light_of(
    denoised: np.ndarray, noisy: np.ndarray, unknown: np.ndarray, noise: Noise
) -> np.ndarray:
    """`return_light` for (H, W, C) in the image's units."""
    mine, given = noise.centred(denoised), noise.centred(noisy)
    variances = noise.relative_deviation(mine) ** 2
    for at, gain in enumerate(noise.gain):
        shares = variances[..., at] if gain else None
        return_light(mine[..., at], given[..., at], unknown[..., at], shares)
    return noise.uncentred(mine)


def return_light(
    denoised: np.ndarray, noisy: np.ndarray, unknown: np.ndarray, variances: np.ndarray | None
) -> None:
    """Give what each block of (H, W) lost to the pixels around it, so that the sum is kept.

    Counts get it in proportion to their `variances`, so that it goes to spots and not the ground.
    """
    lost = noisy - denoised
    shares = np.ones_like(lost) if variances is None else variances + _LEAST_SHARE
    if unknown.any():
        shares[unknown] = lost[unknown] = 0
    sums = block_sums(lost)
    down, across = map(_nearby, sums.shape)
    takers = down @ block_sums(shares) @ across
    each = (down @ (sums / np.where(takers > 0, takers, 1)) @ across).astype(np.float32)
    height, width = denoised.shape
    shares *= each.repeat(BLOCK, axis=1)[:, :width].repeat(BLOCK, axis=0)[:height]
    denoised += shares


def block_sums(image: np.ndarray, side: int = BLOCK) -> np.ndarray:
    """Over the squares of (H, W, ...), of which the last may be cut short."""
    for _ in range(2):
        sums = image[::side].copy()
        for step in range(1, side):
            sums[: len(image[step::side])] += image[step::side]
        image = sums.swapaxes(0, 1)
    return image


@lru_cache(8)
def _nearby(count: int) -> np.ndarray:
    """The symmetric weights of each block's surroundings along one axis."""
    apart = np.abs(np.subtract.outer(np.arange(count), np.arange(count)))
    return np.where(apart <= 2 * _REACH, np.exp(-((apart / _REACH) ** 2) / 2), 0)
