"""The noise level of a scene, measured in the differences of planes, where still texture cancels.

    σ² = mean (y₁ − y₂)² / 2

The mean is over the twelve highest frequencies of a block, so for pure noise it is distributed as
χ² with 12 degrees of freedom. Quantiles over the blocks make it robust to moving detail.
"""

from itertools import pairwise

import numpy as np
from scipy.fft import dct

from dictlearn_cli.noise.estimator import estimate_joint_noise
from dictlearn_cli.noise.spectrum import BLOCK

_COSINES = dct(np.eye(BLOCK, dtype=np.float32), norm="ortho", axis=0)
FREQUENCIES = np.hypot(*np.indices((BLOCK, BLOCK))).ravel()
_FINEST = FREQUENCIES > 7.5
# Moving detail raises the variance of some blocks, and clipping lowers that of others. So the level
# is raised only as far as the low quantile says, and lowered only as far as the high one does.
_QUANTILES = 0.3, 0.5, 0.8
_CHI_SQUARED = np.array([9.034, 11.340, 15.812]) / 12  # those quantiles, from its table
# With fewer blocks the median's standard error passes 9%, and the stack's own estimate is better.
_MIN_BLOCKS = 32

# The rest are round guesses. Variances are in units of the noise's.
# A frequency with less noise is whitened as if it had this much, since its estimate is unreliable.
_MIN_POWER = 0.05
# A block with less variance is padding, or was interpolated.
_BLANK = 0.01
# Two planes share their noise if their difference has under this share of the expected variance,
# and are copies if it has under the second share of their own.
_SHARED, _COPIED = 0.7, 0.05
# Planes this far apart are taken to have independent noise.
_INDEPENDENT_LAG = 4
# A step in the variance by this factor is another camera or exposure.
_JUMP = 1.8
# Pure noise keeps the quantiles within this factor of each other, and of one.
_TOLERANCE = 1.2
# Fixed-pattern noise is removed if it has this much variance. Less may be the scene's own texture.
_MIN_FIXED = 0.15


def whitened_blocks(planes: np.ndarray, powers: np.ndarray) -> np.ndarray:
    """The cosine coefficients (N, blocks, 64) of `planes` (N, H, W), in units of their noise."""
    count, rows, columns = len(planes), *(side // BLOCK for side in planes.shape[1:])
    blocks = planes[:, : rows * BLOCK, : columns * BLOCK].reshape(count, rows, BLOCK, -1, BLOCK)
    transform = np.kron(_COSINES, _COSINES).T / np.sqrt(powers.clip(_MIN_POWER), dtype="f4")
    return blocks.swapaxes(2, 3).reshape(count, -1, BLOCK**2) @ transform


class Levels:
    """Variances in `planes` (N, H, W), in units of the noise whose spectrum is `powers` (64,)."""

    def __init__(self, planes: np.ndarray, powers: np.ndarray) -> None:
        self._finest = finest = whitened_blocks(planes, powers)[..., _FINEST]
        own = np.mean(finest**2, axis=2)
        self._own = np.where(own > _BLANK, own, np.nan)
        self._near, self._far = map(self._changes, (1, min(_INDEPENDENT_LAG, len(planes) - 1)))

    def breaks(self) -> list[bool]:
        """For each plane but the last, whether the next has the same noise again, or another kind.

        Frames repeat in animations, and share noise after averaging or resampling along the stack.
        """
        far = _quantiles(self._far)[1] if len(self._own) > 2 else 1
        own, nears = ([_quantiles(one)[1] for one in each] for each in (self._own, self._near))
        return [
            near < max(_SHARED * min(*both, far, 1), _COPIED * min(both))
            or max(both) > _JUMP * min(both)
            for near, both in zip(nears, pairwise(own), strict=True)
        ]

    def variances(self, start: int, stop: int) -> tuple[float, float]:
        """Those of temporal and of fixed-pattern noise, in some planes.

        The first is one unless the planes say otherwise. The second is what it lacks of one, as
        far as the mean plane has that much at the highest frequencies.
        """
        low, _, high = self._spread(start, stop)
        if np.isnan(low):
            return 1.0, 0.0
        temporal, count = float(max(low, min(high, 1))), stop - start
        lasting = _quantiles(np.mean(self._finest[start:stop].mean(axis=0) ** 2, axis=1))[0]
        fixed = float(min(lasting - temporal / count, 1 - temporal))
        return temporal, fixed if fixed >= _MIN_FIXED else 0.0

    def upper_bound(self, start: int, stop: int, planes: np.ndarray, scale: float) -> float:
        """Where moving detail may have passed for noise, the estimator for pictures must agree."""
        low, _, high = self._spread(start, stop)
        if not (low > 1 and (low > _TOLERANCE or high > _TOLERANCE * low)):
            return np.inf
        noise = estimate_joint_noise(planes[..., None] * scale, "white")
        return max(noise.describe()["sigma"][0] ** 2, 1) if noise else 1

    def _spread(self, start: int, stop: int) -> np.ndarray:
        return _quantiles(self._near[start : stop - 1] if stop - start > 1 else self._own[start])

    def _changes(self, lag: int) -> np.ndarray:
        changes = np.mean((self._finest[lag:] - self._finest[:-lag]) ** 2, axis=2) / 2
        return np.where(np.isnan(self._own[lag:] + self._own[:-lag]), np.nan, changes)


def _quantiles(variances: np.ndarray) -> np.ndarray:
    """All are one for pure noise, and NaN if too few blocks have any."""
    measured = np.sort(variances[np.isfinite(variances)])
    if len(measured) < _MIN_BLOCKS:
        return np.full(len(_QUANTILES), np.nan)
    return measured[(np.array(_QUANTILES) * len(measured)).astype(int)] / _CHI_SQUARED
