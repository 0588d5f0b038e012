"""The way into a denoiser of unit noise and back, for pixels of which some are not to be trusted.

On the way in, gaps, mats and hot pixels are filled, so that they affect nothing. On the way back
the light that denoising lost is returned, and what was filled is put back as it was.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dictlearn_cli.noise.curves import PoissonGaussian
from dictlearn_cli.noise.defects import defective_pixels
from dictlearn_cli.noise.model import FARTHEST, Noise
from dictlearn_cli.noise.validity import constant_regions, invalid_pixels
from dictlearn_cli.restore.light import Steadying, return_light
from dictlearn_cli.restore.smooth_fill import smooth_fill

# Under this many photons, a constant patch is a run of empty pixels and not a mat.
_EMPTY_COUNTS = 1.0
# In photons or typical deviations, whichever is more: a pixel this far below darkness is dead.
_BELOW_DARK = 5


@dataclass(frozen=True)
class Evened:
    """All arrays are (..., H, W, C)."""

    noisy: np.ndarray  # float32, with the noise of `noise.relative_powers`
    noise: Noise  # what `noisy` was normalised by
    pixels: np.ndarray  # as they were given
    centred: np.ndarray  # the same as `noise.centred`, without gaps and hot pixels
    hot: np.ndarray
    unknown: np.ndarray  # gaps, hot pixels and those without noise
    kept: np.ndarray  # those of them that come out as they went in

    @classmethod
    def of(
        cls,
        pixels: np.ndarray,
        noise: Noise,
        invalid: np.ndarray | None = None,
        corner: tuple[int, int] = (0, 0),
        mend: bool = False,
        hot: np.ndarray | None = None,
        steadying: Steadying | None = None,
    ) -> "Evened":
        """`hot` marks pixels that are known to be so, and `mend` leaves all hot pixels replaced."""
        noise = noise.at(corner)
        centred = noise.centred(pixels)
        gaps = np.zeros_like(centred, bool)
        if far := invalid is not None or not -FARTHEST < centred.min() <= centred.max() < FARTHEST:
            gaps |= invalid_pixels(pixels, invalid)
            centred[gaps] = np.nan  # It equals nothing, so it joins no mat.
        still = _without_noise(centred, noise)
        if far:
            centred[gaps] = 0
        even, strength = noise.vst(centred), float(np.sqrt(noise.powers.mean()))
        found = defective_pixels(even if strength == 1 else even / strength)
        # Evening hides what lies below no light at all, so those are found here.
        for at, counts, size in _counted(centred, noise):
            found[..., at] |= counts < -_BELOW_DARK * max(1, 1 / size)
        gaps |= still
        hot = (found if hot is None else found | hot) & ~gaps
        if far:
            gaps |= (np.abs(centred) >= FARTHEST) & ~hot
        if (unknown := gaps | hot).any():
            _fill(centred, unknown)
            even = noise.vst(centred)
        if steadying:
            centred, even, noise = steadying.apply(centred, noise)
        return cls(
            noise.to_opponent(even), noise, pixels, centred, hot, unknown, gaps if mend else unknown
        )

    @property
    def filled(self) -> np.ndarray:
        """The pixels without gaps and hot ones, in float64."""
        return self.noise.uncentred(self.centred)

    def back(self, denoised: np.ndarray) -> np.ndarray:
        """From an estimate of `noisy` to the image's units, as float64, within its range."""
        return self._settled(self.noise.inverse_vst(denoised))

    def finish(self, restored: np.ndarray) -> np.ndarray:
        """The rest of `back`, for an estimate that is in the image's units already."""
        return self._settled(self.noise.centred(restored))

    def _settled(self, estimate: np.ndarray) -> np.ndarray:
        counted = self.noise.gain.any()
        variances = self.noise.relative_deviation(estimate) ** 2 if counted else None
        indices = np.ndindex(*estimate.shape[:-3], estimate.shape[-1])
        planes = [(*plane, ..., channel) for *plane, channel in indices]
        for at in planes:
            mine, given = estimate[at], self.centred[at]
            ends = given.min(), given.max()
            mine.clip(*ends, out=mine)
            return_light(
                mine, given, self.unknown[at], None if variances is None else variances[at]
            )
            mine.clip(*ends, out=mine)
        restored = self.noise.uncentred(estimate)
        for at in planes:  # Float32 has blurred the ends of the range a little.
            known = (
                self.pixels[at][~self.unknown[at]] if self.unknown[at].any() else self.pixels[at]
            )
            if known.size:
                restored[at].clip(float(known.min()), float(known.max()), out=restored[at])
        if self.kept.any():
            np.copyto(restored, self.pixels, where=self.kept)
        return restored


def _fill(centred: np.ndarray, gaps: np.ndarray) -> None:
    for at in np.ndindex(centred.shape[:-3]):
        if (missing := gaps[at]).any():
            centred[at][missing] = 0
            centred[at] = smooth_fill(centred[at], missing & ~missing.all(axis=(0, 1)))


def _without_noise(centred: np.ndarray, noise: Noise) -> np.ndarray:
    still = constant_regions(centred)
    if not still.any():
        return still
    for at, counts, _ in _counted(centred, noise):
        still[..., at] &= np.abs(counts) >= _EMPTY_COUNTS
    return np.broadcast_to(still.all(axis=-1, keepdims=True), still.shape)


def _counted(centred: np.ndarray, noise: Noise) -> Iterator[tuple[int, np.ndarray, float]]:
    """Each channel that counts photons, its counts, and the size of one."""
    for at, curve in enumerate(noise.curves):
        if isinstance(curve, PoissonGaussian):
            yield at, (centred[..., at] + 1 / curve.size) / curve.size, curve.size
