"""Denoising a raw colour mosaic at its full size.

Colour changes slowly. With it taken out, the mosaic is a grey picture with all its detail. At the
best quality that estimate then supplies the two colours that each site lacks, and the whole is
denoised as a colour picture, which follows the edges of colours too.

A Bayer mosaic has had a first estimate, as colour pictures of half the size. For a wider layout
those would be too small, so its colour comes from the noisy sites themselves.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dictlearn_cli.arrays.tiles import MARGIN, SIDE, Tile, tiles
from dictlearn_cli.models.prior import Effort, Prior
from dictlearn_cli.noise.cfa import join_cfa, split_cfa
from dictlearn_cli.noise.defects import defective_pixels
from dictlearn_cli.noise.estimate import NoiseEstimate
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.restore.evening import Evened
from dictlearn_cli.restore.passes import denoise_tile
from dictlearn_cli.settings.restoration import DenoiseSettings

# The deviation of the blur that fills in a colour between its sites, for Bayer's layout and
# the wider ones of three colours; and in periods, where each site has its own.
_BAYER_BLUR, _WIDE_BLUR, _OWN_BLUR = 1.2, 1.6, 0.7
# Each look is better than the last. On photographs, the optimum around this share is broad.
_LATER_SHARE = 0.85
_WHITE = Noise.white(np.ones(1), np.zeros(1))
# A third of the colour picture's samples are noisy, and the rest hold the last estimate's errors.
_IN_COLOUR = Noise.white(np.full(3, 0.65), np.zeros(3))


def refine_bayer(
    phases: np.ndarray,
    invalid: np.ndarray | None,
    corner: tuple[int, int],
    found: NoiseEstimate,
    strength: float,
    prior: Prior,
    effort: Effort,
    estimate: np.ndarray,
) -> None:
    """Improve the `estimate` of `phases`. Both are (H, W, 4), as `split_cfa` gives them."""
    if (noise := _noise_of_sites(found)) is None:
        return
    layout, first = np.zeros(4, int), estimate.copy()
    for channels, _ in found.groups:
        layout[channels] = 0, 1, 2
    for tile, work in _evened_tiles(phases, invalid, noise.scaled(strength).at(corner), 2):
        guide = work.noise.normalise(np.where(work.unknown, work.filled, first[tile.outer]))
        noisy, mosaic = _joined(work.noisy), _joined(guide)
        sites = _Sites.of(layout.reshape(2, 2), noisy.shape)
        mosaic += _LATER_SHARE * (_as_grey(noisy, mosaic, sites, prior, effort) - mosaic)
        refined = work.back(split_cfa(_as_colour(noisy, mosaic, sites, prior, effort)))
        known = ~work.unknown[tile.core]
        np.copyto(estimate[tile.inner], refined[tile.core], where=known, casting="same_kind")


def denoise_wide_mosaic(
    pixels: np.ndarray,
    invalid: np.ndarray | None,
    corner: tuple[int, int],
    found: NoiseEstimate,
    settings: DenoiseSettings,
    prior: Prior,
    effort: Effort,
) -> int:
    """Denoise floats (H, W, C) in place, and count the hot pixels."""
    period, one = found.period, found.groups[0].noise
    assert found.cfa_layout is not None
    assert one is not None
    layout = np.roll(found.cfa_layout, np.negative(corner), (0, 1))
    noise = replace(
        Noise.white(one.spread.repeat(period**2), one.typical.repeat(period**2)),
        curves=one.curves * period**2,
        field=one.field,
        frame=(-(-one.frame[0] // period), -(-one.frame[1] // period)),
        corner=(corner[0] // period, corner[1] // period),
    ).scaled(settings.strength * float(one.levels[0, -1]))
    phases = split_cfa(pixels, period)
    estimate, count = phases.copy(), 0
    gaps = None if invalid is None else split_cfa(invalid, period)
    for tile, work in _evened_tiles(phases, gaps, noise, period):
        filled = _joined(work.noisy)
        sites = _Sites.of(layout, filled.shape)
        # Among sites this far apart a star stands alone too, but not among its true neighbours.
        given = np.where(work.hot, work.noise.normalise(work.pixels), work.noisy)
        hot = work.hot & split_cfa(defective_pixels(_joined(given) - sites.colour(filled)), period)
        noisy = _joined(np.where(hot, work.noisy, given))
        mosaic = _as_grey(noisy, noisy, sites, prior, effort)
        mosaic = _as_colour(noisy, mosaic, sites, prior, effort)
        denoised = replace(work, kept=np.zeros_like(hot)).back(split_cfa(mosaic, period))
        changed = ~work.unknown | (hot & (settings.hot_pixels == "mend"))
        np.copyto(estimate[tile.inner], denoised[tile.core], "same_kind", changed[tile.core])
        count += int(hot[tile.core].sum())
    join_cfa(estimate, pixels)
    return count


def _noise_of_sites(found: NoiseEstimate) -> Noise | None:
    """One model for the four sites of a Bayer mosaic, if their noise is independent."""
    sites = {}
    for channels, noise in found.groups:
        if noise is None or noise.is_correlated:
            return None
        for site, *model in zip(channels, noise.typical, noise.spread, noise.curves, strict=True):
            sites[site] = model
    typical, spread, curves = zip(*(sites[site] for site in range(4)), strict=True)
    assert noise is not None
    four = Noise.white(np.array(spread), np.array(typical))
    return replace(four, curves=curves, field=noise.field, frame=noise.frame)


def _evened_tiles(
    phases: np.ndarray, invalid: np.ndarray | None, noise: Noise, period: int
) -> Iterator[tuple[Tile, Evened]]:
    for tile in tiles(phases.shape, SIDE // period, 2 * MARGIN // period):
        corner = tile.outer[1].start, tile.outer[2].start
        gaps = None if invalid is None else invalid[tile.outer]
        yield tile, Evened.of(phases[tile.outer], noise, gaps, corner)


class _Sites(NamedTuple):
    own: np.ndarray  # (H, W, colours): one for that which each site sees, and zero for the others
    period: int

    @classmethod
    def of(cls, layout: np.ndarray, shape: tuple[int, ...]) -> "_Sites":
        colours = np.tile(layout, np.array(shape[:2]) // len(layout))
        return cls(np.eye(layout.max() + 1, dtype=np.float32)[colours], len(layout))

    def between(self, mosaic: np.ndarray) -> np.ndarray:
        """Each colour everywhere, as the mean of its sites nearby."""
        from scipy.ndimage import gaussian_filter

        width = _BAYER_BLUR if self.period == 2 else _WIDE_BLUR
        width = width if self.own.shape[2] == 3 else _OWN_BLUR * self.period
        blur = partial(gaussian_filter, sigma=width, axes=(0, 1))
        return blur(mosaic * self.own) / blur(self.own)

    def colour(self, mosaic: np.ndarray) -> np.ndarray:
        """How far each site's own colour is from grey thereabouts."""
        shares = self.own[: self.period, : self.period].mean(axis=(0, 1))
        return ((self.own - shares) * self.between(mosaic)).sum(axis=2, keepdims=True)


