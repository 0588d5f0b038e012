"""More looks at a raw colour mosaic, at its full size.

As colour pictures of half the size, its sites lose their places beside each other. But colour
changes slowly. With the first estimate's colour taken out, the mosaic is a grey picture with all
its detail. At the best quality that estimate then supplies the two colours that each site lacks,
and the whole is denoised as a colour picture, which follows the edges of colours too.
"""

from dataclasses import replace

import numpy as np

from dictlearn_cli.arrays.tiles import SIDE, tiles
from dictlearn_cli.models.prior import Effort, Prior
from dictlearn_cli.noise.defects import join_mosaic, split_mosaic
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.noise.survey import Survey
from dictlearn_cli.restore.evening import Evened
from dictlearn_cli.restore.passes import denoise_tile

_COLOUR_BLUR = 1.2
# Each look is better than the last. On photographs, the optimum around this share is broad.
_LATER_SHARE = 0.85
_WHITE = Noise.white(np.ones(1), np.zeros(1))
# A third of the colour picture's samples are noisy, and the rest hold the last estimate's errors.
_IN_COLOUR = Noise.white(np.full(3, 0.65), np.zeros(3))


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
    for tile in tiles(phases.shape, SIDE // 2):
        corner = tile.outer[1].start, tile.outer[2].start
        gaps = None if invalid is None else invalid[tile.outer]
        work = Evened.of(phases[tile.outer], noise, gaps, corner)
        guide = work.noise.normalise(np.where(work.unknown, work.filled, first[tile.outer]))
        noisy, mosaic = _joined(work.noisy), _joined(guide)
        own = _own_colours(noisy.shape, greens)
        mosaic += _LATER_SHARE * (_as_grey(noisy, mosaic, own, prior, effort) - mosaic)
        if effort.quality == "best":
            mosaic += _LATER_SHARE * (_as_colour(noisy, mosaic, own, prior, effort) - mosaic)
        refined = work.back(split_mosaic(mosaic))[tile.core]
        known = ~work.unknown[tile.core]
        np.copyto(estimate[tile.inner], refined, where=known, casting="same_kind")


def _as_grey(
    noisy: np.ndarray, last: np.ndarray, own: np.ndarray, prior: Prior, effort: Effort
) -> np.ndarray:
    colour = _colour(last, own)
    grey = noisy - colour
    return denoise_tile(grey, _WHITE, prior.fitted(grey, _WHITE, effort), effort) + colour


def _as_colour(
    noisy: np.ndarray, last: np.ndarray, own: np.ndarray, prior: Prior, effort: Effort
) -> np.ndarray:
    colour = _colour(last, own)
    picture = np.where(own, noisy, last - colour + _between_sites(colour, own))
    # Groups and tuning would take its noise to be the same in every sample.
    effort = replace(effort, quality="fast", adapt=False)
    prior = prior.fitted(picture, _IN_COLOUR, effort)
    denoised = denoise_tile(_IN_COLOUR.normalise(picture), _IN_COLOUR, prior, effort)
    return (_IN_COLOUR.restore(denoised) * own).sum(axis=2, keepdims=True)


def _joined(phases: np.ndarray) -> np.ndarray:
    mosaic = np.empty((2 * phases.shape[0], 2 * phases.shape[1], 1), np.float32)
    join_mosaic(phases, mosaic)
    return mosaic


def _own_colours(shape: tuple[int, ...], greens: list[int]) -> np.ndarray:
    """(H, W, 3): one for the colour that each site sees, and zero for the others."""
    colours = np.ones(4, int)
    colours[[site for site in range(4) if site not in greens]] = 0, 2
    sites = np.add.outer(np.arange(shape[0]) % 2 * 2, np.arange(shape[1]) % 2)
    return np.eye(3, dtype=np.float32)[colours[sites]]


def _between_sites(mosaic: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Each of the three colours everywhere, as the mean of its sites nearby."""
    from scipy.ndimage import gaussian_filter

    sums, counts = (gaussian_filter(one, _COLOUR_BLUR, axes=(0, 1)) for one in (mosaic * own, own))
    return sums / counts


def _colour(mosaic: np.ndarray, own: np.ndarray) -> np.ndarray:
    """How far each site's own colour is from grey thereabouts."""
    shares = own[:2, :2].mean(axis=(0, 1))
    return ((own - shares) * _between_sites(mosaic, own)).sum(axis=2, keepdims=True)
