"""EXIF orientation. Pictures are turned upright when read, and their tags then say so.

A mask drawn in a viewer therefore fits, and an output is upright even in a format with no EXIF.
"""

import re
import struct
from contextlib import suppress
from typing import Any

import numpy as np

ORIENTATION_TAG, EXIF, GPS = 274, 34665, 34853
SIDEWAYS = (5, 6, 7, 8)


def upright(frame: np.ndarray, orientation: int) -> np.ndarray:
    """A view of a stored frame as it is meant to be seen."""
    if orientation in SIDEWAYS:
        frame = frame.swapaxes(0, 1)
    down = -1 if orientation in (3, 4, 7, 8) else 1
    across = -1 if orientation in (2, 3, 6, 7) else 1
    return frame[::down, ::across]


def upright_size(height: int, width: int, orientation: int) -> tuple[int, int]:
    return (width, height) if orientation in SIDEWAYS else (height, width)


def take_orientation(metadata: dict[str, Any]) -> int:
    """Return the orientation in `metadata`, and change it there to describe upright pixels."""
    orientation = 1
    if "exif" in metadata:
        exif = bytearray(metadata["exif"])
        with suppress(struct.error):  # Viewers show a picture whose EXIF is broken.
            orientation = _reset_orientation(exif)
        metadata["exif"] = bytes(exif)
    mark_upright(metadata, orientation)
    return orientation


def mark_upright(metadata: dict[str, Any], orientation: int) -> None:
    """Bring the resolution and XMP's copy of the tag into line with the turned pixels."""
    if orientation in SIDEWAYS and "dpi" in metadata:
        metadata["dpi"] = metadata["dpi"][::-1]
    if orientation != 1 and "xmp" in metadata:
        metadata["xmp"] = re.sub(rb"(tiff:Orientation(?:=.|>))\d", rb"\g<1>1", metadata["xmp"])


def _reset_orientation(exif: bytearray) -> int:
    """Edit in place: rebuilding the block would break the offsets inside makers' notes."""
    order = "<" if exif.startswith(b"II") else ">"
    (directory,) = struct.unpack_from(order + "I", exif, 4)
    (count,) = struct.unpack_from(order + "H", exif, directory)
    end = directory + 2 + 12 * count
    for entry in range(directory + 2, end, 12):
        tag, kind = struct.unpack_from(order + "HH", exif, entry)
        field = order + ("H" if kind == 3 else "I")
        (value,) = struct.unpack_from(field, exif, entry + 8)
        if tag == ORIENTATION_TAG and 2 <= value <= 8:
            struct.pack_into(field, exif, entry + 8, 1)
            exif[end : end + 4] = bytes(4)  # Unlink the thumbnail, which has not been turned.
            return value
    return 1
