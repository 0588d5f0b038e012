"""Reading masks."""

import warnings
from pathlib import Path

import numpy as np

from dictlearn_cli.arrays.marks import marked_pixels
from dictlearn_cli.io.images import Layout, Region, open_image
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.files import ReadSettings

SUSPICIOUS_SHARE = 0.92


def read_mask(
    path: Path, image: Layout, index: int, reading: ReadSettings, region: Region | None = None
) -> np.ndarray:
    """Which pixels `(H, W)` of plane `index`, or of a region of it, a viewer shows as non-zero.

    A mask has one plane for the whole stack, or a plane for each.
    """
    if image.plane_count == 1 or reading.axes is None:
        reading = ReadSettings(max_pixels=reading.max_pixels)
    with open_image(path, reading) as mask:
        found, wanted = ((at.height, at.width) for at in (mask.layout, image))
        if found != wanted:
            raise InputError(
                f"the mask {path} is {found[0]}x{found[1]} pixels, but the image is "
                f"{wanted[0]}x{wanted[1]}; give a mask of the same size"
            )
        if (planes := mask.layout.plane_count) not in (1, image.plane_count):
            raise InputError(
                f"the mask {path} has {planes} planes, but the image has {image.plane_count}; "
                "give it one plane, or as many"
            )
        part = region if mask.by_region else None
        pixels, alpha = mask.plane(index % planes, part)
        missing = marked_pixels(pixels, alpha, lossy=mask.layout.format == "jpeg")
    # A stack may lack a whole plane, and a plane a whole region.
    if planes == 1 and missing.shape == wanted:
        _check_share(path, missing)
    return missing[region] if region and not part else missing


def _check_share(path: Path, missing: np.ndarray) -> None:
    if missing.all():
        raise InputError(
            f"the mask {path} marks every pixel as missing; make the known pixels black (zero)"
        )
    if missing.mean() > SUSPICIOUS_SHARE:
        warnings.warn(
            f"the mask {path} marks {missing.mean():.1%} of the pixels as missing; "
            "if it is inverted, make the known pixels black",
            stacklevel=2,
        )
