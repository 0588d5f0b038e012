"""Denoising a plane or volume: find the noise, even it out, and estimate tile by tile."""

from typing import Any

import numpy as np

from dictlearn_cli.arrays.tiles import tiles
from dictlearn_cli.compute.devices import namespace_for
from dictlearn_cli.compute.parallel import single_threaded_blas
from dictlearn_cli.models.prior import Effort, Prior
from dictlearn_cli.noise.estimate import estimate_noise, given_noise
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.restore.channels import as_floats, channel_groups
from dictlearn_cli.restore.passes import denoise_tile
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.restoration import DenoiseSettings


def denoise_pixels(
    pixels: np.ndarray,
    settings: DenoiseSettings,
    prior: Prior,
    *,
    threads: int,
    device: str = "cpu",
    colour: bool = True,
) -> tuple[np.ndarray, dict[str, Any]]:
    """Denoise (H, W, C), or (Z, H, W, C) with a 3-D prior. Returns floats, and the noise."""
    effort = Effort(settings.quality, threads, device, settings.adapt)
    prior.check(effort)
    namespace_for(device)
    groups = channel_groups(pixels, prior, colour)
    if settings.sigma != 0 and not np.isfinite([pixels.min(), pixels.max()]).all():
        raise InputError("it holds NaN or infinity; fill those pixels with inpaint first")
    out, found = as_floats(pixels), []
    with single_threaded_blas():
        for source, target in groups:
            noise = _denoise(pixels[..., source], settings, prior, effort, out[..., target])
            found += [noise] * (out[..., target].shape[-1] // len(noise["sigma"]))
    if len(found) == 1:
        return out, found[0]
    model = max((noise["model"] for noise in found), key=lambda name: (name != "white", name))
    sigma = [level for noise in found for level in noise["sigma"]]
    return out, {"model": model, "sigma": sigma, "channels": found}


def _denoise(
    image: np.ndarray, settings: DenoiseSettings, prior: Prior, effort: Effort, out: np.ndarray
) -> dict[str, Any]:
    if settings.sigma is None:
        noise = estimate_noise(image, settings.noise)
    else:
        noise = given_noise(image, settings.sigma)
    if noise is None:
        return {"model": "white", "sigma": [0.0] * image.shape[-1]}
    if settings.strength > 0:
        denoise_into(image, noise.scaled(settings.strength), prior, effort, out)
    return noise.describe()


def denoise_into(
    image: np.ndarray, noise: Noise, prior: Prior, effort: Effort, out: np.ndarray
) -> None:
    """Denoise channels that belong together, and whose noise is known."""
    prior = prior.fitted(image, noise, effort)
    for tile in tiles(image.shape):
        estimate = denoise_tile(noise.normalise(image[tile.outer]), noise, prior, effort)
        out[tile.inner] = noise.restore(estimate[tile.core])
    for channel in range(image.shape[-1]):  # An empty channel takes no trace of the others.
        if (level := image[..., channel].min()) == image[..., channel].max():
            out[..., channel] = level
