"""The noise of neighbouring planes, measured in their differences, where still texture cancels."""

from itertools import pairwise

import numpy as np
from scipy.fft import dct

from dictlearn_cli.noise.estimator import estimate_joint_noise
from dictlearn_cli.noise.spectrum import BLOCK

_COSINES = dct(np.eye(BLOCK, dtype=np.float32), norm="ortho", axis=0)
FREQUENCIES = np.hypot(*np.indices((BLOCK, BLOCK))).ravel()
# The twelve highest, in which a scene has the least.
_FINEST = FREQUENCIES > 7.5
# Weaker noise is not whitened any further: its level is a guess.
_LEAST_POWER = 0.05
# Blocks with less than this share of the noise are padding, or were filled in.
_BLANK = 0.01
# Moving detail raises the variance of some blocks, and clipping lowers that of others. So the level
# is raised only as far as the quieter ones say, and lowered only as far as the louder ones do.
_QUANTILES = 0.3, 0.5, 0.8
_OF_NOISE = np.array([9.034, 11.340, 15.812]) / 12  # those quantiles of χ² with 12 degrees
# A plane repeats another's noise if their difference has under this share of what it should have.
_REPEATED = 0.7
# A copy differs from its original by less than this share of its own variance.
_COPIED = 0.05
# Planes this far apart are taken to have noise of their own.
_FAR = 4
# A step in the noise's variance by this factor is another camera or exposure.
_JUMP = 1.8
# Noise alone keeps the quantiles within this factor of each other, and of a survey's variance.
# Past it, moving detail may be what was measured, and the level is raised only if a survey agrees.
_EVEN = 1.2
# A pattern that is fixed in place counts as noise from this share of its variance.
_LEAST_FIXED = 0.15
# Fewer blocks than this do not measure noise as well as the survey of the whole stack did.
_FEWEST_BLOCKS = 32


def whitened_blocks(planes: np.ndarray, powers: np.ndarray) -> np.ndarray:
    """The cosine coefficients (N, blocks, 64) of `planes` (N, H, W), in units of their noise."""
    count, rows, columns = len(planes), *(side // BLOCK for side in planes.shape[1:])
    blocks = planes[:, : rows * BLOCK, : columns * BLOCK].reshape(count, rows, BLOCK, -1, BLOCK)
    transform = np.kron(_COSINES, _COSINES).T / np.sqrt(powers.clip(_LEAST_POWER), dtype="f4")
    return blocks.swapaxes(2, 3).reshape(count, -1, BLOCK**2) @ transform


class Levels:
    """Variances in `planes` (N, H, W), in units of the noise whose spectrum is `powers` (64,)."""

    def __init__(self, planes: np.ndarray, powers: np.ndarray) -> None:
        finest, far = whitened_blocks(planes, powers)[..., _FINEST], min(_FAR, len(planes) - 1)
        own, self._finest = np.mean(finest**2, axis=2), finest
        self._own = np.where(own > _BLANK, own, np.nan)
        self._near, self._far = (self._changes(finest, lag) for lag in (1, max(far, 1)))

    def breaks(self) -> list[bool]:
        """For each plane but the last, whether the next has the same noise again, or another kind.

        Frames repeat in animations, and share noise after averaging or resampling along the stack.
        """
        far = _quantiles(self._far)[1] if len(self._own) > 2 else 1
        own = [_quantiles(plane)[1] for plane in self._own]
        return [
            near < max(_REPEATED * min(*both, far, 1), _COPIED * min(both))
            or max(both) > _JUMP * min(both)
            for near, both in zip(self._medians(self._near), pairwise(own), strict=True)
        ]

    def variances(self, start: int, stop: int) -> tuple[float, float]:
        """In some planes: of the noise that changes, and of a pattern that the sensor adds to all.

        The first is one where nothing says otherwise. Such a pattern is as fine as noise in most
        blocks, and makes up what the first lacks of one.
        """
        low, _, high = self._spread(start, stop)
        if np.isnan(low):
            return 1.0, 0.0
        changing, count = float(max(low, min(high, 1))), stop - start
        lasting = _quantiles(np.mean(self._finest[start:stop].mean(axis=0) ** 2, axis=1))[0]
        fixed = float(min(lasting - changing / count, 1 - changing))
        return changing, fixed if fixed >= _LEAST_FIXED else 0.0

    def doubts_rise(self, start: int, stop: int) -> bool:
        """Whether those planes seem noisier than was thought, but perhaps through their detail."""
        low, _, high = self._spread(start, stop)
        return bool(low > 1 and (low > _EVEN or high > _EVEN * low))

    def _spread(self, start: int, stop: int) -> np.ndarray:
        return _quantiles(self._near[start : stop - 1] if stop - start > 1 else self._own[start])

    def _changes(self, finest: np.ndarray, lag: int) -> np.ndarray:
        changes = np.mean((finest[lag:] - finest[:-lag]) ** 2, axis=2) / 2
        return np.where(np.isnan(self._own[lag:] + self._own[:-lag]), np.nan, changes)

    @staticmethod
    def _medians(variances: np.ndarray) -> list[float]:
        return [_quantiles(plane)[1] for plane in variances]


def surveyed_variance(planes: np.ndarray) -> float:
    """Of white noise in `planes` (N, H, W), as it would be found in a picture."""
    noise = estimate_joint_noise(planes[..., None], "white")
    return 0.0 if noise is None else noise.describe()["sigma"][0] ** 2


def _quantiles(variances: np.ndarray) -> np.ndarray:
    """All are one for pure noise, and NaN if too few blocks have any."""
    measured = np.sort(variances[np.isfinite(variances)])
    if len(measured) < _FEWEST_BLOCKS:
        return np.full(len(_QUANTILES), np.nan)
    return measured[(np.array(_QUANTILES) * len(measured)).astype(int)] / _OF_NOISE
