"""PNG. imagecodecs handles the pixels, since Pillow reads 16-bit colour as 8-bit.

A file is a signature and then chunks: length, four-letter type, contents, checksum.
"""

import io
import logging
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np

from dictlearn_cli.io.images import apng
from dictlearn_cli.io.images.animation import Animation
from dictlearn_cli.io.images.frames import Writing
from dictlearn_cli.io.images.layout import Layout, picture_layout
from dictlearn_cli.io.images.losses import name_as_lost
from dictlearn_cli.io.images.orientation import take_orientation, upright, upright_size
from dictlearn_cli.io.images.raw_profiles import with_profiles_decoded
from dictlearn_cli.io.stored_provenance import PNG_KEYWORD
from dictlearn_cli.settings.files import ReadSettings

SIGNATURE_BYTES, HEADER_END = 8, 33  # The IHDR chunk, of 25 bytes, follows the signature.
GREY, RGB, PALETTE, GREY_ALPHA, RGB_ALPHA = 0, 2, 3, 4, 6  # the colour types of the standard
SAMPLES_OF_COLOUR_TYPE = {GREY: 1, RGB: 3, PALETTE: 3, GREY_ALPHA: 2, RGB_ALPHA: 4}
# How the old pixels were stored, their significant bits and their histogram.
STORAGE_CHUNKS = ("IHDR", "PLTE", "tRNS", "acTL", "fcTL", "IEND", "iDOT", "sBIT", "hIST")
# The standard forbids copying a chunk that ends in a capital into a changed picture, unless one
# knows it to stay true. These do: colour spaces, background, time, scales and palettes to suggest.
LASTING_CHUNKS = (
    *("gAMA", "cHRM", "sRGB", "cICP", "mDCV", "cLLI", "bKGD"),
    *("tIME", "sCAL", "pCAL", "sTER", "sPLT"),
)
XMP_PREFIX = b"XML:com.adobe.xmp\0\0\0\0\0"
METRES_PER_INCH = 0.0254
MAX_PROFILE_BYTES = 2**24  # a round figure above real profiles; it stops a decompression bomb

# libpng remarks on harmless things, such as interlacing, and raises on the rest.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())


class PngFrames(Animation):
    """Palettes, depths below 8 and transparent colours are expanded."""

    def __init__(self, path: Path, chunks: list[tuple[str, bytes]]) -> None:
        super().__init__()
        self._path = path
        contents = dict(chunks)
        if "IHDR" not in contents:
            raise ValueError("the PNG header is missing")
        width, height, depth, colour_type = struct.unpack_from(">IIBB", contents["IHDR"])
        keyed = "tRNS" in contents and colour_type <= PALETTE
        palette = np.frombuffer(contents["PLTE"] if colour_type == PALETTE else b"", np.uint8)
        palette = palette.reshape(-1, 3)
        self._grey_palette = colour_type == PALETTE and bool((palette == palette[:, :1]).all())
        samples = SAMPLES_OF_COLOUR_TYPE[GREY if self._grey_palette else colour_type] + keyed
        shown = palette[:, : samples - keyed]
        metadata = with_profiles_decoded(_metadata(_with_background(chunks, depth, shown)))
        self.converted = depth < 8 or colour_type == PALETTE or keyed
        metadata |= {"bilevel": True} if (depth, colour_type, keyed) == (1, GREY, False) else {}
        self._animated = "acTL" in contents
        if self._animated:
            metadata |= apng.timing(chunks)
        self._orientation = take_orientation(metadata)
        self.layout = picture_layout(
            (*upright_size(height, width, self._orientation), samples),
            "uint16" if depth == 16 else "uint8",
            "png",
            alpha=samples in (2, 4),
            frames=len(metadata.get("durations", [0])),
            metadata=metadata,
        )

    def play(self) -> Iterator[np.ndarray]:
        if self._animated:
            frames = apng.play(self._path, self.layout.alpha)
        else:
            frames = iter([imagecodecs.png_decode(self._path.read_bytes())])
        for frame in frames:  # Every third sample of RGB or RGBA is the grey, and then the alpha.
            yield upright(frame[..., ::3] if self._grey_palette else frame, self._orientation)


def open_frames(path: Path, settings: ReadSettings) -> PngFrames:
    return PngFrames(path, list(_chunks_without_pixels(path)))


