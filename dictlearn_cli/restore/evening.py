"""The way into a denoiser of unit noise and back, for pixels of which some are not to be trusted.

On the way in, gaps, mats and hot pixels are filled, so that they affect nothing. On the way back
the light that denoising lost is returned, and what was filled is put back as it was.
"""

from dataclasses import dataclass

import numpy as np

from dictlearn_cli.noise.defects import lone_pixels
from dictlearn_cli.noise.model import FARTHEST, Noise
from dictlearn_cli.noise.validity import invalid_pixels, still_pixels
from dictlearn_cli.restore.light import Steadying, with_light_of
from dictlearn_cli.restore.smooth_fill import smooth_fill

# Under this many photons, a constant patch is a run of empty pixels and not a mat.
_EMPTY_COUNTS = 1.0


@dataclass(frozen=True)
class Evened:
    """All arrays are (..., H, W, C)."""

    noisy: np.ndarray  # float32, with the noise of `noise.relative_powers`
    noise: Noise  # what `noisy` was normalised by
    pixels: np.ndarray  # as they were given
    filled: np.ndarray  # the same without gaps and hot pixels, in float64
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
        noise, gaps = noise.at(corner), invalid_pixels(pixels, invalid)
        filled = np.where(gaps, noise.typical, pixels).astype(float, copy=False)
        even = noise.stabilise(filled)
        found = lone_pixels(even / np.float32(np.sqrt(noise.powers.mean())))
        hot = (found if hot is None else found | hot) & ~gaps
        gaps |= (np.abs(even) >= FARTHEST) & ~hot
        gaps |= _without_noise(pixels, filled, noise)
        if (unknown := gaps | hot).any():
            _fill(filled, unknown, noise)
        if steadying:
            mixed, noise = steadying.apply(filled, noise)
            even = noise.stabilise(mixed)
        elif unknown.any():
            even = noise.stabilise(filled)
        kept = gaps if mend else unknown
        return cls(noise.balance(even), noise, pixels, filled, hot & ~gaps, unknown, kept)

    def back(self, denoised: np.ndarray) -> np.ndarray:
        """From an estimate of `noisy` to the image's units, as float64, within its range."""
        restored = self.noise.restore(denoised)
        shape = -1, *restored.shape[-3:]
        planes = (array.reshape(shape) for array in (restored, self.filled, self.unknown))
        for plane, given, unknown in zip(*planes, strict=True):
            ends = [(given[..., at].min(), given[..., at].max()) for at in range(shape[-1])]
            plane.clip(*np.transpose(ends), out=plane)
            plane[...] = with_light_of(plane, given, unknown, self.noise).clip(*np.transpose(ends))
        np.copyto(restored, self.pixels, where=self.kept)
        return restored


def _fill(pixels: np.ndarray, gaps: np.ndarray, noise: Noise) -> None:
    shape = -1, *pixels.shape[-3:]
    for plane, missing in zip(pixels.reshape(shape), gaps.reshape(shape), strict=True):
        if missing.any():
            centred = (np.where(missing, noise.typical, plane) - noise.typical) / noise.spread
            guess = smooth_fill(centred, missing & ~missing.all(axis=(0, 1)))
            np.copyto(plane, noise.typical + noise.spread * guess, where=missing)


def _without_noise(pixels: np.ndarray, filled: np.ndarray, noise: Noise) -> np.ndarray:
    still = still_pixels(pixels)
    if not still.any():
        return still
    if noise.gain.any():
        still &= noise.deviation(filled) >= _EMPTY_COUNTS**0.5 * noise.gain
    return np.broadcast_to(still.all(axis=-1, keepdims=True), still.shape)
