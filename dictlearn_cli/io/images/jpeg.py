"""JPEG, written at high quality and with colour at full resolution."""

import struct
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dictlearn_cli.io.images.frames import Writing
from dictlearn_cli.io.images.layout import Layout
from dictlearn_cli.io.images.pillow import PillowFrames, save, to_pillow
from dictlearn_cli.settings.files import JPEG_QUALITY, ReadSettings

# A segment holds 65,533 bytes, some of which say what it is.
MAX_BYTES = {"exif": 65_527, "xmp": 65_504, "iptc": 65_506, "comment": 65_533}
PHOTOSHOP, IPTC_RESOURCE = b"\xff\xed", 0x0404
PICTURE_LIST = 0xB002
START_OF_SCAN, END = b"\xff\xda", b"\xff\xd9"


class JpegFrames(PillowFrames):
    def read_metadata(self, image: Any) -> dict[str, Any]:
        metadata = super().read_metadata(image)
        metadata["lossy"] = True
        if iptc := image.info.get("photoshop", {}).get(IPTC_RESOURCE):
            metadata["iptc"] = iptc
        _, *further = getattr(image, "mpinfo", {}).get(PICTURE_LIST, [None])
        declared = b"hdrgm:" in metadata.get("xmp", b"")
        if not declared and any("Thumbnail" not in one["Attribute"]["MPType"] for one in further):
            metadata["dropped"] = ["second picture (a gain map, a depth map or another view)"]
        return metadata


def open_frames(path: Path, settings: ReadSettings) -> JpegFrames:
    contents = path.read_bytes()
    # The decoder notices a file that ends early, but makes a picture out of zeros.
    if contents.endswith(bytes(16)) and END not in contents[contents.rfind(START_OF_SCAN) :]:
        raise ValueError("the end of the file is all zeros")
    return JpegFrames(path, "jpeg", settings)


def write_frames(
    path: Path, layout: Layout, frames: Iterator[np.ndarray], writing: Writing
) -> None:
    metadata = dict(layout.metadata)
    for key, limit in MAX_BYTES.items():
        if len(metadata.get(key, b"")) > limit:
            del metadata[key]
            warnings.warn(
                f"{writing.shown}: its {key.upper()} is too long for a JPEG, and is left out; "
                "a .png or .tif would keep it",
                stacklevel=1,
            )
    save(
        path,
        replace(layout, metadata=metadata),
        [to_pillow(frame) for frame in frames],
        quality=writing.jpeg_quality or JPEG_QUALITY,
        subsampling=0,
        extra=_iptc_segment(metadata["iptc"]) if metadata.get("iptc") else b"",
    )


def _iptc_segment(iptc: bytes) -> bytes:
    resource = struct.pack(">4sHHI", b"8BIM", IPTC_RESOURCE, 0, len(iptc)) + iptc
    body = b"Photoshop 3.0\0" + resource + bytes(len(iptc) % 2)
    return PHOTOSHOP + struct.pack(">H", len(body) + 2) + body