def write_frames(
    path: Path, layout: Layout, frames: Iterator[np.ndarray], writing: Writing
) -> None:
    metadata, count = layout.metadata, layout.frame_count
    with path.open("wb") as file:
        for number, still in enumerate(
            map(_encode_bilevel if writing.one_bit else _encode, frames)
        ):
            if number == 0:
                file.write(still[:HEADER_END])
                file.writelines(apng.chunk(*one) for one in _metadata_chunks(layout))
            if count == 1:
                file.write(memoryview(still)[HEADER_END:])
                return
            if number == 0:  # A GIF without a loop count plays once.
                plays = 1 if metadata["loop"] is None else metadata["loop"]
                file.write(apng.chunk("acTL", struct.pack(">II", count, plays)))
            file.writelines(apng.frame_chunks(still, number, metadata["durations"][number]))
        file.write(apng.chunk("IEND", b""))


def _encode(frame: np.ndarray) -> bytes:
    # Run-length coding: on photographs, deflate's search for matches takes
    # most of the time and gains little.
    return bytes(
        imagecodecs.png_encode(
            frame[..., 0] if frame.shape[2] == 1 else frame,
            strategy=imagecodecs.PNG.STRATEGY.RLE,
            filter=imagecodecs.PNG.FILTER.PAETH,
        )
    )


def _encode_bilevel(frame: np.ndarray) -> bytes:
    from dictlearn_cli.io.images.pillow import to_pillow

    to_pillow(frame, bilevel=True).save(encoded := io.BytesIO(), "PNG")
    return encoded.getvalue()


def _chunks_without_pixels(path: Path) -> Iterator[tuple[str, bytes]]:
    size, kind = path.stat().st_size, ""
    with path.open("rb") as file:
        position = SIGNATURE_BYTES
        while kind != "IEND" and position + 12 <= size:
            file.seek(position)
            length, letters = struct.unpack(">I4s", file.read(8))
            kind, position = letters.decode("latin-1"), position + 12 + length
            if position > size or not letters.isalpha():
                raise ValueError("the file is cut short")
            if kind not in ("IDAT", "fdAT"):
                yield kind, file.read(length)


def _with_background(
    chunks: list[tuple[str, bytes]], depth: int, palette: np.ndarray
) -> list[tuple[str, bytes]]:
    """The background colour is expanded as the pixels are."""

    def expanded(colour: bytes) -> bytes:
        if len(palette):
            return palette[colour[0] : colour[0] + 1].astype(">u2").tobytes() if colour else b""
        return (
            (int.from_bytes(colour) * 255 // (2**depth - 1) % 256).to_bytes(2)
            if depth < 8
            else colour
        )

    return [(kind, expanded(it) if kind == "bKGD" else it) for kind, it in chunks]


def _metadata(chunks: list[tuple[str, bytes]]) -> dict[str, Any]:
    metadata: dict[str, Any] = {}
    for kind, contents in chunks:
        if kind == "iCCP":
            compressed = contents.partition(b"\0")[2][1:]
            metadata["icc"] = zlib.decompressobj().decompress(compressed, MAX_PROFILE_BYTES)
        elif kind == "eXIf":
            metadata["exif"] = contents.removeprefix(b"Exif\0\0")
        elif kind == "iTXt" and contents.startswith(XMP_PREFIX):
            metadata["xmp"] = contents.removeprefix(XMP_PREFIX)
        elif kind == "pHYs" and contents.endswith(b"\1"):
            metadata["dpi"] = [n * METRES_PER_INCH for n in struct.unpack_from(">II", contents)]
        elif kind in STORAGE_CHUNKS or contents.startswith(PNG_KEYWORD):
            continue
        elif kind[-1].islower() or kind in LASTING_CHUNKS:
            metadata.setdefault("png_chunks", []).append([kind, contents])
        else:
            name_as_lost(metadata, f"PNG chunk {kind}")
    return metadata


def _metadata_chunks(layout: Layout) -> Iterator[tuple[str, bytes]]:
    metadata = layout.metadata
    if "icc" in metadata:
        yield "iCCP", b"ICC profile\0\0" + zlib.compress(metadata["icc"])
    if "exif" in metadata:
        yield "eXIf", metadata["exif"]
    if "xmp" in metadata:
        yield "iTXt", XMP_PREFIX + metadata["xmp"]
    if "dpi" in metadata:
        per_metre = (min(round(dots / METRES_PER_INCH), 2**31 - 1) for dots in metadata["dpi"])
        yield "pHYs", struct.pack(">IIB", *per_metre, 1)
    for kind, contents in metadata.get("png_chunks", []):
        too_bright = layout.dtype == "uint8" and any(contents[::2])
        if kind == "bKGD" and (len(contents) != 2 * layout.channels or too_bright):
            name_as_lost(metadata, "background colour")
        else:
            yield kind, contents
