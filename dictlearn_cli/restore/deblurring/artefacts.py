"""The prior's step of deblurring: removing the noise that the data step has amplified.

That noise lies in some frequencies only. The denoiser is told in which, or it would take it for
texture. Noise at low frequencies is too coarse for its patches, so it also sees the scene at half
size, and the two results are mixed there (as in Facciolo, Pierazzo and Morel 2017, "Conservative
scale recomposition for multiscale denoising").
"""

from dataclasses import replace

import numpy as np
from scipy import fft

from dictlearn_cli.compute.parallel import map_in_order
from dictlearn_cli.models.prior import Effort, Prior
from dictlearn_cli.noise.colours import opponent_axes
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.noise.spectrum import BAND, BLOCK
from dictlearn_cli.restore.deblurring.blur import Blur

# The last estimate has errors at all frequencies, so the low, middle and high bands are given at
# least these shares of the power: at full size, and at half size. They were chosen by trial.
_MIN_POWERS, _MIN_POWERS_AT_HALF = (1, 0.2, 0.02), (1, 0.5, 0.2)
# The share of the result at half size, if the high band has no noise. Chosen by trial.
_HALF_SHARE = 0.5
# A volume with fewer planes, two patches' worth, is too thin to denoise in side view.
_MIN_DEPTH = 2 * BLOCK
# Each call of a denoiser costs time, so small planes are joined into strips of about this size. A
# round figure.
_STRIP_SAMPLES = 2**16


class ArtefactDenoiser:
    def __init__(self, prior: Prior, noise: Noise, blur: Blur, threads: int) -> None:
        self.prior, self.blur, self.threads = prior, blur, threads
        # From stabilised channels to opponent colours whose noise has unit variance.
        self.to_opponent = (opponent_axes(noise.spread).T / noise.levels[:, 0]).astype(np.float32)
        self.white = Noise.white(np.ones(len(self.to_opponent)), np.zeros(len(self.to_opponent)))

    def residual(
        self, stabilised: np.ndarray, level: float, penalty: float, view: int
    ) -> np.ndarray:
        """What the prior removes as noise of this `level`, after a data step with this `penalty`.

        `view` differs from round to round, and is 0 in the last.
        """
        noisy = stabilised @ (self.to_opponent / level)
        gains = self.blur.noise_gain(penalty)
        removed = self._removed(noisy, np.maximum(gains / gains.max(), _MIN_POWERS), view)
        if share := _HALF_SHARE * max(1 - gains[1:].max() / gains.max(), 0):
            powers = self.blur.noise_gain(penalty, zoom=0.5)
            powers = np.maximum(powers / powers.max(), _MIN_POWERS_AT_HALF)
            # The low quarter of an orthonormal DCT is the scene at half size, with the same noise.
            height, width = ((side + 1) // 2 for side in noisy.shape[-3:-1])
            low, spectrum = np.s_[..., :height, :width, :], _dct(removed)
            coarse = _dct(self._removed(_inverse_dct(_dct(noisy)[low]), powers, view))
            spectrum[low] += np.float32(share) * (coarse - spectrum[low])
            removed = _inverse_dct(spectrum)
        return removed @ (level * np.linalg.inv(self.to_opponent))

    def _removed(self, noisy: np.ndarray, band_powers: np.ndarray, view: int) -> np.ndarray:
        noise = replace(self.white, powers=self.white.powers * band_powers[BAND.clip(0)])
        if noisy.ndim - 1 == self.prior.axes:
            return noisy - self.prior.denoise(noisy, noise, Effort(threads=self.threads, view=view))
        # A 2-D prior sees a volume's depth by slicing it along another axis each round.
        axis = view % 3 if min(noisy.shape[:3]) >= _MIN_DEPTH else 0
        planes = np.moveaxis(noisy, axis, 0)

        def denoised(batch: np.ndarray) -> np.ndarray:
            strip = _odd_ones_flipped(batch).reshape(-1, *batch.shape[2:])
            strip = self.prior.denoise(strip, noise, Effort(view=view))
            return _odd_ones_flipped(strip.reshape(batch.shape))

        count = max(_STRIP_SAMPLES // planes[0].size, 1)
        batches = (planes[at : at + count] for at in range(0, len(planes), count))
        results = np.concatenate(list(map_in_order(denoised, batches, self.threads)))
        return noisy - np.moveaxis(results, 0, axis)


def _odd_ones_flipped(planes: np.ndarray) -> np.ndarray:
    """Laid below each other, such planes of a volume join without a step."""
    flipped = planes.copy()
    flipped[1::2] = planes[1::2, ::-1]
    return flipped


def _dct(planes: np.ndarray) -> np.ndarray:
    return fft.dctn(planes, axes=(-3, -2), norm="ortho")


def _inverse_dct(spectra: np.ndarray) -> np.ndarray:
    return fft.idctn(spectra, axes=(-3, -2), norm="ortho")
