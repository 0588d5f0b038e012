"""Denoising under a variance-stabilising transform (VST), tile by tile.

    x̂ = f⁻¹(D(f(y)))

f makes the noise of y one everywhere, so D need know no other. For photon counts, f is Anscombe's
transform (1948), and f⁻¹ the unbiased inverse of Mäkitalo and Foi (2013). `noise/model.py` has f,
and `restore/stabilised.py` applies it to pixels of which some are invalid.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from dictlearn_cli.arrays.tiles import SIDE, Tile, tiles
from dictlearn_cli.compute.parallel import map_in_order
from dictlearn_cli.models.prior import Effort
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.restore.channels import float_type
from dictlearn_cli.restore.denoisers.base import Denoiser, HotPixels, unmasked
from dictlearn_cli.restore.denoisers.low_counts import PilotMix, may_be_low
from dictlearn_cli.restore.residual import return_texture
from dictlearn_cli.restore.stabilised import Stabilised

# The side of a window's tiles in one channel. At this size a window takes about 200 MB to denoise.
_WINDOW_TILE = 512
# The side of the central example from which low counts are judged, once for all tiles. A round
# guess, which trades time against missing the picture's subject.
_EXAMPLE = 512
# Planes of more samples in all are stabilised a second time for the inverse, and not kept.
# Keeping them takes about 12 bytes a sample, so this is 25 MB.
_MAX_KEPT = 2**21

# The stabilised planes of one tile, by their number.
Planes = Callable[[int], Stabilised]


@dataclass(frozen=True)
class VST(Denoiser[Noise]):
    inner: Denoiser[Noise]
    effort: Effort
    mending: str  # a choice of `--hot-pixels`
    hot: HotPixels
    is_window: bool = False  # of a stack, whose prior is 2-D; other planes are a volume
    leeway: float = 1  # how much stronger than its model the noise may be

    def __call__(self, noisy: np.ndarray, noise: Noise) -> np.ndarray:
        inner, mix = self._fit(noisy, noise)
        out = np.empty(noisy.shape, float_type(noisy))
        for tile in self._tiles(noisy.shape):
            pixels, its_noise = noisy[tile.outer], noise.at(tile.corner)
            planes: Planes = partial(self._stabilise, pixels, its_noise)
            if len(noisy) == 1 or noisy.size <= _MAX_KEPT:
                planes = lru_cache(None)(planes)
            if mix:
                its_noise = mix.noise(its_noise)
                stabilised = self._stack(planes, pixels.shape, lambda plane: plane.centred)
                stabilised = mix.stabilise(stabilised, its_noise)
            else:
                stabilised = self._stack(planes, pixels.shape, lambda plane: plane.noisy)
            denoised = inner(stabilised, its_noise)
            if len(noisy) == 1 and not mix:
                return_texture(denoised[0], stabilised[0], its_noise, self.leeway)
            self._invert(denoised, planes, mix, tile, out)
            del stabilised, denoised  # before those of the next tile are made
        return out

    def _fit(self, noisy: np.ndarray, noise: Noise) -> tuple[Denoiser[Noise], PilotMix | None]:
        """What must be the same in every tile, or seams would show."""
        middle = np.s_[len(noisy) // 2, None] if self.is_window else slice(None)
        example, mix = unmasked(noisy[middle])[0], None
        if self.effort.adapt:
            example = Stabilised.of(example, noise, unmasked(noisy[middle])[1]).filled
        if may_be_low(noise):
            side = int(_EXAMPLE / len(noisy) ** 0.25)
            top, left = np.maximum(np.array(noisy.shape[1:3]) - side, 0) // 2
            values, invalid = unmasked(noisy[:, top : top + side, left : left + side])
            mix = PilotMix.fit(Stabilised.of(values, noise, invalid, (top, left)).filled, noise)
        return self.inner.fitted(example, replace(noise, field=None)), mix

    def _tiles(self, shape: tuple[int, ...]) -> Iterator[Tile]:
        if self.is_window:
            return tiles(shape[1:], int(_WINDOW_TILE / shape[3] ** 0.25))
        return tiles(shape, SIDE)

    def _stabilise(self, pixels: np.ndarray, noise: Noise, number: int) -> Stabilised:
        values, invalid = unmasked(pixels[number])
        work = Stabilised.of(values, noise, invalid, mending=self.mending)
        return work if invalid is None else replace(work, kept=work.kept & ~invalid)

    def _stack(
        self, planes: Planes, shape: tuple[int, ...], array_of: Callable[[Stabilised], np.ndarray]
    ) -> np.ndarray:
        """One array of every plane, as (N, H, W, C)."""
        if shape[0] == 1:
            return array_of(planes(0))[None]  # no copy
        each = map_in_order(planes, range(shape[0]), self.effort.threads)
        return np.fromiter(map(array_of, each), (np.float32, shape[1:]), shape[0])

    def _invert(
        self,
        denoised: np.ndarray,
        planes: Planes,
        mix: PilotMix | None,
        tile: Tile,
        out: np.ndarray,
    ) -> None:
        """Write the core of a tile to `out`, and count its hot pixels."""

        def invert(number: int) -> tuple[int, int]:
            work = mix.rescaled(planes(number)) if mix else planes(number)
            out[number][tile.inner] = work.invert(denoised[number])[tile.core]
            if not (hot := work.hot[tile.core]).any():
                return 0, 0
            return self._count(hot), self._count(hot & ~work.kept[tile.core])

        for found, mended in map_in_order(
            invert, range(len(out)), min(self.effort.threads, len(out))
        ):
            self.hot.found += found
            self.hot.mended += mended

    def _count(self, hot: np.ndarray) -> int:
        """A pixel counts once, however many of its channels are hot."""
        return int(hot.any(axis=-1).sum())
