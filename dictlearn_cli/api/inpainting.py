"""Inpainting from Python."""

import os
import warnings
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from dictlearn_cli.api.images import (
    Arrangement,
    DictionaryLike,
    checked_image,
    chosen_prior,
    planes_of,
    values_of,
)
from dictlearn_cli.arrays.marks import marked_pixels
from dictlearn_cli.compute.parallel import thread_count
from dictlearn_cli.restore.channels import as_floats
from dictlearn_cli.restore.inpainting.pieces import Inpainter
from dictlearn_cli.restore.places import fill_places
from dictlearn_cli.restore.stacks.planes import Region
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.inpainting import InpaintSettings
from dictlearn_cli.settings.run import RunSettings
from dictlearn_cli.settings.stacks import StackSettings
from dictlearn_cli.settings.validity import NodataSettings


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
    nodata: float | None = None,
    save_mask: str | os.PathLike[str] | None = None,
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
        find: "dust" also fills specks and hairline scratches, and "nodata" the pixels of `nodata`.
        nodata: a value whose pixels affect nothing and, unless marked, stay as they are.
        save_mask: an image file to write, which shows in white all that was filled.

    Returns:
        Floats of the image's shape and units.

    Raises:
        ValueError: for an array, a file or a setting that cannot be used.
    """
    inpainter = Inpainter(
        InpaintSettings(grow, find), StackSettings(stack), chosen_prior(dictionary)
    )
    threads, values = thread_count(RunSettings(threads).threads), values_of(image)
    arrangement = Arrangement.of(values, axes)
    planes = planes_of(values, arrangement, None, NodataSettings(nodata).nodata)
    masks = [arrangement.planes(np.ma.getmaskarray(image))] if np.ma.isMaskedArray(image) else []
    if mask is not None:
        masks.append(arrangement.marks(mask) if axes else _painted(mask, values)[None, ..., None])
    pieces, out = inpainter.pieces(planes), as_floats(planes.pixels.values)
    missing, doubts = np.zeros((*out.shape[:3], 1), bool), set()

    def marks(number: int, region: Region) -> np.ndarray | None:
        some = [one[number, *region] for one in masks]
        return some[0] | some[-1] if some else None

    def work(index: int, threads: int) -> np.ndarray:
        mended, place = (
            inpainter.inpaint(planes, marks, pieces[index], threads),
            pieces[index].place,
        )
        missing[place.planes, *place.region] = place.core(mended.missing)
        doubts.add(mended.doubt)
        return mended.pixels

    fill_places(out, [piece.place for piece in pieces], work, threads)
    for doubt in sorted(filter(None, doubts)):
        warnings.warn(f"image: {doubt}", stacklevel=2)
    if save_mask is not None:
        from dictlearn_cli.tasks.placing import packed, write_mask

        sizes = arrangement.stack_sizes | {"Y": out.shape[1], "X": out.shape[2]}
        parts = [(at, packed(missing[at.planes, *at.region])) for at, _ in pieces]
        write_mask(Path(save_mask), sizes, parts)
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
