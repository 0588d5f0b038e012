"""Inpainting with a denoiser as the prior (plug-and-play: Venkatakrishnan et al. 2013).

From a smooth guess, denoise and put the known pixels back, over and over, while the assumed noise
falls. Strong denoising carries edges across the gaps, and weak denoising adds the detail. The last
rounds use groups of similar patches, which continue textures that repeat.
"""

import numpy as np

from dictlearn_cli.arrays.colour import from_opponent, to_opponent
from dictlearn_cli.arrays.tiles import MARGIN, tiles
from dictlearn_cli.compute.parallel import single_threaded_blas
from dictlearn_cli.models.prior import Effort, Prior
from dictlearn_cli.noise.blocks import sample_windows
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.noise.spectrum import BLOCK
from dictlearn_cli.restore.channels import as_floats, channel_groups
from dictlearn_cli.restore.groups.group_pass import group_pass
from dictlearn_cli.restore.smooth_fill import smooth_fill
from dictlearn_cli.settings.errors import InputError

# The assumed noise of each round, as a share of the image's range.
PRIOR_ROUNDS = np.geomspace(0.18, 0.025, 16)
GROUP_ROUNDS = np.geomspace(0.04, 0.015, 6)
# Going past each estimate by this factor halves the number of rounds needed.
OVERSHOOT = 1.7


def inpaint_pixels(
    pixels: np.ndarray,
    missing: np.ndarray | None,
    prior: Prior,
    *,
    threads: int,
    colour: bool = True,
) -> np.ndarray:
    """Fill the `missing` (H, W) pixels of (H, W, C), and every value that is not finite."""
    groups, gaps = channel_groups(pixels, prior, colour), ~np.isfinite(pixels)
    if missing is not None:
        gaps |= missing[..., None]
    if gaps.all(axis=(0, 1)).any():
        raise InputError("every pixel is missing; there must be known pixels to fill them from")
    out = as_floats(pixels)
    with single_threaded_blas():
        for source, target in groups:
            _inpaint_into(pixels[..., source], gaps[..., source], prior, threads, out[..., target])
    return out


def _inpaint_into(
    image: np.ndarray, missing: np.ndarray, prior: Prior, threads: int, out: np.ndarray
) -> None:
    """Write the `missing` values of `image` to `out`. All three are (H, W, C)."""
    guess = smooth_fill(image, missing)
    low, high = np.quantile(sample_windows(guess), [0.005, 0.995])
    bounds = guess.min(), guess.max()
    span = float(high - low) or float(bounds[1] - bounds[0])
    np.copyto(out, guess, where=missing)
    for tile in tiles(image.shape):
        if span == 0 or not missing[tile.inner].any():
            continue
        box = _around(missing[tile.outer])
        filled, gaps = (guess[tile.outer] - low) / span, missing[tile.outer]
        filled[box] = _fill(filled[box].astype(np.float32), gaps[box], prior, threads)
        values = np.clip(filled[tile.core] * span + low, *bounds)
        np.copyto(out[tile.inner], values, where=missing[tile.inner])


def _around(missing: np.ndarray) -> tuple[slice, ...]:
    """The part of a tile that has a bearing on its missing pixels."""
    lines = np.flatnonzero(missing.any(axis=(1, 2))), np.flatnonzero(missing.any(axis=(0, 2)))
    return tuple(slice(max(at[0] - MARGIN, 0), at[-1] + 1 + MARGIN) for at in lines)


def _fill(image: np.ndarray, missing: np.ndarray, prior: Prior, threads: int) -> np.ndarray:
    own = prior.fill(image, missing, threads)
    image = _plug_and_play(image, missing, prior, threads) if own is None else own
    white = np.ones((image.shape[2], BLOCK**2))
    for sigma in GROUP_ROUNDS.tolist():
        scaled = to_opponent(image) / sigma
        estimate = sigma * from_opponent(group_pass(scaled, scaled, white, threads))
        image = image + OVERSHOOT * missing * (estimate - image)
    return image


def _plug_and_play(
    image: np.ndarray, missing: np.ndarray, prior: Prior, threads: int
) -> np.ndarray:
    white = Noise.white(np.ones(image.shape[2]), np.zeros(image.shape[2]))
    for number, sigma in enumerate(PRIOR_ROUNDS.tolist()):
        scaled = to_opponent(image) / sigma
        # The views take turns, or a slight drift of the denoiser would add up in a wide hole.
        denoised = prior.denoise(scaled, white, Effort(threads=threads, view=number))
        image = image + OVERSHOOT * missing * (sigma * from_opponent(denoised) - image)
    return image
