"""Denoising an image one group of channels at a time: R, G and B together, and others alone."""

from dataclasses import dataclass

import numpy as np

from dictlearn_cli.arrays.image import invalid_pixels
from dictlearn_cli.noise.estimate import NoiseEstimate
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.restore.channels import as_floats, float_type
from dictlearn_cli.restore.denoisers.base import Denoiser, HotPixels, unmasked
from dictlearn_cli.restore.stabilised import Stabilised

# In a picture without noise, hot pixels are detected as if its noise were this share of its range.
# A round guess: a quarter of one level in 8 bits.
_NOMINAL_NOISE = 1e-3


@dataclass(frozen=True)
class ChannelGroups(Denoiser[NoiseEstimate]):
    """A group without noise is left as it is, except that its hot pixels may be mended."""

    inner: Denoiser[Noise] | None  # None denoises no group
    mend: bool  # whether to replace hot pixels even in a group without noise
    hot: HotPixels

    def __call__(self, noisy: np.ndarray, noise: NoiseEstimate) -> np.ndarray:
        # Each channel is contiguous, so the system commits no memory to it until it is written.
        out = np.moveaxis(np.empty((noisy.shape[3], *noisy.shape[:3]), float_type(noisy)), 0, 3)
        done: list[int] = []
        for channels, its_noise in noise.groups:
            group = noisy[..., channels[0], None] if len(channels) == 1 else noisy[..., channels]
            # Grey that is stored as RGB is denoised once.
            if twins := [at for at in done if _are_equal(group, noisy[..., at, None])]:
                result = out[..., twins[:1]]
            elif self.inner and its_noise:
                result = self.inner(group, its_noise)
            else:
                result = self._without_denoising(group, its_noise)
            for at, channel in enumerate(channels):
                # The two groups of a Bayer mosaic share red and blue, which get their mean.
                new = result[..., at]
                out[..., channel] = out[..., channel] / 2 + new / 2 if channel in done else new
            done += channels
            del result, new
        return out

    def _without_denoising(self, group: np.ndarray, noise: Noise | None) -> np.ndarray:
        values, invalid = unmasked(group)
        out = as_floats(values)
        if self.mend and (noise := noise or _nominal_noise(values, invalid)):
            work = Stabilised.of(values, noise, invalid)
            replaced = work.hot if invalid is None else work.hot | invalid
            np.copyto(out, work.filled, where=replaced, casting="same_kind")
            count = int(work.hot.any(axis=-1).sum())
            self.hot.found, self.hot.mended = self.hot.found + count, self.hot.mended + count
        return out


def _are_equal(first: np.ndarray, second: np.ndarray) -> bool:
    pairs = zip(unmasked(first), unmasked(second), strict=True)
    return all(a is None or b is None or np.array_equal(a, b, equal_nan=True) for a, b in pairs)


def _nominal_noise(values: np.ndarray, invalid: np.ndarray | None) -> Noise | None:
    """None for a constant picture."""
    known = values[~invalid_pixels(values, invalid)].astype(float)
    # Scaled before the subtraction, which could otherwise overflow.
    if not len(known) or not (sigma := _NOMINAL_NOISE * known.max() - _NOMINAL_NOISE * known.min()):
        return None
    return Noise.white(*(np.full(values.shape[3], one) for one in (sigma, np.median(known))))
