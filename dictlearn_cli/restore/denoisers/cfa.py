"""Denoising a raw mosaic from a colour filter array (CFA), without demosaicking it.

A mosaic y is a full-size luminance plus a chrominance c that the filters modulate (Alleysson,
Süsstrunk and Hérault 2005). c changes slowly, so it can be estimated by blurring each colour's
sites, and y − c is a grey picture with all the detail:

    x̂ = D(y − c) + c

At the best quality, x̂ then supplies the two colours that each site lacks, and the whole is denoised
once more as a colour picture, which follows the edges of colours too.

Noise is stabilised with a channel for each site of the layout, as `split_cfa` gives them.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dictlearn_cli.arrays.tiles import MARGIN, SIDE, Tile, tiles
from dictlearn_cli.noise.cfa import join_cfa, split_cfa
from dictlearn_cli.noise.defects import defective_pixels, sure_defects
from dictlearn_cli.noise.estimate import NoiseEstimate
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.restore.channels import float_type
from dictlearn_cli.restore.denoisers.base import ApplyPrior, Denoiser, HotPixels, masked, unmasked
from dictlearn_cli.restore.denoisers.vst import VST
from dictlearn_cli.restore.stabilised import Stabilised

# The σ of the blur that gives c: in pixels for Bayer's layout and for wider ones of three colours,
# and in periods where each site has its own filter. Empirical: less leaves colour noise, and more
# blurs the edges of colours.
_BAYER_BLUR, _WIDE_BLUR, _MULTISPECTRAL_BLUR = 1.2, 1.6, 0.7
# The weight of each estimate against the one before it. On photographs its optimum is broad.
_NEW_SHARE = 0.85
_UNIT_NOISE = Noise.white(np.ones(1), np.zeros(1))
# A third of the colour picture's samples have unit noise, which makes √⅓ = 0.58. The rest of this
# level is an empirical allowance for the errors of x̂ in the other samples.
_COLOUR_NOISE = Noise.white(np.full(3, 0.65), np.zeros(3))


@dataclass(frozen=True)
class Bayer(Denoiser[NoiseEstimate]):
    """A first estimate, as two colour pictures of half the size, gives c."""

    half_size: Denoiser[NoiseEstimate]
    full_size: ApplyPrior | None  # None keeps the first estimate
    mending: str
    hot: HotPixels

    def __call__(self, noisy: np.ndarray, noise: NoiseEstimate) -> np.ndarray:
        sites = _split(noisy, 2)
        estimate = self.half_size(sites, noise)
        if self.full_size and (site_noise := _noise_of_bayer_sites(noise)):
            layout = np.zeros(4, int)
            for channels, _ in noise.groups:
                layout[channels] = 0, 1, 2
            # Invalid and hot pixels came out as they went in, so they have no first estimate.
            lacking = np.ma.filled(estimate == sites, True) | np.isnan(estimate)
            first = _FirstEstimate(estimate, lacking, site_noise.corner)
            inner = _FullSize(self.full_size, layout.reshape(2, 2), first)
            self.hot.found = self.hot.mended = 0  # They are counted again, and better.
            vst = _SiteVST(inner, self.full_size.effort, self.mending, self.hot)
            estimate = vst(sites, site_noise)
        return _joined_like(noisy, estimate)


@dataclass(frozen=True)
class WideCFA(Denoiser[Noise]):
    """X-Trans, Quad Bayer and others. Pictures of single sites would be too small, so y gives c."""

    full_size: ApplyPrior
    layout: np.ndarray  # (period, period): the colour of each site
    mending: str
    hot: HotPixels

    def __call__(self, noisy: np.ndarray, noise: Noise) -> np.ndarray:
        period = len(self.layout)
        site_noise = replace(
            Noise.white(noise.spread.repeat(period**2), noise.typical.repeat(period**2)),
            curves=noise.curves * period**2,
            field=noise.field,
            frame=(-(-noise.frame[0] // period), -(-noise.frame[1] // period)),
            corner=noise.corner,
        ).scaled(float(noise.levels[0, -1]))
        inner = _FullSize(self.full_size, self.layout)
        vst = _SiteVST(inner, self.full_size.effort, self.mending, self.hot)
        return _joined_like(noisy, vst(_split(noisy, period), site_noise))


@dataclass(frozen=True)
class _SiteVST(VST):
    """For one mosaic with a channel for each site. Its tiles are those of the full-size picture."""

    inner: "_FullSize"

    def _fit(self, noisy: np.ndarray, noise: Noise) -> tuple[Denoiser[Noise], None]:
        return self.inner, None

    def _tiles(self, shape: tuple[int, ...]) -> Iterator[Tile]:
        period = math.isqrt(shape[3])
        return tiles(shape, SIDE // period, 2 * MARGIN // period)

    def _stabilise(self, pixels: np.ndarray, noise: Noise, number: int) -> Stabilised:
        mending, layout = "mend" if self.mending == "mend" else "keep", self.inner.layout
        work = VST._stabilise(replace(self, mending=mending), pixels, noise, number)
        if not work.hot.any():
            return work
        # Among sites this far apart a star looks hot too, so the true neighbours must confirm it.
        given = np.where(work.hot, noise.normalise(work.pixels), work.noisy)
        filled = _joined(work.noisy)
        grey = _joined(given) - _Filters.of(layout, filled.shape).chrominance(filled)
        lone = defective_pixels(grey)
        hot = work.hot & split_cfa(lone, len(layout))
        noisy, kept = np.where(hot, work.noisy, given), work.kept | (work.hot & ~hot)
        if self.mending == "auto":
            kept &= ~(hot & split_cfa(sure_defects(grey, lone), len(layout)))
        return replace(work, noisy=noisy, hot=hot, kept=kept)

    def _count(self, hot: np.ndarray) -> int:
        return int(hot.sum())


class _FirstEstimate(NamedTuple):
    values: np.ndarray  # of all tiles, in the image's units
    lacking: np.ndarray
    corner: tuple[int, int]  # where it begins in the frame

    def for_tile(self, noisy: np.ndarray, noise: Noise) -> np.ndarray:
        """Stabilised as the tile `noisy` is, which stands in where the estimate is lacking."""
        top, left = np.subtract(noise.corner, self.corner)
        tile = np.s_[0, top : top + noisy.shape[0], left : left + noisy.shape[1]]
        known = np.where(self.lacking[tile], noise.typical, self.values[tile])
        return np.where(self.lacking[tile], noisy, noise.normalise(known))


@dataclass(frozen=True)
class _FullSize(Denoiser[Noise]):
    """The formula, and the pass in colour, for a tile with a channel for each site."""

    picture: ApplyPrior
    layout: np.ndarray
    first: _FirstEstimate | None = None

    def __call__(self, noisy: np.ndarray, noise: Noise) -> np.ndarray:
        mosaic = _joined(noisy[0])
        filters = _Filters.of(self.layout, mosaic.shape)
        first = _joined(self.first.for_tile(noisy[0], noise)) if self.first else mosaic
        chrominance = filters.chrominance(first)
        grey = (mosaic - chrominance)[None]
        estimate = self.picture.fitted(grey, _UNIT_NOISE)(grey, _UNIT_NOISE)[0] + chrominance
        del grey, chrominance
        if self.first:
            estimate = first + _NEW_SHARE * (estimate - first)
        if self.picture.effort.quality == "best" and self.layout.max() == 2:
            # NL-Bayes and tuning would take the noise to be the same in every sample.
            effort = replace(self.picture.effort, quality="fast", adapt=False)
            colour = filters.demosaicked(mosaic, estimate)[None]
            denoiser = ApplyPrior(self.picture.prior, effort).fitted(colour, _COLOUR_NOISE)
            colour = _COLOUR_NOISE.restore(denoiser(_COLOUR_NOISE.normalise(colour), _COLOUR_NOISE))
            again = (colour[0] * filters.sees).sum(axis=2, keepdims=True, dtype="f4")
            estimate = estimate + _NEW_SHARE * (again - estimate)
        return split_cfa(estimate, len(self.layout))[None]


class _Filters(NamedTuple):
    """The colour filters over a mosaic (H, W, 1)."""

    sees: np.ndarray  # (H, W, colours): one for the colour of each site, and zero for the others
    period: int

    @classmethod
    def of(cls, layout: np.ndarray, shape: tuple[int, ...]) -> "_Filters":
        colours = np.tile(layout, np.array(shape[:2]) // len(layout))
        return cls(np.eye(layout.max() + 1, dtype=np.float32)[colours], len(layout))

    def interpolated(self, mosaic: np.ndarray) -> np.ndarray:
        """Each colour at every pixel, as the mean of its sites nearby."""
        from scipy.ndimage import gaussian_filter

        width = _BAYER_BLUR if self.period == 2 else _WIDE_BLUR
        width = width if self.sees.shape[2] == 3 else _MULTISPECTRAL_BLUR * self.period
        blur = partial(gaussian_filter, sigma=width, axes=(0, 1))
        return blur(mosaic * self.sees) / blur(self.sees)

    def chrominance(self, mosaic: np.ndarray) -> np.ndarray:
        """c: how far each site's own colour is from the mean of all sites nearby."""
        shares = self.sees[: self.period, : self.period].mean(axis=(0, 1))
        return ((self.sees - shares) * self.interpolated(mosaic)).sum(axis=2, keepdims=True)

    def demosaicked(self, noisy: np.ndarray, estimate: np.ndarray) -> np.ndarray:
        """A colour picture with the noisy sites as they are, and the rest from the estimate."""
        chrominance = self.chrominance(estimate)
        return np.where(self.sees, noisy, estimate - chrominance + self.interpolated(chrominance))


