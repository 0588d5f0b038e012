"""Denoising from Python."""

import numpy as np
from numpy.typing import ArrayLike

from dictlearn_cli.api.images import (
    Arrangement,
    DictionaryLike,
    chosen_prior,
    image_of,
    masked_like,
    restore_array,
    values_of,
)
from dictlearn_cli.restore.denoise import Denoise
from dictlearn_cli.settings.coding import DeviceSettings
from dictlearn_cli.settings.restoration import DenoiseSettings
from dictlearn_cli.settings.stacks import StackSettings


def denoise(
    image: ArrayLike,
    *,
    sigma: float | None = None,
    dictionary: DictionaryLike = None,
    quality: str = DenoiseSettings.quality,
    noise: str = DenoiseSettings.noise,
    strength: float = DenoiseSettings.strength,
    adapt: bool = False,
    threads: int | None = None,
    axes: str | None = None,
    stack: str = StackSettings.stack,
    gain: float | None = None,
    offset: float | None = None,
    nodata: float | None = None,
    mask: ArrayLike | None = None,
    hot_pixels: str = DenoiseSettings.hot_pixels,
    destripe: bool | None = None,
    device: str = DeviceSettings.device,
) -> np.ndarray:
    """Remove noise from a picture or a stack. It warns if the result is uncertain.

    Args:
        image: (H, W) or (H, W, C), or as `axes` says; of any real type and range. NaN, and what a
            masked array masks, are invalid: they affect nothing and come out as they went in.
        sigma: the standard deviation of white noise, in the image's units; estimated by default.
        dictionary: the path of a dictionary or a tuned denoiser, or atoms as (n_atoms, height,
            width[, C]) or as rows of square patches. By default, the shipped denoiser.
        quality: "best", "fast" or "draft".
        noise: the model to estimate, such as "white", "poisson" or "correlated".
        strength: a factor on the noise level.
        adapt: tune the denoiser, or train the dictionary, on the image itself first.
        threads: by default, the CPUs that this process may use. The result does not depend on it.
        axes: a letter for each axis, out of T, Z, C, Y, X and S, such as "TCYX". Three channels
            are R, G and B if they are S, or C as the last axis.
        stack: "auto" uses the neighbouring planes, and "planes" takes each alone.
        gain, offset: of a calibrated camera, whose pixels are offset + gain × photons.
        nodata: a value that marks invalid pixels.
        mask: non-zero marks invalid pixels. It has the image's shape, or a plane's.
        hot_pixels: "mend" replaces every lone pixel, "keep" none, and "auto" the sure defects.
        destripe: True removes the offsets of rows and columns, False no stripes, and None those
            that are surely not the scene's.
        device: "cpu" or "cuda".

    Returns:
        Floats of the image's shape and units, neither rounded nor clipped; masked as it was.

    Raises:
        ValueError: for an array, a file or a setting that cannot be used.
    """
    settings = DenoiseSettings(
        sigma=sigma,
        noise=noise,
        strength=strength,
        quality=quality,
        adapt=adapt,
        gain=gain,
        offset=offset,
        hot_pixels=hot_pixels,
        destripe=destripe,
    )
    arrangement, prior = Arrangement.of(values_of(image), axes), chosen_prior(dictionary)
    restorer = Denoise(settings, StackSettings(stack), prior, DeviceSettings(device).device)
    masks = [] if mask is None else [arrangement.marks(mask)]
    out = restore_array(image_of(image, arrangement, nodata, masks), restorer, threads)
    return masked_like(arrangement.back(out), image)
