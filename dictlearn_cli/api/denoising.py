"""Denoising from Python."""

import numpy as np
from numpy.typing import ArrayLike

from dictlearn_cli.api.images import DictionaryLike, checked_image, chosen_prior
from dictlearn_cli.compute.parallel import thread_count
from dictlearn_cli.restore.denoising import denoise_pixels
from dictlearn_cli.settings.restoration import DenoiseSettings
from dictlearn_cli.settings.run import RunSettings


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
) -> np.ndarray:
    """Remove noise from an image.

    Args:
        image: (H, W) or (H, W, C), of any real type and range. Three channels are R, G and B.
        sigma: the standard deviation of white noise, in the image's units; estimated by default.
        dictionary: the path of a dictionary or a tuned denoiser, or atoms as (n_atoms, height,
            width[, C]) or as rows of square patches. By default, the shipped denoiser.
        quality: "best" or "fast".
        noise: the model to estimate, such as "white", "poisson" or "correlated".
        strength: a factor on the noise level.
        adapt: learn the dictionary from the image itself.
        threads: by default, the CPUs that this process may use. The result does not depend on it.

    Returns:
        Floats of the image's shape and units, neither rounded nor clipped.

    Raises:
        ValueError: for an array, a file or a setting that cannot be used.
    """
    settings = DenoiseSettings(sigma, noise, strength, quality, adapt)
    threads = thread_count(RunSettings(threads).threads)
    pixels = checked_image(image, "image")
    denoised, _ = denoise_pixels(
        np.atleast_3d(pixels), settings, chosen_prior(dictionary), threads=threads
    )
    return denoised.reshape(pixels.shape)
