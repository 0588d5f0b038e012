"""Few photons: making them fit to denoise, and losing none of their light."""

from dataclasses import dataclass, replace

import numpy as np

from dictlearn_cli.noise.curves import Photons
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.noise.spectrum import BLOCK

# Light is returned over about two blocks each way, where its own noise is 35 dB down.
_REACH = np.exp(-(np.arange(-3, 4) ** 2) / 4.5)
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
        return cls(share, width) if share < _MOST_MIX else None

    @staticmethod
    def may_help(noise: Noise) -> bool:
        if noise.is_correlated or not noise.gain.all():
            return False
        return bool(_SHARE_BY_ROOT * np.mean(noise.spread / noise.gain) < _MOST_MIX)

    def apply(self, image: np.ndarray, noise: Noise) -> tuple[np.ndarray, Noise]:
        """The mix, and its noise."""
        curves = tuple(Photons(self.share * size) for size in noise.gain / noise.spread)
        mixed = self.share * image + (1 - self.share) * _blur(image, self.width)
        return mixed, replace(noise, spread=self.share * noise.spread, curves=curves)


def _blur(image: np.ndarray, width: float) -> np.ndarray:
    from scipy.ndimage import gaussian_filter

    return gaussian_filter(image, width, axes=(-3, -2))


def with_light_of(
    denoised: np.ndarray, noisy: np.ndarray, unknown: np.ndarray, noise: Noise
) -> np.ndarray:
    """Give what each block of (H, W, C) lost to the pixels around it. The sum is kept exactly.

    Counts get it in proportion to their variance, so that it goes to the spots and not the ground.
    """
    shares = np.ones(denoised.shape)
    if noise.gain.any():
        shares = (noise.deviation(denoised) / noise.spread) ** 2 + _LEAST_SHARE
    lost = noisy - denoised
    shares[unknown] = lost[unknown] = 0
    takers = _nearby(block_sums(shares))
    each = _nearby(block_sums(lost) / np.where(takers > 0, takers, 1))
    height, width, _ = denoised.shape
    return denoised + shares * each.repeat(BLOCK, axis=1)[:, :width].repeat(BLOCK, axis=0)[:height]


def block_sums(image: np.ndarray, side: int = BLOCK) -> np.ndarray:
    """Over the squares of (H, W, C), of which the last may be cut short."""
    rows = np.add.reduceat(image, np.arange(0, image.shape[0], side), axis=0)
    return np.add.reduceat(rows, np.arange(0, image.shape[1], side), axis=1)


def _nearby(blocks: np.ndarray) -> np.ndarray:
    """A weighted sum over each block's surroundings. It is its own transpose."""
    half = len(_REACH) // 2
    for _ in range(2):
        padded = np.pad(blocks, ((half, half), (0, 0), (0, 0)))
        parts = [weight * padded[at : at + len(blocks)] for at, weight in enumerate(_REACH)]
        blocks = np.sum(parts, axis=0).swapaxes(0, 1)
    return blocks
