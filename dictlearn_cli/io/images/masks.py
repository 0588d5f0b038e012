"""Reading the mask of an image, and laying out one that is to be written."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dictlearn_cli.arrays.marks import marked_pixels
from dictlearn_cli.io.images.layout import Layout, Region
from dictlearn_cli.io.images.matching import counterparts, gathered
from dictlearn_cli.io.images.reading import open_image
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.settings.warning import warn

# Inpainting is commonly tried with up to 90% missing. A mask that marks more is probably inverted.
SUSPICIOUS_SHARE = 0.92
_PLACING_KEYS = ("calibration", "dpi", "guessed_axes")
_PLACING_TIFF_KEYS = ("byte_order", "resolution", "unit")
# The pixel scale, tie points, transformation, geo keys with their values, and RPC coefficients.
_GEOTIFF_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 50844)


def read_mask(
    paths: Sequence[Path], image: Layout, index: int, reading: ReadSettings, region: Region
) -> np.ndarray:
    """Which values `(H, W, 1 or C)` in a region of plane `index` a viewer shows as non-zero.

    `paths` are one mask, or one for each file of a sequence. A mask has any of the image's axes
    beside Y and X, and is broadcast along those that it lacks.
    """
    if len(paths) > 1:
        image = replace(image, shape=image.shape[1:], axes=image.axes[1:])
    path, index = paths[index // image.plane_count], index % image.plane_count
    if image.plane_count == 1 or reading.axes is None:
        reading = ReadSettings(max_pixels=reading.max_pixels)
    with open_image(path, reading) as mask:
        layout, part = mask.layout, region if mask.by_region else None
        found, wanted = ((at.height, at.width) for at in (layout, image))
        if found != wanted:
            raise InputError(
                f"the mask {path} is {found[0]}x{found[1]} pixels, but the image is "
                f"{wanted[0]}x{wanted[1]}; give a mask of the same size"
            )
        per_channel = None if _is_painted(layout, image) else counterparts(layout, image, index)
        if not (mask_planes := per_channel or counterparts(layout, image, index, channels=False)):
            raise InputError(
                f"the mask {path} has {layout.plane_count} planes, but the image has "
                f"{image.plane_count} ({layout.axes} {layout.shape} against {image.axes} "
                f"{image.shape}); give it one plane, or the image's axes"
            )

        def marks(number: int) -> np.ndarray:
            pixels, alpha = mask.plane(number, part)
            layers = np.split(pixels, layout.channels if per_channel else 1, axis=2)
            lossy = "lossy" in layout.metadata
            return np.dstack([marked_pixels(one, alpha, lossy=lossy) for one in layers])

        missing = gathered(marks, mask_planes)
    # A stack may lack a whole plane, and a plane a whole region.
    several_channels = per_channel and layout.channels > 1
    is_only_mask = len(paths) == layout.plane_count == 1 and not several_channels
    if is_only_mask and missing.shape[:2] == wanted:
        _check_share(path, missing)
    return missing if part else missing[region]


def mask_layout(sizes: dict[str, int], shape: tuple[int, ...], image: Layout | None) -> Layout:
    """For a mask of 8 bits, given the axes that count its planes and the shape of each.

    It takes from its `image` what a viewer needs to lay one over the other.
    """
    sizes = {axis: size for axis, size in sizes.items() if size > 1} | {
        "Y": shape[0],
        "X": shape[1],
    }
    metadata: dict[str, Any] = {"tiff": {"compression": "zlib"}}
    if image is not None:
        # A NIfTI header gives the number of channels too, so it fits only a grey image's mask.
        keys = ("durations", "loop", "nifti") if image.channels == 1 else ("durations", "loop")
        metadata |= {key: image.metadata[key] for key in keys if key in image.metadata}
    return Layout(tuple(sizes.values()), "".join(sizes), "uint8", "tiff", False, metadata)


def map_layout(image: Layout, dtype: str) -> Layout:
    """For a map with one value for each pixel of an `image`. It lies where that does, on Earth too.

    If the image declares a nodata value, so does the map: NaN, or for labels 0.
    """
    sizes = {axis: image.size(axis) for axis in image.stack_axes}
    layout, own = mask_layout(sizes, (image.height, image.width), image), image.metadata
    metadata = layout.metadata | {key: own[key] for key in _PLACING_KEYS if key in own}
    tiff = own.get("tiff", {})
    metadata["tiff"] |= {key: tiff[key] for key in _PLACING_TIFF_KEYS if key in tiff}
    metadata["tiff"]["tags"] = [tag for tag in tiff.get("tags", ()) if tag[0] in _GEOTIFF_TAGS]
    if image.nodata is not None:
        metadata["nodata"] = 0 if dtype == "uint8" else math.nan
    return replace(layout, dtype=dtype, metadata=metadata)


def _is_painted(mask: Layout, image: Layout) -> bool:
    """Whether an RGB mask is one mask painted in colour, rather than a mask for each channel.

    Being RGB does not settle it, since tifffile stores any three planes as RGB.
    """
    return mask.colour and (image.colour or mask.axes[-1] == mask.channel_axis)


def _check_share(path: Path, missing: np.ndarray) -> None:
    if missing.all():
        raise InputError(
            f"the mask {path} marks every pixel as missing; make the known pixels black (zero)"
        )
    if missing.mean() > SUSPICIOUS_SHARE:
        warn(
            f"the mask marks {missing.mean():.1%} of the pixels as missing; "
            "if it is inverted, make the known pixels black",
            path,
            kind="inverted mask",
        )
