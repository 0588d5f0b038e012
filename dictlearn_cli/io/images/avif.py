"""AVIF. Pillow reads the metadata, but has only 8 bits; imagecodecs has all, but no metadata."""

import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np

from dictlearn_cli.io.images import heif
from dictlearn_cli.io.images.frames import Writing
from dictlearn_cli.io.images.layout import Layout, picture_layout
from dictlearn_cli.io.images.orientation import upright
from dictlearn_cli.io.images.pillow import PillowFrames, save, to_pillow
from dictlearn_cli.settings.files import ReadSettings

LOSSLESS = 100  # as libavif's quality
SPEED = 9  # Of 0 to 10. Without loss, slower ones save little room.
# In the third byte of the box av1C, by the AV1 binding for ISOBMFF.
HIGH_BIT_DEPTH, TWELVE_BITS, MONOCHROME = 0x40, 0x20, 0x10
# With their lengths: how bright an HDR picture is, the screen it was made on, and a pixel's shape.
PROPERTIES = re.compile(rb"\0\0\0(?:\x0cclli.{4}|\x20mdcv.{24}|\x10pasp.{8})", re.DOTALL)
# How the items of metadata are declared: their types, and what precedes their contents.
ITEMS = {"exif": (b"ExifExif\0", bytes(4)), "xmp": (b"mimeXMP\0application/rdf+xml\0", b"")}
ILOC_ENTRY = struct.Struct(">HHHII")  # item, data reference, count of extents, offset, length
# The times of creation and of change in an animation's headers, of version 1.
TIMES = re.compile(rb"((?:mvhd|tkhd|mdhd)\x01...).{16}", re.DOTALL)


class AvifFrames(PillowFrames):
    def __init__(self, path: Path, settings: ReadSettings) -> None:
        super().__init__(path, "avif", settings)
        self._contents = path.read_bytes()
        meta = _boxes(self._contents).get(b"meta", b"")
        flags = meta.partition(b"av1C")[2][2:3] or b"\0"
        self._bits = 12 if flags[0] & TWELVE_BITS else 10 if flags[0] & HIGH_BIT_DEPTH else 8
        said: dict[str, Any] = {"bits": self._bits}
        if boxes := PROPERTIES.findall(meta):
            said["properties"] = boxes
        if codes := meta.partition(b"colrnclx")[2]:
            said["primaries"], said["transfer"] = struct.unpack_from(">HH", codes)
        metadata = self.layout.metadata | {"lossy": True, "heif": said}
        if b"tmap" in meta:
            metadata["dropped"] = [heif.AUXILIARY["gainmap"]]
        dtype = "uint16" if self._bits > 8 else "uint8"
        layout = self.layout
        if flags[0] & MONOCHROME:  # Pillow may have it as RGB.
            self._mode = "L" + "A" * layout.alpha
        shape, count = (layout.height, layout.width, len(self._mode)), layout.frame_count
        self.layout = picture_layout(
            shape, dtype, "avif", alpha=layout.alpha, frames=count, metadata=metadata
        )

    def play(self) -> Iterator[np.ndarray]:
        if self._bits == 8:
            yield from super().play()
            return
        for index in range(self.layout.frame_count):
            pixels = imagecodecs.avif_decode(self._contents, index, numthreads=1)
            yield upright(heif.stretched(pixels, self._bits), self._orientation)


def open_frames(path: Path, settings: ReadSettings) -> AvifFrames:
    return AvifFrames(path, settings)


def write_frames(
    path: Path, layout: Layout, frames: Iterator[np.ndarray], writing: Writing
) -> None:
    if layout.frame_count > 1:
        options = {"quality": LOSSLESS, "subsampling": "4:4:4", "speed": SPEED, "max_threads": 1}
        save(path, layout, list(map(to_pillow, frames)), **options)
        header, mdat, coded = path.read_bytes().partition(b"mdat")
        path.write_bytes(TIMES.sub(lambda box: box[1] + bytes(16), header) + mdat + coded)
        return
    pixels, bits = heif.as_coded(next(frames), layout)
    primaries, transfer = heif.colour_codes(layout)
    encoded = imagecodecs.avif_encode(
        pixels,
        LOSSLESS,
        speed=SPEED,
        bitspersample=bits,
        primaries=primaries,
        transfer=transfer,
        numthreads=1,
    )
    path.write_bytes(_with_metadata(bytes(encoded), layout.metadata))


def _boxes(contents: bytes) -> dict[bytes, bytes]:
    """By kind. A box is its length, its kind and its contents (ISO/IEC 14496-12)."""
    boxes, at = {}, 0
    while (length := int.from_bytes(contents[at : at + 4])) >= 8:
        boxes[contents[at + 4 : at + 8]] = contents[at + 8 : at + length]
        at += length
    return boxes


def _joined(boxes: dict[bytes, bytes]) -> bytes:
    return b"".join((len(body) + 8).to_bytes(4) + kind + body for kind, body in boxes.items())


def _with_metadata(encoded: bytes, metadata: dict[str, Any]) -> bytes:
    """Add EXIF, XMP, the ICC profile and PROPERTIES to a still picture as libavif writes it.

    Its item 1 is the picture, all its boxes have version 0, and each item is one extent of `mdat`.
    """
    file = _boxes(encoded)
    meta = _boxes(file[b"meta"][4:])
    entries = list(ILOC_ENTRY.iter_unpack(meta[b"iloc"][8:]))
    declared, end = meta[b"iinf"][6:], len(encoded)
    for key, (kind, prefix) in ITEMS.items():
        if key in metadata:
            item, contents = len(entries) + 1, prefix + metadata[key]
            entries.append((item, 0, 1, end, len(contents)))
            file[b"mdat"], end = file[b"mdat"] + contents, end + len(contents)
            declared += _joined({b"infe": struct.pack(">B3xHH", 2, item, 0) + kind})
            describes_picture = _joined({b"cdsc": struct.pack(">HHH", item, 1, 1)})
            meta[b"iref"] = meta.get(b"iref", bytes(4)) + describes_picture
    meta[b"iinf"] = bytes(4) + len(entries).to_bytes(2) + declared
    profile = [_joined({b"colr": b"prof" + metadata["icc"]})] if "icc" in metadata else []
    for box in [*profile, *metadata.get("heif", {}).get("properties", [])]:
        meta[b"iprp"] = _with_property(meta[b"iprp"], box)

    def assembled(shift: int) -> bytes:
        moved = (ILOC_ENTRY.pack(*entry[:3], entry[3] + shift, entry[4]) for entry in entries)
        meta[b"iloc"] = meta[b"iloc"][:6] + len(entries).to_bytes(2) + b"".join(moved)
        return _joined(file | {b"meta": bytes(4) + _joined(meta)})

    return assembled(len(assembled(0)) - end)  # The pixels move by as much as the header grows.


def _with_property(iprp: bytes, box: bytes) -> bytes:
    """`ipco` lists properties. `ipma` gives each item's, by their numbers, the picture's first."""
    boxes = _boxes(iprp)
    number, at = 1, 0
    while at < len(boxes[b"ipco"]):
        number, at = number + 1, at + int.from_bytes(boxes[b"ipco"][at : at + 4])
    before, count, after = boxes[b"ipma"][:10], boxes[b"ipma"][10], boxes[b"ipma"][11:]
    associations = before + bytes([count + 1]) + after[:count] + bytes([number]) + after[count:]
    return _joined({b"ipco": boxes[b"ipco"] + box, b"ipma": associations})
