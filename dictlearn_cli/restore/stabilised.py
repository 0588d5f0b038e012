"""The variance-stabilising transform (VST) and its inverse, for pixels of which some are bad.

On the way in, invalid pixels, constant borders and hot pixels are interpolated, so that they affect
nothing. On the way back, lost flux is returned, and those pixels are put back as they were,
except for the hot ones that are to be mended.
"""

from dataclasses import dataclass

import numpy as np

from dictlearn_cli.arrays.image import invalid_pixels
from dictlearn_cli.noise.curves import PoissonGaussian, Speckle
from dictlearn_cli.noise.defects import defective_pixels, sure_defects
from dictlearn_cli.noise.model import FARTHEST, Noise
from dictlearn_cli.noise.validity import constant_regions, empty_ground
from dictlearn_cli.restore.flux import conserve_flux
from dictlearn_cli.restore.residual import window_means
from dictlearn_cli.restore.smooth_fill import smooth_fill

# The logarithm that stabilises speckle hides even a far outlier, whose flux would then be spread.
# So it is sought before that. Speckle itself is this sharp in about one pixel of 10⁵. Such a pixel
# may be a true point target, so it is never a sure defect.
_SHARPNESS_IN_SPECKLE = 30
_TINY = np.finfo(np.float32).tiny


@dataclass(frozen=True)
class Stabilised:
    """All arrays are (..., H, W, C)."""

    noisy: np.ndarray  # `noise.normalise` of the filled pixels
    noise: Noise
    pixels: np.ndarray  # as they were given
    centred: np.ndarray  # `noise.centred` of the filled pixels
    hot: np.ndarray  # hot and dead pixels
    unknown: np.ndarray  # all that were filled: invalid, hot or in a constant region
    kept: np.ndarray  # those of them that come out as they went in

    @classmethod
    def of(
        cls,
        pixels: np.ndarray,
        noise: Noise,
        invalid: np.ndarray | None = None,
        corner: tuple[int, int] = (0, 0),
        mending: str = "keep",
    ) -> "Stabilised":
        """The pixels begin at `corner`. `mending` is a choice of `--hot-pixels`."""
        noise = noise.at(corner)
        centred = noise.centred(pixels)
        gaps = np.zeros_like(centred, bool)
        has_gaps = invalid is not None or not -FARTHEST < centred.min() <= centred.max() < FARTHEST
        if has_gaps:
            gaps |= invalid_pixels(pixels, invalid)
            # NaN equals no value, so invalid pixels never count as a constant region.
            centred[gaps] = np.nan
        constant = _constant_regions(centred, noise)
        if has_gaps:
            centred[gaps] = 0
        stable, strength = noise.vst(centred), float(np.sqrt(noise.powers.mean()))
        in_sigmas = stable if strength == 1 else stable / strength
        hot = defective_pixels(in_sigmas)
        gaps |= constant
        sure = np.zeros_like(hot) if mending == "keep" else sure_defects(in_sigmas, hot & ~gaps)
        if any(isinstance(curve, Speckle) for curve in noise.curves):
            hot |= defective_pixels(centred, sharpness=_SHARPNESS_IN_SPECKLE)
        hot = (hot | sure) & ~gaps
        if has_gaps:
            gaps |= (np.abs(centred) >= FARTHEST) & ~hot
        if (unknown := gaps | hot).any():
            _fill(centred, unknown)
            if gaps.any():
                _quieten(centred, gaps, noise)
            stable = noise.vst(centred)
        kept = gaps if mending == "mend" else unknown
        if mending == "auto" and sure.any():
            kept = gaps | (hot & ~sure)
        return cls(noise.to_opponent(stable), noise, pixels, centred, hot, unknown, kept)

    @property
    def filled(self) -> np.ndarray:
        """The pixels with the unknown ones interpolated, in float64."""
        return self.noise.uncentred(self.centred)

    def invert(self, denoised: np.ndarray) -> np.ndarray:
        """From an estimate of one plane of `noisy` to float64 in the image's units and range."""
        estimate = self.noise.inverse_vst(denoised)
        ranges = [(given.min(), given.max()) for given in np.moveaxis(self.centred, 2, 0)]
        _clip(estimate, ranges)
        conserve_flux(estimate, self.centred, self.unknown, self.noise)
        _clip(estimate, ranges)
        restored = self.noise.uncentred(estimate)
        for at in range(len(ranges)):  # Float32 has rounded those ranges, so clip to the true ones.
            given, unknown = self.pixels[..., at], self.unknown[..., at]
            if (known := given[~unknown] if unknown.any() else given).size:
                restored[..., at].clip(
                    float(known.min()), float(known.max()), out=restored[..., at]
                )
        if self.kept.any():
            np.copyto(restored, self.pixels, where=self.kept)
        return restored


def _clip(image: np.ndarray, ranges: list[tuple[float, float]]) -> None:
    for channel, ends in zip(np.moveaxis(image, 2, 0), ranges, strict=True):
        channel.clip(*ends, out=channel)


def _fill(centred: np.ndarray, gaps: np.ndarray) -> None:
    for at in np.ndindex(centred.shape[:-3]):
        if (missing := gaps[at]).any():
            centred[at][missing] = 0
            centred[at] = smooth_fill(centred[at], missing & ~missing.all(axis=(0, 1)))


def _quieten(filled: np.ndarray, gaps: np.ndarray, noise: Noise) -> None:
    """Shrink the fill toward the local mean, where the two differ by no more than noise does.

    It carries on the noise of the pixels at its rim, which a denoiser would take for structure.
    """
    for at in np.ndindex(filled.shape[:-3]):
        means = window_means(filled[at])
        detail = filled[at] - means
        variances = noise.relative_deviation(means) ** 2 * np.float32(noise.powers.mean()) + _TINY
        filled[at] -= gaps[at] * detail * (variances / (detail**2 + variances))


def _constant_regions(centred: np.ndarray, noise: Noise) -> np.ndarray:
    """Those that are constant in all channels. Pixels without a photon are data, and no border."""
    constant = constant_regions(centred)
    if not constant.any():
        return constant
    for at, curve in enumerate(noise.curves):
        if isinstance(curve, PoissonGaussian):
            counts = (centred[..., at] + 1 / curve.size) / curve.size
            constant[..., at] &= np.abs(counts) >= 1
    constant &= ~empty_ground(centred, constant)
    return np.broadcast_to(constant.all(axis=-1, keepdims=True), constant.shape)
