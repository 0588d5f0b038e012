"""Refining a prior's estimate by NL-Bayes (Lebrun, Buades and Morel 2013).

The prior's estimate p is the pilot of NL-Bayes (`restore/groups/`), which gives an estimate g. That
is the better one on repeating texture, and the worse one in smooth areas, so they are blended:

    x̂ = p + s (g − p),    s = min(2.5 v / d, 0.7) / (1 + (d / 0.05)²)

d is the local mean of (g − p)², and v the local variance of the prior's self-ensemble. So s is the
share of their disagreement that the prior's own error explains. A prior that has no
self-ensemble gets s = ½. Where v is tiny, s fades to zero, and no groups are formed.
"""

import numpy as np

from dictlearn_cli.noise.model import Noise
from dictlearn_cli.noise.spectrum import roughness
from dictlearn_cli.restore.denoisers.base import ApplyPrior
from dictlearn_cli.restore.residual import window_means

# The three constants of s are empirical. The first is the ratio of the prior's error that NL-Bayes
# does not share to v, and the second limits the harm where that ratio is wrong.
_ERROR_PER_VARIANCE, _MAX_SHARE = 2.5, 0.7
# A general prior seldom has so large a d. One that does was tuned to such pictures, and is right.
_LARGE_DISAGREEMENT = 0.05
# Below this v, the prior has too little error to mend, so s is zero. At twice this, s is whole.
# By trial, that spares a quarter of the groups for 0.001 dB.
_MIN_VARIANCE = 2e-4
# Colour noise whose spectrum is rougher than this has been through a camera's processing, which
# gives about 2. There NL-Bayes took a quarter of the time, and lost 0.03 dB on real photographs. It
# gained 0.02 to 0.05 dB on simulated ones.
_CAMERA_ROUGHNESS = 1


class NLBayes(ApplyPrior):
    def __call__(self, noisy: np.ndarray, noise: Noise) -> np.ndarray:
        # It imports Numba, which a run on a GPU at a lower quality does without.
        from dictlearn_cli.restore.groups.group_pass import STRIDE, group_pass

        pilot, error = self.prior.denoise_with_error(self._for_prior(noisy), noise, self.effort)
        is_from_camera = noisy.shape[3] == 3 and roughness(noise.powers) > _CAMERA_ROUGHNESS
        if error is not None and is_from_camera:
            return pilot.reshape(noisy.shape)
        variance = None if error is None else window_means(error**2)
        wanted = None if variance is None else _wanted(variance, STRIDE)
        powers, threads = noise.relative_powers, self.effort.threads
        refined = [
            group_pass(plane, its_pilot, powers, threads, wanted)
            for plane, its_pilot in zip(noisy, pilot.reshape(noisy.shape), strict=True)
        ]
        change = np.reshape(refined, pilot.shape) - pilot
        del refined
        share = 0.5 if variance is None else _share(variance, change)
        return (pilot + share * change).reshape(noisy.shape)


def _wanted(variance: np.ndarray, stride: int) -> np.ndarray:
    """Where groups are worth their time, of (H, W, C).

    Only every other reference is taken, as on a chequerboard. The rest would gain under 0.01 dB.
    """
    rows, columns = (np.arange(side) // stride % 2 for side in variance.shape[:2])
    return (variance > _MIN_VARIANCE) & (rows[:, None] == columns)[..., None]


def _share(variance: np.ndarray, change: np.ndarray) -> np.ndarray:
    """s, for each pixel of (H, W, C)."""
    disagreement = window_means(change**2) + 1e-12
    explained = np.minimum(_ERROR_PER_VARIANCE * variance / disagreement, _MAX_SHARE)
    fade = np.clip(variance / _MIN_VARIANCE - 1, 0, 1)
    return fade * explained / (1 + (disagreement / _LARGE_DISAGREEMENT) ** 2)
