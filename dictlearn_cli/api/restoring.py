"""Denoising and inpainting from Python."""

import os

import numpy as np
from numpy.typing import ArrayLike

from dictlearn_cli.compute.parallel import thread_count
from dictlearn_cli.io.priors import load_prior
from dictlearn_cli.models.tuned.model import Prior
from dictlearn_cli.restore.pixels import denoise_pixels, inpaint_pixels, marked_pixels
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.restoration import DenoiseSettings
from dictlearn_cli.settings.run import RunSettings

DictionaryLike = str | os.PathLike[str] | ArrayLike | None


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
    pixels = _checked_image(image, "image")
    denoised, _ = denoise_pixels(
        np.atleast_3d(pixels), settings, _prior(dictionary), threads=threads
    )
    return denoised.reshape(pixels.shape)


def inpaint(
    image: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    dictionary: DictionaryLike = None,
    threads: int | None = None,
) -> np.ndarray:
    """Fill the missing pixels of an image, and leave the others as they are.

    Args:
        image: (H, W) or (H, W, C). Values that are not finite are missing too.
        mask: (H, W) or (H, W, any); non-zero means missing. Of four channels, the last is opacity
            unless the image has four too.
        dictionary, threads: as in `denoise`.

    Returns:
        Floats of the image's shape and units.

    Raises:
        ValueError: for an array or a file that cannot be used.
    """
    threads = thread_count(RunSettings(threads).threads)
    pixels = _checked_image(image, "image")
    missing = None if mask is None else _missing(mask, pixels)
    if missing is not None and missing.shape != pixels.shape[:2]:
        raise InputError(
            f"the mask is {missing.shape} pixels, but the image is {pixels.shape[:2]}; "
            "pass a mask of the same size"
        )
    filled = inpaint_pixels(np.atleast_3d(pixels), missing, _prior(dictionary), threads=threads)
    return filled.reshape(pixels.shape)


def _missing(mask: ArrayLike, image: np.ndarray) -> np.ndarray:
    marks = np.atleast_3d(_checked_image(mask, "mask"))
    if marks.shape[2] == 4 and marks.shape != image.shape:
        return marked_pixels(marks[..., :3], marks[..., 3:] if marks[..., 3].any() else None)
    return marked_pixels(marks, None)


def _checked_image(array: ArrayLike, name: str) -> np.ndarray:
    image = np.asarray(array)
    if image.dtype.kind not in "biuf":
        raise InputError(f"{name} holds {image.dtype} values; pass an array of real numbers")
    if image.ndim not in (2, 3) or image.size == 0:
        raise InputError(f"{name} has the shape {image.shape}; pass (H, W) or (H, W, C) pixels")
    return image


def _prior(dictionary: DictionaryLike) -> Prior | None:
    if dictionary is None:
        return None
    if isinstance(dictionary, str | os.PathLike):
        return load_prior(os.fspath(dictionary))
    from dictlearn_cli.io.foreign_atoms import dictionary_of

    return dictionary_of(np.asarray(dictionary))
