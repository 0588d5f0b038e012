"""EXIF orientation. Pictures are turned upright when read, and their tags then say so.

A mask drawn in a viewer therefore fits, and an output is upright even in a format with no EXIF.
"""

import re
import struct
from contextlib import suppress
from typing import Any

import numpy as np

from dictlearn_cli.io.images.exif_block import ExifBlock
from dictlearn_cli.io.images.layout import Region

# Tags, and the values of the orientation, are those of the EXIF standard (CIPA DC-008).
ORIENTATION_TAG, EXIF, GPS = 274, 34665, 34853
SIDEWAYS, FLIPPED_DOWN, FLIPPED_ACROSS = (5, 6, 7, 8), (3, 4, 7, 8), (2, 3, 6, 7)
# Tags that trade places in a quarter turn: ImageWidth, XResolution, PixelXDimension and
# FocalPlaneXResolution, each with its counterpart for Y.
PAIRED_TAGS = ((256, 257), (282, 283), (40962, 40963), (41486, 41487))
XMP_ORIENTATION = rb"(tiff:Orientation(?:=.|>))\d"
PAIRED_PROPERTIES = (
    (b"tiff:ImageWidth", b"tiff:ImageLength"),
    (b"tiff:XResolution", b"tiff:YResolution"),
    (b"exif:PixelXDimension", b"exif:PixelYDimension"),
)


def upright(frame: np.ndarray, orientation: int) -> np.ndarray:
    """A view of a stored frame as it is meant to be seen."""
    if orientation in SIDEWAYS:
        frame = frame.swapaxes(0, 1)
    down = -1 if orientation in FLIPPED_DOWN else 1
    across = -1 if orientation in FLIPPED_ACROSS else 1
    return frame[::down, ::across]


def as_stored(frame: np.ndarray, orientation: int) -> np.ndarray:
    """The inverse of `upright`. Only the two quarter turns are not their own inverses."""
    return upright(frame, {6: 8, 8: 6}.get(orientation, orientation))


def stored_region(region: Region, stored_size: tuple[int, int], orientation: int) -> Region:
    """The region of the stored frame that `upright` turns into `region`."""
    (rows, columns), (height, width) = region, upright_size(*stored_size, orientation)
    if orientation in FLIPPED_DOWN:
        rows = slice(height - rows.stop, height - rows.start)
    if orientation in FLIPPED_ACROSS:
        columns = slice(width - columns.stop, width - columns.start)
    return (columns, rows) if orientation in SIDEWAYS else (rows, columns)


def upright_size(height: int, width: int, orientation: int) -> tuple[int, int]:
    return (width, height) if orientation in SIDEWAYS else (height, width)


def take_orientation(metadata: dict[str, Any]) -> int:
    """Return the orientation in `metadata`, and change it there to describe upright pixels."""
    orientation = 1
    if "exif" in metadata:
        exif = ExifBlock(metadata["exif"])
        with suppress(struct.error, KeyError):  # Viewers show a picture whose EXIF is broken.
            entry = exif.entries(exif.first)[ORIENTATION_TAG]
            if 2 <= exif.number(entry) <= 8:
                orientation = exif.number(entry)
                exif.set_number(entry, 1)
        metadata["exif"] = bytes(exif.data)
    mark_upright(metadata, orientation)
    return orientation


def restore_orientation(metadata: dict[str, Any], orientation: int) -> None:
    """Undo `take_orientation`, for pixels that are written as they were stored."""
    if orientation != 1:
        exif = ExifBlock(metadata["exif"])
        exif.set_number(exif.entries(exif.first)[ORIENTATION_TAG], orientation)
        metadata["exif"] = bytes(exif.data)
        mark_upright(metadata, orientation, new_tag=orientation)


def mark_upright(metadata: dict[str, Any], orientation: int, new_tag: int = 1) -> None:
    """Bring sizes, resolutions and XMP's copy of the tag into line with the turned pixels."""
    if orientation != 1:
        metadata["turned_from"] = orientation
    if orientation != 1 and "xmp" in metadata:
        metadata["xmp"] = re.sub(XMP_ORIENTATION, rb"\g<1>%d" % new_tag, metadata["xmp"])
    if orientation not in SIDEWAYS:
        return
    if "dpi" in metadata:
        metadata["dpi"] = metadata["dpi"][::-1]
    if "calibration" in metadata:
        steps = metadata["calibration"].items()
        metadata["calibration"] = {{"X": "Y", "Y": "X"}.get(axis, axis): at for axis, at in steps}
    if "xmp" in metadata:
        other = dict(PAIRED_PROPERTIES) | {down: across for across, down in PAIRED_PROPERTIES}
        metadata["xmp"] = re.sub(b"|".join(other), lambda name: other[name[0]], metadata["xmp"])
    if "exif" in metadata:
        exif = ExifBlock(metadata["exif"])
        with suppress(struct.error, KeyError):
            _swap_pairs(exif, picture := exif.entries(exif.first))
            _swap_pairs(exif, exif.entries(exif.number(picture[EXIF])))
        metadata["exif"] = bytes(exif.data)


def _swap_pairs(exif: ExifBlock, entries: dict[int, int]) -> None:
    for across, down in PAIRED_TAGS:
        if across in entries and down in entries:
            exif.swap(entries[across], entries[down])