def _noise_of_bayer_sites(estimate: NoiseEstimate) -> Noise | None:
    """One model for the four sites. None unless their noise is independent."""
    sites = {}
    for channels, noise in estimate.groups:
        if noise is None or noise.is_correlated:
            return None
        for site, *model in zip(channels, noise.typical, noise.spread, noise.curves, strict=True):
            sites[site] = model
    typical, spread, curves = zip(*(sites[site] for site in range(4)), strict=True)
    assert noise is not None
    four = {"typical": np.array(typical), "spread": np.array(spread), "curves": curves}
    return replace(noise, powers=noise.powers[:1].repeat(4, axis=0), **four)


def _split(noisy: np.ndarray, period: int) -> np.ndarray:
    values, mask = unmasked(noisy)
    return masked(split_cfa(values, period), None if mask is None else split_cfa(mask, period))


def _joined(sites: np.ndarray) -> np.ndarray:
    """(H, W, period²) as a mosaic of whole periods."""
    period = math.isqrt(sites.shape[2])
    mosaic = np.empty((period * sites.shape[0], period * sites.shape[1], 1), sites.dtype)
    join_cfa(sites, mosaic)
    return mosaic


def _joined_like(noisy: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """In a mosaic that is stored as RGB, any pixel with a colour was drawn on it, and is kept."""
    values, out = unmasked(noisy)[0], np.empty(noisy.shape, float_type(noisy))
    join_cfa(sites, out)
    if noisy.shape[3] > 1:
        np.copyto(out, values, where=(values != values[..., :1]).any(axis=3, keepdims=True))
    return out
