"""Inpainting from Python."""

import os
from contextlib import nullcontext
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from dictlearn_cli.api.images import (
    Arrangement,
    DictionaryLike,
    checked_image,
    chosen_prior,
    image_of,
    restore_array,
    values_of,
)
from dictlearn_cli.arrays.marks import marked_pixels
from dictlearn_cli.io.images import Raster, write_image
from dictlearn_cli.io.images.masks import mask_layout
from dictlearn_cli.io.ownership import claimed
from dictlearn_cli.restore.inpaint import Inpaint
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.inpainting import InpaintSettings
from dictlearn_cli.settings.stacks import StackSettings


def inpaint(
    image: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    dictionary: DictionaryLike = None,
    threads: int | None = None,
    axes: str | None = None,
    stack: str = StackSettings.stack,
    grow: int = InpaintSettings.grow,
    find: str | None = None,
    sensitivity: float = InpaintSettings.sensitivity,
    nodata: float | None = None,
    save_mask: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
) -> np.ndarray:
    """Fill the missing pixels of a picture or a stack, and leave the others as they are.

    Args:
        image: (H, W) or (H, W, C), or as `axes` says. Values that are not finite are missing too,
            and so is what a masked array masks.
        mask: non-zero means missing. For a picture it is (H, W) or (H, W, any), and of four
            channels the last is opacity unless the image has four too. With `axes` it has the
            image's shape, or a plane's.
        dictionary, threads, axes: as in `denoise`.
        stack: "auto" fills from the neighbouring planes too, and "planes" takes each alone.
        grow: widen what is missing by so many pixels.
        find: "dust" also fills specks, scratches and cracks, and "nodata" the pixels of `nodata`.
        sensitivity: from 0 to 1. Higher finds fainter dust, and takes more of the picture for dust.
        nodata: a value whose pixels affect nothing and, unless marked, stay as they are.
        save_mask: an image file to write, which shows in white all that was filled.
        overwrite: let it replace a file that dictlearn did not write, or that was changed since.

    Returns:
        Floats of the image's shape and units.

    Raises:
        ValueError: for an array, a file or a setting that cannot be used.
    """
    settings = InpaintSettings(grow, find, sensitivity)
    restorer = Inpaint(settings, StackSettings(stack), chosen_prior(dictionary))
    values, masks = values_of(image), []
    arrangement = Arrangement.of(values, axes)
    if mask is not None:
        masks.append(arrangement.marks(mask) if axes else _painted(mask, values)[None, ..., None])
    damaged = image_of(image, arrangement, nodata, masks, masks_mark_missing=True)
    filled = np.zeros((*damaged.pixels.values.shape[:3], 1), np.uint8)
    with nullcontext() if save_mask is None else claimed(Path(save_mask), overwrite=overwrite):
        out = restore_array(damaged, restorer, threads, filled)
        if save_mask is not None:
            layout = mask_layout(damaged.sizes, damaged.shape, None)
            write_image(Path(save_mask), layout, map(Raster, 255 * filled))
    return arrangement.back(out)


def _painted(mask: ArrayLike, image: np.ndarray) -> np.ndarray:
    marks = np.atleast_3d(checked_image(mask, "mask"))
    if marks.shape[:2] != image.shape[:2]:
        raise InputError(
            f"the mask is {marks.shape[:2]} pixels, but the image is {image.shape[:2]}; "
            "pass a mask of the same size"
        )
    if marks.shape[2] == 4 and marks.shape != image.shape:
        return marked_pixels(marks[..., :3], marks[..., 3:] if marks[..., 3].any() else None)
    return marked_pixels(marks, None)
