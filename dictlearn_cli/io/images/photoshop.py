"""Photoshop's image resources, as a JPEG's APP13 segments and a TIFF's tag 34377 hold them.

By Adobe's file format specification, each is `8BIM`, an ID, a name and a length, then its data.
The name and the data are padded to an even length.
"""

import struct
from collections.abc import Collection, Iterator
from contextlib import suppress

IPTC = 0x0404
# Two kinds of thumbnail; and copies of EXIF and XMP, which have thumbnails of their own.
PREVIEWS = (0x0409, 0x040C, 0x0422, 0x0423, 0x0424)


def resources(block: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Each one's ID, its data, and all its bytes, as far as the block is sound."""
    start = 0
    with suppress(struct.error):
        while start < len(block):
            code, name_length = struct.unpack_from(">4xHB", block, start)
            data = start + 8 + name_length // 2 * 2 + 4
            (length,) = struct.unpack_from(">I", block, data - 4)
            end = data + length
            yield code, block[data:end], block[start:end] + bytes(length % 2)
            start = end + length % 2


def without(block: bytes, codes: Collection[int]) -> bytes:
    return b"".join(whole for code, _, whole in resources(block) if code not in codes)


def resource(code: int, data: bytes) -> bytes:
    """One without a name."""
    return struct.pack(">4sHHI", b"8BIM", code, 0, len(data)) + data + bytes(len(data) % 2)
