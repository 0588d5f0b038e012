"""WebP, always written without loss. The format has no grey, so grey is stored as RGB."""

import os
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dictlearn_cli.io.images.frames import Writing
from dictlearn_cli.io.images.layout import Layout
from dictlearn_cli.io.images.losses import name_as_lost
from dictlearn_cli.io.images.pillow import PillowFrames, save, to_pillow
from dictlearn_cli.settings.files import ReadSettings

# A file that ends in more zeros than both of these was not fully written. They are round guesses.
MAX_FINAL_ZEROS, MAX_SHARE_OF_FINAL_ZEROS = 32, 0.05
PIXEL_CHUNKS = ("VP8 ", "VP8L", "ALPH", "ANMF")
REWRITTEN_CHUNKS = (*PIXEL_CHUNKS, "VP8X", "ANIM", "ICCP", "EXIF", "XMP ", "dlpv")
CREDENTIALS = "C2PA"  # They are signed together with the old pixels.


def open_frames(path: Path, settings: ReadSettings) -> PillowFrames:
    # WebP has no checksums, and its decoder makes a picture out of zeros.
    contents = path.read_bytes()
    contents = contents[: 8 + int.from_bytes(contents[4:8], "little")]
    zeros = len(contents) - len(contents.rstrip(b"\0"))
    chunks = list(_chunks(contents))
    kinds = [kind for kind, _ in chunks]
    ends_in_metadata = any(kind.isprintable() and kind not in PIXEL_CHUNKS for kind in kinds[-1:])
    most = max(MAX_FINAL_ZEROS, MAX_SHARE_OF_FINAL_ZEROS * len(contents))
    if zeros > most and not ends_in_metadata:
        raise ValueError("the end of the file is all zeros")
    frames = PillowFrames(path, "webp", settings)
    metadata = frames.layout.metadata
    if "VP8 " in kinds:
        metadata["lossy"] = True
    if CREDENTIALS in kinds:
        name_as_lost(metadata, "content credentials (C2PA)")
    if others := [one for one in chunks if one[0] not in (*REWRITTEN_CHUNKS, CREDENTIALS)]:
        metadata["webp_chunks"] = others
    return frames


def write_frames(
    path: Path, layout: Layout, frames: Iterator[np.ndarray], writing: Writing
) -> None:
    images = [to_pillow(frame).convert("RGBA" if layout.alpha else "RGB") for frame in frames]
    # `exact` keeps the colour under transparent pixels; `method` and `quality` set the effort.
    save(path, layout, images, lossless=True, exact=True, method=1, quality=25)
    with path.open("r+b") as file:
        file.seek(0, os.SEEK_END)
        for kind, data in layout.metadata.get("webp_chunks", []):
            file.write(struct.pack("<4sI", kind.encode("latin-1"), len(data)))
            file.write(data + bytes(len(data) % 2))
        size = file.tell()
        file.seek(4)
        file.write(struct.pack("<I", size - 8))


def _chunks(contents: bytes) -> Iterator[tuple[str, bytes]]:
    position = 12
    while position + 8 <= len(contents):
        kind, length = struct.unpack_from("<4sI", contents, position)
        yield kind.decode("latin-1"), contents[position + 8 : position + 8 + length]
        position += 8 + length + length % 2
