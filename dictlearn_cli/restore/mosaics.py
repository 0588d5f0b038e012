"""A second look at a raw colour mosaic, at its full size.

As colour pictures of half the size, its sites lose their places beside each other. But colour
changes slowly. With the first estimate's colour taken out, the mosaic is a grey picture with all
its detail, and the two estimates err differently enough that a mix of them beats both.
"""

from dataclasses import replace

import numpy as np

from dictlearn_cli.arrays.tiles import tiles
from dictlearn_cli.models.prior import Effort, Prior
from dictlearn_cli.noise.defects import join_mosaic, split_mosaic
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.noise.survey import Survey
from dictlearn_cli.restore.evening import Evened
from dictlearn_cli.restore.passes import denoise_tile

_COLOUR_BLUR = 1.2
# The second estimate is the better one. On photographs, the optimum around this share is broad.
_SECOND_SHARE = 0.85
_WHITE = Noise.white(np.ones(1), np.zeros(1))


def noise_of_sites(found: Survey) -> Noise | None:
    """One model for the four channels of `split_mosaic`, if their noise is independent."""
    sites = {}
    for channels, noise in found.parts:
        if noise is None or noise.is_correlated:
            return None
        for site, *model in zip(channels, noise.typical, noise.spread, noise.curves, strict=True):
            sites[site] = model
    typical, spread, curves = zip(*(sites[site] for site in range(4)), strict=True)
    assert noise is not None
    four = Noise.white(np.array(spread), np.array(typical))
    return replace(four, curves=curves, field=noise.field, frame=noise.frame)


def refine_mosaic(
    phases: np.ndarray,
    invalid: np.ndarray | None,
    noise: Noise,
    greens: list[int],
    prior: Prior,
    effort: Effort,
    estimate: np.ndarray,
) -> None:
    """Improve the `estimate` of `phases`. Both are (H, W, 4), as `split_mosaic` gives them."""
    first = estimate.copy()
    for tile in tiles(phases.shape):
        corner = tile.outer[1].start, tile.outer[2].start
        gaps = None if invalid is None else invalid[tile.outer]
        work = Evened.of(phases[tile.outer], noise, gaps, corner)
        guide = work.noise.normalise(np.where(work.unknown, work.filled, first[tile.outer]))
        colour = _colour(_joined(guide), greens)
        grey = _joined(work.noisy) - colour
        denoised = denoise_tile(grey, _WHITE, prior.fitted(grey, _WHITE, effort), effort)
        second = work.back(split_mosaic(denoised + colour))[tile.core]
        mean = first[tile.inner] + _SECOND_SHARE * (second - first[tile.inner])
        np.copyto(estimate[tile.inner], mean, where=~work.unknown[tile.core], casting="same_kind")


def _joined(phases: np.ndarray) -> np.ndarray:
    mosaic = np.empty((2 * phases.shape[0], 2 * phases.shape[1], 1), np.float32)
    join_mosaic(phases, mosaic)
    return mosaic


def _colour(mosaic: np.ndarray, greens: list[int]) -> np.ndarray:
    """How far each site's own colour is from grey thereabouts."""
    from scipy.ndimage import gaussian_filter

    sites = np.add.outer(np.arange(mosaic.shape[0]) % 2 * 2, np.arange(mosaic.shape[1]) % 2)
    colour = np.zeros_like(mosaic)
    for some in greens, *([site] for site in range(4) if site not in greens):
        own = np.isin(sites, some)[..., None].astype(np.float32)
        sums, counts = (
            gaussian_filter(one, _COLOUR_BLUR, axes=(0, 1)) for one in (mosaic * own, own)
        )
        colour += (own - len(some) / 4) * sums / counts
    return colour
