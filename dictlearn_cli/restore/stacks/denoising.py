"""Denoising one window of a stack, in its own units and with the noise of the whole."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dictlearn_cli.arrays.tiles import Tile, tiles
from dictlearn_cli.compute.parallel import run_all
from dictlearn_cli.models.prior import Effort, Prior
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.noise.validity import invalid_pixels
from dictlearn_cli.restore.channels import as_floats
from dictlearn_cli.restore.denoising import denoise_pixels
from dictlearn_cli.restore.evening import Evened
from dictlearn_cli.restore.stacks.planes import Pixels
from dictlearn_cli.restore.stacks.scenes import denoise_window
from dictlearn_cli.restore.stacks.survey import StackSurvey
from dictlearn_cli.settings.restoration import DenoiseSettings

# A window of tiles of this side, in one channel, takes about 200 MB to denoise.
_TILE_SIDE = 512


def denoise_planes(
    pixels: Pixels,
    seen: StackSurvey,
    settings: DenoiseSettings,
    prior: Prior,
    threads: int,
    device: str,
) -> tuple[np.ndarray, dict[str, Any]]:
    """Floats (N, H, W, C) for neighbouring planes, and what was found."""
    (values, invalid), count = pixels, len(seen.hot[0])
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
    numbers, hot = range(len(image)), np.zeros(len(image), int)

    def evened(number: int, tile: Tile) -> Evened:
        gaps = None if invalid is None else invalid[number][tile.outer]
        corner = tile.outer[1].start, tile.outer[2].start
        return Evened.of(image[number][tile.outer], noise, gaps, corner, mend)

    def even_out(tile: Tile, noisy: np.ndarray, number: int) -> None:
        noisy[number] = evened(number, tile).noisy

    def take_back(tile: Tile, estimate: np.ndarray, number: int) -> None:
        work = evened(number, tile)  # Made again, since keeping it would double the memory.
        out[number][tile.inner] = work.back(estimate[number])[tile.core]
        hot[number] += np.count_nonzero(work.hot[tile.core].any(axis=-1))

    every = list(tiles(image.shape[1:], int(_TILE_SIDE / image.shape[-1] ** 0.25)))
    example = evened(len(image) // 2, every[len(every) // 2]).filled
    prior = prior.fitted(example, replace(noise, field=None), effort)
    for tile in every:
        noisy = np.empty(image[tile.outer].shape, np.float32)
        run_all(partial(even_out, tile, noisy), numbers, effort.threads)
        estimate = denoise_window(noisy, noise, prior, effort, strength)
        run_all(partial(take_back, tile, estimate), numbers, effort.threads)
    return int(hot.sum())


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
