"""Inpainting from Python."""

import numpy as np
from numpy.typing import ArrayLike

from dictlearn_cli.api.images import DictionaryLike, checked_image, chosen_prior
from dictlearn_cli.arrays.marks import marked_pixels
from dictlearn_cli.compute.parallel import thread_count
from dictlearn_cli.restore.inpainting import inpaint_pixels
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.run import RunSettings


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
    pixels = checked_image(image, "image")
    missing = None if mask is None else _missing(mask, pixels)
    if missing is not None and missing.shape != pixels.shape[:2]:
        raise InputError(
            f"the mask is {missing.shape} pixels, but the image is {pixels.shape[:2]}; "
            "pass a mask of the same size"
        )
    filled = inpaint_pixels(
        np.atleast_3d(pixels), missing, chosen_prior(dictionary), threads=threads
    )
    return filled.reshape(pixels.shape)


def _missing(mask: ArrayLike, image: np.ndarray) -> np.ndarray:
    marks = np.atleast_3d(checked_image(mask, "mask"))
    if marks.shape[2] == 4 and marks.shape != image.shape:
        return marked_pixels(marks[..., :3], marks[..., 3:] if marks[..., 3].any() else None)
    return marked_pixels(marks, None)
