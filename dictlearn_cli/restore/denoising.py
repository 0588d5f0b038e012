"""Denoising, tile by tile: even out the noise, make a first estimate, and refine it."""

from dataclasses import dataclass

import numpy as np

from dictlearn_cli.arrays.tiles import tiles
from dictlearn_cli.models.dictionary.model import Dictionary
from dictlearn_cli.models.tuned.apply import tuned_pass
from dictlearn_cli.models.tuned.model import Prior, TunedDenoiser
from dictlearn_cli.models.tuned.pyramid import mend_coarse_scales
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.noise.spectrum import levels_of

# The group pass's share of the result. A tuned denoiser is about as good, and errs differently.
_GROUP_SHARE = {TunedDenoiser: 0.5, Dictionary: 1.0}
# Groups stay within a plane, so they know less than 3-D atoms do.
_VOLUME_SHARE = 0.3


@dataclass(frozen=True)
class Denoiser:
    """A dictionary's atoms must already be in the colour space of `noise.normalise`."""

    prior: Prior
    noise: Noise
    quality: str
    threads: int
    device: str = "cpu"

    def fill(self, image: np.ndarray, out: np.ndarray) -> None:
        """Denoise an image (H, W, C) or a volume (Z, H, W, C) into `out`."""
        for tile in tiles(image.shape):
            noisy = self.noise.normalise(image[tile.outer])
            estimate = self._first_pass(noisy)
            if self.quality == "best":
                estimate = self._refine(noisy, estimate)
            if self.quality == "best" or self.noise.is_correlated:
                estimate = self._mend_blotches(noisy, estimate)
            out[tile.inner] = self.noise.restore(estimate[tile.core])

    def _first_pass(self, noisy: np.ndarray) -> np.ndarray:
        if isinstance(self.prior, Dictionary):
            from dictlearn_cli.models.dictionary.patch_pass import patch_pass

            return patch_pass(noisy, self.prior, self.noise, self.threads)
        arguments = noisy, self.prior, self.noise.levels, self.threads, self.device
        if self.quality == "fast":
            return tuned_pass(*arguments)
        return (tuned_pass(*arguments) + tuned_pass(*arguments, view=3)) / 2

    def _mend_blotches(self, noisy: np.ndarray, estimate: np.ndarray) -> np.ndarray:
        if isinstance(model := self.prior, Dictionary):
            return estimate  # A plain dictionary belongs to the scale that it was learned at.

        def restore(image: np.ndarray, powers: np.ndarray) -> np.ndarray:
            levels = levels_of(powers).astype(np.float32)
            unit = levels[:, 0]
            return unit * tuned_pass(image / unit, model, levels, self.threads, self.device)

        return mend_coarse_scales(noisy, estimate, self.noise.relative_powers, restore)

    def _refine(self, noisy: np.ndarray, first: np.ndarray) -> np.ndarray:
        from dictlearn_cli.restore.groups.group_pass import group_pass

        share = _VOLUME_SHARE if noisy.ndim == 4 else _GROUP_SHARE[type(self.prior)]
        shape = -1, *noisy.shape[-3:]
        planes = zip(noisy.reshape(shape), first.reshape(shape), strict=True)
        powers = self.noise.relative_powers
        second = [group_pass(plane, guide, powers, self.threads) for plane, guide in planes]
        return first + share * (np.reshape(second, first.shape) - first)