def _as_grey(
    noisy: np.ndarray, last: np.ndarray, sites: _Sites, prior: Prior, effort: Effort
) -> np.ndarray:
    colour = sites.colour(last)
    grey = noisy - colour
    return denoise_tile(grey, _WHITE, prior.fitted(grey, _WHITE, effort), effort) + colour


def _as_colour(
    noisy: np.ndarray, last: np.ndarray, sites: _Sites, prior: Prior, effort: Effort
) -> np.ndarray:
    """A better estimate than the `last`, if the quality allows the time."""
    if effort.quality != "best" or sites.own.shape[2] != 3:
        return last
    colour = sites.colour(last)
    picture = np.where(sites.own, noisy, last - colour + sites.between(colour))
    # Groups and tuning would take its noise to be the same in every sample.
    effort = replace(effort, quality="fast", adapt=False)
    prior = prior.fitted(picture, _IN_COLOUR, effort)
    denoised = denoise_tile(_IN_COLOUR.normalise(picture), _IN_COLOUR, prior, effort)
    mosaic = (_IN_COLOUR.restore(denoised) * sites.own).sum(axis=2, keepdims=True, dtype="f4")
    return last + _LATER_SHARE * (mosaic - last)


def _joined(phases: np.ndarray) -> np.ndarray:
    period = math.isqrt(phases.shape[2])
    mosaic = np.empty((period * phases.shape[0], period * phases.shape[1], 1), phases.dtype)
    join_cfa(phases, mosaic)
    return mosaic
