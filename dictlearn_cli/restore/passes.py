"""The passes that each quality makes over a tile whose noise has been evened out."""

import numpy as np

from dictlearn_cli.models.prior import Effort, Prior
from dictlearn_cli.noise.model import Noise

# The prior's own error, which the groups do not share, is about this times its squared doubt.
_ERROR_PER_DOUBT = 2.5
_LARGEST_SHARE = 0.7
# Groups and a general prior seldom differ by this squared share of the noise. A prior that does
# has been tuned to such pictures, and knows better.
_WIDE_DISAGREEMENT = 0.05


def denoise_tile(noisy: np.ndarray, noise: Noise, prior: Prior, effort: Effort) -> np.ndarray:
    """An estimate of `noisy`, which is `noise.normalise` of an image, by a fitted prior."""
    estimate, doubt = prior.with_doubt(noisy, noise, effort)
    if effort.quality == "best":
        change = _by_groups(noisy, estimate, noise, effort.threads) - estimate
        share = prior.group_share if doubt is None else _share(doubt, change)
        estimate = estimate + share * change
    if noise.is_correlated:
        estimate = prior.mend(noisy, estimate, noise, effort)
    return estimate


def _share(doubt: np.ndarray, change: np.ndarray) -> np.ndarray:
    """Of the groups' `change`: as much as the prior's own error explains, pixel by pixel."""
    error, disagreement = (_local_mean(values**2) + 1e-12 for values in (doubt, change))
    explained = np.minimum(_ERROR_PER_DOUBT * error / disagreement, _LARGEST_SHARE)
    return explained / (1 + (disagreement / _WIDE_DISAGREEMENT) ** 2)


def _local_mean(image: np.ndarray) -> np.ndarray:
    """Over 17×17 pixels. Importing SciPy's filters would take longer than this does."""
    for _ in range(2):
        sums = rows = np.pad(image, ((8, 8), (0, 0), (0, 0)), "symmetric")
        for step in 1, 2, 4, 8:
            sums = sums[:-step] + sums[step:]
        image = ((sums[:-1] + rows[16:]) / 17).swapaxes(0, 1)
    return image


def _by_groups(noisy: np.ndarray, first: np.ndarray, noise: Noise, threads: int) -> np.ndarray:
    from dictlearn_cli.restore.groups.group_pass import group_pass

    shape = -1, *noisy.shape[-3:]
    planes = zip(noisy.reshape(shape), first.reshape(shape), strict=True)
    second = [group_pass(plane, guide, noise.relative_powers, threads) for plane, guide in planes]
    return np.reshape(second, first.shape)
