"""Refining a prior's estimate by NL-Bayes (Lebrun, Buades and Morel 2013).

The prior's estimate p is the pilot of NL-Bayes (`restore/groups/`), which gives an estimate g. That
is the better one on repeating texture, and the worse one in smooth areas, so they are blended:

    x̂ = p + s (g − p),    s = min(2.5 v / d, 0.7) / (1 + (d / 0.05)²)

d is the local mean of (g − p)², and v the local variance of the prior's self-ensemble. So s is the
share of their disagreement that the prior's own error explains. A prior that has no
self-ensemble gets s = ½.
"""

import numpy as np

from dictlearn_cli.noise.model import Noise
from dictlearn_cli.restore.denoisers.base import ApplyPrior
from dictlearn_cli.restore.residual import window_means

# The three constants of s are empirical. The first is the ratio of the prior's error that NL-Bayes
# does not share to v, and the second limits the harm where that ratio is wrong.
_ERROR_PER_VARIANCE, _MAX_SHARE = 2.5, 0.7
# A general prior seldom has so large a d. One that does was tuned to such pictures, and is right.
_LARGE_DISAGREEMENT = 0.05


class NLBayes(ApplyPrior):
    def __call__(self, noisy: np.ndarray, noise: Noise) -> np.ndarray:
        # It imports Numba, which a run on a GPU at a lower quality does without.
        from dictlearn_cli.restore.groups.group_pass import group_pass

        pilot, error = self.prior.denoise_with_error(self._for_prior(noisy), noise, self.effort)
        planes = zip(noisy, pilot.reshape(noisy.shape), strict=True)
        refined = [group_pass(*pair, noise.relative_powers, self.effort.threads) for pair in planes]
        change = np.reshape(refined, pilot.shape) - pilot
        del refined
        share = 0.5 if error is None else _share(error, change)
        return (pilot + share * change).reshape(noisy.shape)


def _share(error: np.ndarray, change: np.ndarray) -> np.ndarray:
    """s, for each pixel of (H, W, C)."""
    variance, disagreement = (window_means(values**2) + 1e-12 for values in (error, change))
    explained = np.minimum(_ERROR_PER_VARIANCE * variance / disagreement, _MAX_SHARE)
    return explained / (1 + (disagreement / _LARGE_DISAGREEMENT) ** 2)
