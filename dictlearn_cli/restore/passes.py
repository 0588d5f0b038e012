"""The passes that each quality makes over a tile whose noise has been evened out."""

import numpy as np

from dictlearn_cli.models.prior import Effort, Prior
from dictlearn_cli.noise.model import Noise


def denoise_tile(noisy: np.ndarray, noise: Noise, prior: Prior, effort: Effort) -> np.ndarray:
    """An estimate of `noisy`, which is `noise.normalise` of an image, by a fitted prior."""
    estimate = prior.denoise(noisy, noise, effort)
    if effort.quality == "best":
        estimate = estimate + prior.group_share * (
            _by_groups(noisy, estimate, noise, effort.threads) - estimate
        )
    if effort.quality == "best" or noise.is_correlated:
        estimate = prior.mend(noisy, estimate, noise, effort)
    return estimate


def _by_groups(noisy: np.ndarray, first: np.ndarray, noise: Noise, threads: int) -> np.ndarray:
    from dictlearn_cli.restore.groups.group_pass import group_pass

    shape = -1, *noisy.shape[-3:]
    planes = zip(noisy.reshape(shape), first.reshape(shape), strict=True)
    second = [group_pass(plane, guide, noise.relative_powers, threads) for plane, guide in planes]
    return np.reshape(second, first.shape)
