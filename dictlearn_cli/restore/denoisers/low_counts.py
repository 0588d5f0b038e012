"""Counts of about a photon a pixel or fewer, which the Anscombe transform does not stabilise.

The counts y are first mixed with a pilot estimate μ:

    z = λ y + (1 − λ) μ

If μ is the true intensity, z is like a count of photons that are λ² times as large and 1 / λ² times
as many, for which the transform works again. This is one iteration of the iterative VST of Azzari
and Foi (2016), "Variance stabilization for noisy+estimate combination in iterative Poisson
denoising". Our μ is the Gaussian blur of y that has the least estimated error.
"""

from dataclasses import dataclass, replace

import numpy as np

from dictlearn_cli.noise.curves import PoissonGaussian
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.noise.spectrum import BLOCK, interpolation
from dictlearn_cli.restore.stabilised import Stabilised

# The σ of the blurs that are tried, in pixels and in planes: from almost none to almost a mean.
_WIDTHS, _DEPTHS = 0.7 * 2 ** (np.arange(8) / 2), 2.0 ** np.arange(-1, 5)
# λ gives the mix this many photons, about the fewest that the transform brings to unit variance.
_PHOTONS = 3
# A denoiser of N planes pools their photons, so λ is raised by this power of N. Of 0 to 0.3, it was
# about the best on moving and still stacks of 5 to 24 planes, with 0.1 to 1 photon a pixel.
_POOLING = 0.25
# The range of λ; round guesses. Below it the result is just the blur, and above it just the counts.
_MIN_SHARE, _MAX_SHARE = 0.1, 0.9
# The pilot's own noise adds to that of the mix, so the level is raised by this power of 1 / λ.
# By trial on drawn and sample pictures, that gains 1 dB at 0.2 photons a pixel.
_PILOT_NOISE = 0.3
# The frequencies at which the spectrum is weighted. Enough to resolve the widest blur.
_LINE = 64


def may_be_low(noise: Noise) -> bool:
    """Whether the noise is that of photons, and a typical pixel has few."""
    if not noise.gain.all():
        return False
    return bool(np.mean(noise.spread / noise.gain) < _MAX_SHARE * _PHOTONS**0.5)


@dataclass(frozen=True)
class PilotMix:
    share: float  # λ
    blur: tuple[float, ...]  # σ along planes, rows and columns

    @classmethod
    def fit(cls, image: np.ndarray, noise: Noise) -> "PilotMix | None":
        """For (N, H, W, C) without invalid pixels. None if it has enough photons."""
        counts = (image - noise.typical) / noise.gain + (noise.spread / noise.gain) ** 2
        blur = _best_blur(counts, noise.powers.mean(axis=0) / noise.powers.mean())
        pilot = _blurred(counts, blur).clip(0)
        # The intensity is weighted by itself, since bright spots on black are not low counts.
        intensity = np.sum(pilot**2) / max(pilot.sum(), 1)
        share = max(_PHOTONS**-0.5 * intensity**0.5, _MIN_SHARE)
        if share >= _MAX_SHARE:
            return None
        return cls(float(min(share * len(image) ** _POOLING, _MAX_SHARE)), blur)

    def noise(self, noise: Noise) -> Noise:
        """That of the mix."""
        curves = tuple(
            PoissonGaussian(self.share * curve.size, curve.toe / self.share**2)
            for curve in noise.curves
            if isinstance(curve, PoissonGaussian)
        )
        mixed = replace(noise, spread=self.share * noise.spread, curves=curves)
        return mixed.scaled(self.share**-_PILOT_NOISE)

    def stabilise(self, centred: np.ndarray, mixed_noise: Noise) -> np.ndarray:
        """f(z), for the counts as `Noise.centred` gives them."""
        mixed = centred + (1 / self.share - 1) * _blurred(centred, self.blur)
        return mixed_noise.to_opponent(mixed_noise.vst(mixed))

    def rescaled(self, work: Stabilised) -> Stabilised:
        """The same counts in the units of the mix, so that they invert a denoised f(z)."""
        return replace(work, noise=self.noise(work.noise), centred=work.centred / self.share)


def _blurred(image: np.ndarray, blur: tuple[float, ...]) -> np.ndarray:
    from scipy.ndimage import gaussian_filter

    return gaussian_filter(image, blur, axes=(0, 1, 2))


def _best_blur(counts: np.ndarray, spectrum: np.ndarray) -> tuple[float, ...]:
    """The blur B with the least unbiased estimate of its squared error, which less a constant is

        mean (y − B y)² + 2 b mean(y)

    where b is the mean of B's gains, weighted by the noise's `spectrum` (64,). For white noise that
    is the weight of a pixel in its own blur. B multiplies each cosine coefficient by a gain, so one
    transform serves for all blurs.
    """
    from scipy.fft import dctn

    power = np.square(dctn(counts, axes=(0, 1, 2), norm="ortho")).sum(axis=3) / counts.size
    depths = _DEPTHS if len(counts) > 1 else np.zeros(1)
    along, down, across = map(_gains, (depths, _WIDTHS, _WIDTHS), power.shape)

    def passed(exponent: int) -> np.ndarray:
        """Σ power · gain^exponent, for each depth and width."""
        return along**exponent @ np.einsum("nyw,wy->nw", power @ across.T**exponent, down**exponent)

    line = _gains(_WIDTHS, _LINE) @ interpolation(_LINE).T
    line /= line.sum(axis=1, keepdims=True)
    excess = np.einsum("wy,yx,wx->w", line, spectrum.reshape(BLOCK, BLOCK), line)
    centre_weight = np.outer(along.mean(axis=1), excess / (2 * np.pi * _WIDTHS**2))
    risks = passed(2) - 2 * passed(1) + 2 * centre_weight * counts.mean()
    depth, width = np.unravel_index(risks.argmin(), risks.shape)
    return float(depths[depth]), float(_WIDTHS[width]), float(_WIDTHS[width])


def _gains(widths: np.ndarray, length: int) -> np.ndarray:
    """What a Gaussian blur of each width multiplies the cosines of a line by: (widths, length)."""
    frequencies = np.pi * np.arange(length) / length
    # A sampled Gaussian has the spectrum of the continuous one and of its alias.
    aliases = np.array([frequencies, frequencies - 2 * np.pi])
    gains = np.exp(-(np.multiply.outer(widths, aliases) ** 2) / 2).sum(axis=1)
    return gains / gains[:, :1]
