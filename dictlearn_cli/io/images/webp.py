"""WebP, always written without loss. The format has no grey, so grey is stored as RGB."""

import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dictlearn_cli.io.images.frames import Writing
from dictlearn_cli.io.images.layout import Layout
from dictlearn_cli.io.images.pillow import PillowFrames, save, to_pillow
from dictlearn_cli.settings.files import ReadSettings

# A file that ends in more zeros than both of these was not fully written. They are round guesses.
MAX_FINAL_ZEROS, MAX_SHARE_OF_FINAL_ZEROS = 32, 0.05


def open_frames(path: Path, settings: ReadSettings) -> PillowFrames:
    # WebP has no checksums, and its decoder makes a picture out of zeros.
    contents = path.read_bytes()
    contents = contents[: 8 + int.from_bytes(contents[4:8], "little")]
    zeros = len(contents) - len(contents.rstrip(b"\0"))
    kinds = list(_chunk_kinds(contents))
    ends_in_metadata = kinds[-1:] in ([b"EXIF"], [b"XMP "])
    most = max(MAX_FINAL_ZEROS, MAX_SHARE_OF_FINAL_ZEROS * len(contents))
    if zeros > most and not ends_in_metadata:
        raise ValueError("the end of the file is all zeros")
    frames = PillowFrames(path, "webp", settings)
    if b"VP8 " in kinds:
        frames.layout.metadata["lossy"] = True
    return frames


def write_frames(
    path: Path, layout: Layout, frames: Iterator[np.ndarray], writing: Writing
) -> None:
    images = [to_pillow(frame).convert("RGBA" if layout.alpha else "RGB") for frame in frames]
    # `exact` keeps the colour under transparent pixels; `method` and `quality` set the effort.
    save(path, layout, images, lossless=True, exact=True, method=1, quality=25)


def _chunk_kinds(contents: bytes) -> Iterator[bytes]:
    position = 12
    while position + 8 <= len(contents):
        kind, length = struct.unpack_from("<4sI", contents, position)
        position += 8 + length + length % 2
        yield kind
