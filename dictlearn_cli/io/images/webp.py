"""WebP, always written without loss. The format has no grey, so grey is stored as RGB."""

import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dictlearn_cli.io.images.frames import Writing
from dictlearn_cli.io.images.layout import Layout
from dictlearn_cli.io.images.pillow import PillowFrames, save, to_pillow
from dictlearn_cli.settings.files import ReadSettings

# Compressed pixels do not end in more zeros than this, or than a twentieth of the file.
MAX_FINAL_ZEROS = 32


def open_frames(path: Path, settings: ReadSettings) -> PillowFrames:
    # WebP has no checksums, and its decoder makes a picture out of zeros.
    contents = path.read_bytes()
    contents = contents[: 8 + int.from_bytes(contents[4:8], "little")]
    zeros = len(contents) - len(contents.rstrip(b"\0"))
    if zeros > max(MAX_FINAL_ZEROS, len(contents) // 20) and not _ends_in_metadata(contents):
        raise ValueError("the end of the file is all zeros")
    return PillowFrames(path, "webp", settings)


def write_frames(
    path: Path, layout: Layout, frames: Iterator[np.ndarray], writing: Writing
) -> None:
    images = [to_pillow(frame).convert("RGBA" if layout.alpha else "RGB") for frame in frames]
    # `exact` keeps the colour under transparent pixels; `method` and `quality` set the effort.
    save(path, layout, images, lossless=True, exact=True, method=1, quality=25)


def _ends_in_metadata(contents: bytes) -> bool:
    position, kind = 12, b""
    while position < len(contents):
        kind, length = struct.unpack_from("<4sI", contents, position)
        position += 8 + length + length % 2
    return kind in (b"EXIF", b"XMP ")
