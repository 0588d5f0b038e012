"""Denoising a plane or volume: survey it, even its noise out, and estimate tile by tile."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dictlearn_cli.arrays.tiles import tiles
from dictlearn_cli.compute.devices import namespace_for
from dictlearn_cli.compute.parallel import single_threaded_blas
from dictlearn_cli.models.prior import Effort, Prior
from dictlearn_cli.models.tuned.prior import TunedPrior
from dictlearn_cli.noise.cfa import join_cfa, split_cfa
from dictlearn_cli.noise.defects import stripes
from dictlearn_cli.noise.estimate import NoiseEstimate, estimate_noise
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.noise.validity import constant_regions, invalid_pixels
from dictlearn_cli.restore.channels import as_floats, check_fit
from dictlearn_cli.restore.directions import without_direction
from dictlearn_cli.restore.evening import Evened
from dictlearn_cli.restore.light import Steadying
from dictlearn_cli.restore.mosaics import denoise_wide_mosaic, refine_bayer
from dictlearn_cli.restore.passes import denoise_tile
from dictlearn_cli.settings.restoration import DenoiseSettings

# In a picture without noise, a hot pixel is measured against this share of the range.
_FAINT = 1e-3
# The side of the region that sets how sparse counts are mixed, in every tile alike.
_MIDDLE = 512
# A larger share of hot pixels is noise in its own right, such as salt and pepper.
_MANY_HOT = 0.005
SPECKLED = "it has many hot or dead pixels, which are kept; --hot-pixels mend replaces them"


def denoise_pixels(
    pixels: np.ndarray,
    settings: DenoiseSettings,
    prior: Prior,
    *,
    threads: int,
    device: str = "cpu",
    colour: bool = True,
    invalid: np.ndarray | None = None,
    found: NoiseEstimate | None = None,
    corner: tuple[int, int] = (0, 0),
    into: Callable[..., int] | None = None,
) -> tuple[np.ndarray, dict[str, Any]]:
    """Denoise (H, W, C), or (Z, H, W, C) with a 3-D prior. Returns floats, and what was found.

    `invalid` pixels, and those that are not finite, affect nothing and come out as they went in.
    `found` is the survey of a larger whole, in which these pixels begin at the even `corner`.
    `into` stands in for `denoise_into`, and then takes the planes (N, H, W, C) of a stack.
    """
    effort = Effort(settings.quality, threads, device, settings.adapt)
    prior.check(effort)
    namespace_for(device)
    check_fit(pixels[0] if into else pixels, prior)
    how = settings, prior, effort, into or denoise_into
    if invalid is not None:
        invalid = np.broadcast_to(invalid, pixels.shape)

    def look(image: np.ndarray) -> NoiseEstimate:
        return found or survey_for(prior, image, settings, invalid=invalid, colour=colour)

    with single_threaded_blas():
        seen = look(pixels)
        if settings.destripe:
            pixels = destriped(pixels, invalid, seen.period)
            seen = look(pixels)
        out = as_floats(pixels)
        if seen.bayer:
            gaps = None if invalid is None else split_cfa(invalid)
            phases, half = split_cfa(out), (corner[0] // 2, corner[1] // 2)
            estimate = phases.copy()
            hot = _denoise_parts(phases, gaps, half, seen, *how, estimate)
            if phases.ndim == 3 and settings.strength:
                refine_bayer(phases, gaps, half, seen, settings.strength, prior, effort, estimate)
            join_cfa(estimate, out)
        elif seen.period > 1 and seen.groups[0].noise and settings.strength and out.ndim == 3:
            hot = denoise_wide_mosaic(out, invalid, corner, seen, settings, prior, effort)
        else:
            hot = _denoise_parts(pixels, invalid, corner, seen, *how, out)
    if seen.period > 1 and pixels.shape[-1] > 1:  # Whatever has a colour was drawn on the mosaic.
        np.copyto(out, pixels, where=(pixels != pixels[..., :1]).any(axis=-1, keepdims=True))
    if settings.hot_pixels == "keep" and hot > _MANY_HOT * pixels[..., 0].size:
        seen = replace(seen, warnings=(*seen.warnings, SPECKLED))
    return out, seen.describe() | ({"hot_pixels": hot} if hot else {})


def survey_for(
    prior: Prior, pixels: np.ndarray, settings: DenoiseSettings, **how: Any
) -> NoiseEstimate:
    """`survey`, with the channels that the prior takes together and the noise that it remembers."""
    remembered = None if prior.noise_met is None else NoiseEstimate.from_values(prior.noise_met)
    return estimate_noise(
        pixels, settings, together=prior.channels > 1, remembered=remembered, **how
    )


def _denoise_parts(
    pixels: np.ndarray,
    invalid: np.ndarray | None,
    corner: tuple[int, int],
    found: NoiseEstimate,
    settings: DenoiseSettings,
    prior: Prior,
    effort: Effort,
    into: Callable[..., int],
    out: np.ndarray,
) -> int:
    """Write each part to `out`, which holds the pixels, and count the hot ones."""
    mend, hot, done = settings.hot_pixels == "mend", 0, list[int]()
    for channels, noise in found.groups:
        at = _index(channels)
        image, gaps = pixels[..., at], None if invalid is None else invalid[..., at]
        twin = next((one for one in done if _is_copy(pixels, invalid, channels, one)), None)
        if twin is not None:
            out[..., at] = out[..., twin, None]
            continue
        result = out[..., at]
        if noise is not None and settings.strength > 0:
            noise = noise.scaled(settings.strength).at(corner)
            hot += into(image, noise, prior, effort, result, invalid=gaps, mend=mend)
        elif mend:
            hot += _mend_into(image, noise and noise.at(corner), gaps, result)
        if not isinstance(at, slice):  # The two pictures of a mosaic share red and blue.
            shared = np.isin(channels, done)
            out[..., at] = np.where(shared, out[..., at] / 2 + result / 2, result)
        done += channels
    return hot


def _index(channels: list[int]) -> slice | list[int]:
    """A slice where one will do, since that copies nothing."""
    run = channels == list(range(channels[0], channels[-1] + 1))
    return slice(channels[0], channels[-1] + 1) if run else channels


def _is_copy(pixels: np.ndarray, invalid: np.ndarray | None, channels: list[int], of: int) -> bool:
    """Grey stored as RGB is denoised once."""
    arrays = [pixels] if invalid is None else [pixels, invalid]
    same = (np.array_equal(one[..., channels[0]], one[..., of], equal_nan=True) for one in arrays)
    return len(channels) == 1 and all(same)


def denoise_into(
    image: np.ndarray,
    noise: Noise,
    prior: Prior,
    effort: Effort,
    out: np.ndarray,
    *,
    invalid: np.ndarray | None = None,
    mend: bool = False,
) -> int:
    """Denoise channels that belong together and whose noise is known. Counts the hot pixels."""

    def evened(region: tuple[Any, ...], steadying: Steadying | None = None) -> Evened:
        gaps = None if invalid is None else invalid[region]
        corner = region[1].start, region[2].start
        return Evened.of(image[region], noise, gaps, corner, mend, steadying=steadying)

    example, steadying, hot = image, None, 0
    if effort.adapt or Steadying.may_help(noise):
        side = max(image.shape) if effort.adapt else _MIDDLE
        top, left = np.maximum(np.array(image.shape[-3:-1]) - side, 0) // 2
        example = evened(np.s_[..., top : top + side, left : left + side, :]).filled
        steadying = Steadying.for_counts(example, noise)
    prior = prior.fitted(example, replace(noise, field=None), effort)
    denoise: Callable[..., np.ndarray] = partial(denoise_tile, prior=prior, effort=effort)
    # A dictionary is told the whole spectrum, and a denoiser that has met the noise knows it.
    if isinstance(prior, TunedPrior) and prior.noise_met is None and not effort.adapt:
        denoise = partial(without_direction, denoise)
    for tile in tiles(image.shape):
        work = evened(tile.outer, steadying)
        out[tile.inner] = work.back(denoise(work.noisy, work.noise))[tile.core]
        hot += int(work.hot[tile.core].any(axis=-1).sum()) if work.hot.any() else 0
    return hot


def _mend_into(
    image: np.ndarray, noise: Noise | None, invalid: np.ndarray | None, out: np.ndarray
) -> int:
    """Replace the hot pixels, and change nothing else."""
    known = image[~invalid_pixels(image, invalid)].astype(float)
    if noise is None:
        if not len(known) or not (sigma := _FAINT * known.max() - _FAINT * known.min()):
            return 0
        noise = Noise.white(*(np.full(image.shape[-1], one) for one in (sigma, np.median(known))))
    work = Evened.of(image, noise, invalid)
    np.copyto(out, work.filled, where=work.hot, casting="same_kind")
    return int(work.hot.any(axis=-1).sum())


def destriped(pixels: np.ndarray, invalid: np.ndarray | None, period: int) -> np.ndarray:
    """Floats (..., H, W, C) without the offsets of the rows and columns of each plane."""
    out, gaps = as_floats(pixels), invalid_pixels(pixels, invalid)
    phases = [np.s_[y::period, x::period] for y, x in np.ndindex(period, period)]
    for *plane, channel in np.ndindex(*pixels.shape[:-3], pixels.shape[-1]):
        for phase in phases:
            at = *plane, *phase, channel
            fixed = gaps[at] | constant_regions(out[at][..., None])[..., 0]
            out[at] -= np.where(fixed, 0, stripes(np.where(fixed, np.nan, out[at].astype(float))))
    return out
