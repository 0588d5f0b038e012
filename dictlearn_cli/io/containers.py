"""Files that hold several images which cannot be one stack: scenes, series, unlike pages.

Such a file stands for one input for each image, `FILE:/NAME`, whose output is `STEM-NAME`.
"""

import os
from contextlib import suppress
from pathlib import Path

from dictlearn_cli.io.formats import (
    IMAGE_FORMATS,
    format_of_contents,
    format_of_name,
    is_zarr,
    split_dataset,
)
from dictlearn_cli.io.truncation import TIFF_STARTS, FirstTiffPage


def image_names(path: Path) -> list[str]:
    """The names of the images in a container; none if `path` is one image, or is a pipe."""
    named = format_of_name(path)
    if (named and not IMAGE_FORMATS[named].container) or split_dataset(path)[1]:
        return []
    with suppress(Exception):  # Whatever is wrong with the file is reported when it is opened.
        if not (os.path.isfile(path) or is_zarr(path)):  # noqa: PTH113  (quicker)
            return []
        if named == "tiff" and _is_one_page(path):
            return []
        if IMAGE_FORMATS[format := format_of_contents(path) or ""].container:
            from dictlearn_cli.io.images.frames import format_module  # This imports NumPy.

            return format_module(format).list_images(path)
    return []


def _is_one_page(tiff: Path) -> bool:
    """It spares `--skip-existing` the work of tifffile on thousands of plain pictures."""
    with tiff.open("rb") as file:
        return file.read(4) in TIFF_STARTS and FirstTiffPage(file).is_alone
