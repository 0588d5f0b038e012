"""EXIF, XMP and ICC profiles that a PNG holds as text, as ImageMagick and GIMP write them."""

import zlib
from contextlib import suppress
from typing import Any

XMP_KEYWORD = b"XML:com.adobe.xmp"
RAW_PROFILE = b"Raw profile type "
KEY_OF_PROFILE = {b"exif": "exif", b"app1": "exif", b"xmp": "xmp", b"icc": "icc", b"icm": "icc"}
KEY_OF_PROFILE[b"8bim"] = "photoshop"
MAX_BYTES = 2**24  # a round figure above real profiles; it stops a decompression bomb


def with_profiles_decoded(metadata: dict[str, Any]) -> dict[str, Any]:
    """A copy of `metadata` that has them under their own keys, and not among the text."""
    decoded, others = {}, []
    for kind, contents in metadata.get("png_chunks", []):
        keyword, _, rest = contents.partition(b"\0")
        profile = keyword.removeprefix(RAW_PROFILE).lower()
        if keyword != XMP_KEYWORD and not (
            keyword.startswith(RAW_PROFILE) and profile in KEY_OF_PROFILE
        ):
            others.append([kind, contents])
            continue
        with suppress(zlib.error, ValueError, IndexError):
            text = _text(kind, rest)
            if keyword == XMP_KEYWORD:
                decoded["xmp"] = text
                continue
            _name, _length, digits = text.split(None, 2)
            decoded[KEY_OF_PROFILE[profile]] = bytes.fromhex(digits.decode()).removeprefix(
                b"Exif\0\0"
            )
    return decoded | metadata | ({"png_chunks": others} if "png_chunks" in metadata else {})


def _text(kind: str, rest: bytes) -> bytes:
    compressed = kind == "zTXt" or (kind == "iTXt" and rest.startswith(b"\1"))
    text = rest[2:].split(b"\0", 2)[2] if kind == "iTXt" else rest[compressed:]
    return zlib.decompressobj().decompress(text, MAX_BYTES) if compressed else text
