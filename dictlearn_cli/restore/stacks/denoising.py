"""Denoising one window of a stack, in its own units and with the noise of the whole."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from dictlearn_cli.arrays.image import Pixels
from dictlearn_cli.arrays.tiles import Tile, tiles
from dictlearn_cli.compute.parallel import map_in_order
from dictlearn_cli.models.prior import Effort, Prior
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.noise.validity import invalid_pixels
from dictlearn_cli.restore.channels import as_floats
from dictlearn_cli.restore.denoising import denoise_pixels
from dictlearn_cli.restore.evening import Evened
from dictlearn_cli.restore.light import Steadying
from dictlearn_cli.restore.stacks.counts import Linearised
from dictlearn_cli.restore.stacks.scenes import Priors, denoise_window
from dictlearn_cli.restore.stacks.survey import StackSurvey
from dictlearn_cli.settings.restoration import DenoiseSettings

# A window of tiles of this side, in one channel, takes about 200 MB to denoise.
_TILE_SIDE = 512
# In a window of more samples, planes are evened out anew for the way back, to save memory.
_MOST_KEPT = 2**21


def denoise_planes(
    pixels: Pixels,
    seen: StackSurvey,
    settings: DenoiseSettings,
    prior: Prior,
    threads: int,
    device: str,
) -> tuple[np.ndarray, dict[str, Any]]:
    """Floats (N, H, W, C) for neighbouring planes, and what was found."""
    (values, invalid), count = pixels[:2], len(seen.hot[0])
    hot: tuple[Any, ...] = slice(None), *seen.hot
    if seen.stripes is not None:
        values = as_floats(values)
        np.subtract(values, seen.stripes, out=values, where=~invalid_pixels(values, invalid))
    gaps = invalid
    if count:
        gaps = invalid_pixels(values, invalid)
        gaps[hot] = True
    given = settings.sigma is not None or settings.gain is not None
    into = partial(_denoise_into, strength=None if given else settings.strength)
    out, finding = denoise_pixels(
        values,
        settings,
        prior,
        threads=threads,
        device=device,
        invalid=gaps,
        found=seen.found,
        into=into,
    )
    if count and gaps is not None and settings.hot_pixels == "mend":
        _mend(out, seen.hot, gaps, invalid_pixels(values, invalid)[hot])
    # Those that were found plane by plane have been summed over the planes.
    if count := count + -(-finding.get("hot_pixels", 0) // len(out)):
        finding["hot_pixels"] = count
    return out, finding


def _denoise_into(
    image: np.ndarray,
    noise: Noise,
    prior: Prior,
    effort: Effort,
    out: np.ndarray,
    *,
    invalid: np.ndarray | None,
    mend: bool,
    strength: float | None,
) -> int:
    """As `denoising.denoise_into` does for a plane, for (N, H, W, C)."""
    every = list(tiles(image.shape[1:], int(_TILE_SIDE / image.shape[-1] ** 0.25)))

    def evened(tile: Tile, number: int) -> Evened:
        gaps = None if invalid is None else invalid[number][tile.outer]
        corner = tile.outer[1].start, tile.outer[2].start
        return Evened.of(image[number][tile.outer], noise, gaps, corner, mend)

    example = evened(every[len(every) // 2], len(image) // 2).filled
    fit = partial(prior.fitted, example, replace(noise, field=None))
    full = fit(effort)
    priors = Priors(full, full if effort.adapt else fit(replace(effort, quality="draft")))
    sparse = Steadying.for_counts(example, noise) is not None

    def each(function: Callable[[int], Any]) -> Iterator[Any]:
        return map_in_order(function, range(len(image)), effort.threads)

    def denoise_tile(tile: Tile) -> int:
        size, line = image[0][tile.outer].shape, None
        plane_of = lru_cache(None if image.size <= _MOST_KEPT else 0)(partial(evened, tile))
        if sparse:
            filled = np.fromiter(each(lambda at: plane_of(at).filled), (float, size), len(image))
            line = Linearised(filled, noise.at((tile.outer[1].start, tile.outer[2].start)))
            del filled

        def even_out(number: int) -> np.ndarray:
            work = plane_of(number)
            return line.even(number, work.filled) if line else work.noisy

        def take_back(number: int) -> int:
            work, plane = plane_of(number), planes[number]
            plane = work.finish(line.back(number, plane)) if line else work.back(plane)
            out[number][tile.inner] = plane[tile.core]
            return int(work.hot[tile.core].any(axis=-1).sum())

        planes = np.fromiter(each(even_out), (np.float32, size), len(image))
        # Single photons are too unlike Gaussian noise for its level to be measured again.
        denoise_window(planes, noise, priors, effort, None if sparse else strength)
        return sum(each(take_back))

    return sum(map(denoise_tile, every))


def _mend(
    planes: np.ndarray, hot: tuple[np.ndarray, ...], gaps: np.ndarray, invalid: np.ndarray
) -> None:
    """Give `hot` pixels the mean of their sound neighbours, in the planes where they are valid."""
    rows, columns, channels = hot
    down, across = np.indices((3, 3)).reshape(2, 9, 1) - 1
    height, width = planes.shape[1:3]
    around = np.s_[
        :, (rows + down).clip(0, height - 1), (columns + across).clip(0, width - 1), channels
    ]
    counts = np.sum(~gaps[around], axis=1)
    means = np.where(gaps[around], 0, planes[around]).sum(axis=1) / np.maximum(counts, 1)
    at = np.s_[:, rows, columns, channels]
    planes[at] = np.where(invalid | (counts == 0), planes[at], means)
