"""Removing the copies of a picture that hide in its metadata.

After `inpaint`, a thumbnail would still show what was taken out. They are removed on reading, and
again on writing, since the metadata of a codes file from an older release may hold one.
"""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from dictlearn_cli.io.images.exif_block import ExifBlock
from dictlearn_cli.io.images.orientation import EXIF
from dictlearn_cli.io.images.raw_profiles import with_profiles_decoded

# The tags for the place and the length of a thumbnail: as a JPEG, and in strips.
THUMBNAIL_TAGS = ((513, 514), (273, 279))
# Some cameras overwrite the first byte of the preview in their notes.
JPEG_START = re.compile(rb"\xd8(?=\xff[\xc4\xdb\xe0-\xef\xfe])")
START_OF_SCAN, JPEG_END = 0xFFDA, b"\xff\xd9"
# What XMP can declare beside the picture, by the names of its properties. None of it is copied.
ATTACHMENTS = {
    "HDR gain map": rb"(?:hdrgm|HDRGainMap|apdi):\w+",
    "motion video": rb"G?Camera:(?:MotionPhoto|MicroVideo)\w*",
    "depth map": rb"(?:GDepth|Device):\w+",
    "extended XMP": rb"xmpNote:HasExtendedXMP",
}
PREVIEWS = rb"x[ma]p:Thumbnails|(?:x[ma]pGImg|GImage|G?Container):\w+|exif:MakerNote"
UNUSED_PREFIXES = rb"xmlns:(?:hdrgm|HDRGainMap|GDepth|GImage|x[ma]pGImg)"
# From the IPTC's Information Interchange Model: each dataset's first byte, and a preview's three.
IPTC_MARKER, IPTC_PREVIEWS = 0x1C, ((2, 200), (2, 201), (2, 202))
MAKER_NOTE = 37500  # its tag in EXIF
# The smallest uncompressed picture that is taken to show anything: 80×60 grey pixels, a guess.
SMALLEST_PREVIEW_BYTES = 80 * 60


def without_previews(metadata: dict[str, Any]) -> dict[str, Any]:
    """A copy of `metadata` without them. Its key `dropped` lists what a user may miss."""
    metadata = with_profiles_decoded(metadata)
    if "exif" in metadata:
        metadata["exif"] = _clean_exif(metadata["exif"])
    if "iptc" in metadata:
        metadata["iptc"] = _clean_iptc(metadata["iptc"])
    if xmp := metadata.get("xmp"):
        for what, names in ATTACHMENTS.items():
            before, xmp = xmp, _without_properties(xmp, names)
            if xmp != before:
                metadata["dropped"] = [*metadata.get("dropped", []), what]
        metadata["xmp"] = _without_properties(_without_properties(xmp, PREVIEWS), UNUSED_PREFIXES)
    return metadata


def without_maker_note(metadata: dict[str, Any]) -> dict[str, Any]:
    """Blank a camera maker's notes if they could hold an uncompressed preview.

    Their formats are private, so such a preview cannot be found.
    """
    exif = ExifBlock(metadata.get("exif", b""))
    with suppress(struct.error, KeyError):
        entry = exif.entries(exif.number(exif.entries(exif.first)[EXIF]))[MAKER_NOTE]
        length, start = exif.read("II", entry + 4)
        note = exif.data[start : start + length]
        if len(note) - note.count(0) >= SMALLEST_PREVIEW_BYTES:
            exif.data[start : start + length] = bytes(len(note))
            return metadata | {"exif": bytes(exif.data)}
    return metadata


def _clean_exif(block: bytes) -> bytes:
    exif = ExifBlock(block)
    wiped = list(_embedded_jpegs(block))
    with suppress(struct.error):
        link = exif.link(exif.first)
        (thumbnail,) = exif.read("I", link)
        exif.data[link : link + 4] = bytes(4)
        entries = exif.entries(thumbnail) if thumbnail else {}
        for offsets, lengths in THUMBNAIL_TAGS:
            if offsets in entries and lengths in entries:
                spans = zip(
                    exif.numbers(entries[offsets]), exif.numbers(entries[lengths]), strict=False
                )
                wiped += [(start, start + length) for start, length in spans if start]
    for start, stop in sorted(wiped, reverse=True):
        # At the end it can go altogether; elsewhere, what follows has to stay in place.
        exif.data[start:stop] = bytes(stop - start) if stop < len(exif.data) else b""
    return bytes(exif.data)


def _embedded_jpegs(block: bytes) -> Iterator[tuple[int, int]]:
    """The start and end of each JPEG inside the block. Many makers' notes hold one."""
    for found in JPEG_START.finditer(block):
        position, marker = found.end(), 0xFF00
        with suppress(struct.error):
            while marker >> 8 == 0xFF and marker != START_OF_SCAN:
                marker, length = struct.unpack_from(">HH", block, position)
                position += 2 + length
        if marker == START_OF_SCAN:
            end = block.find(JPEG_END, position)
            yield max(found.start() - 1, 0), end + len(JPEG_END) if end >= 0 else len(block)


def _clean_iptc(block: bytes) -> bytes:
    kept, start = [], 0
    while block[start : start + 1] == bytes([IPTC_MARKER]) and start + 5 <= len(block):
        record, number, length = struct.unpack_from(">BBH", block, start + 1)
        stop = start + 5
        if length & 0x8000:  # The rest of it says in how many bytes the true length follows.
            stop += length & 0x7FFF
            length = int.from_bytes(block[start + 5 : stop], "big")
        if (record, number) not in IPTC_PREVIEWS:
            kept.append(block[start : stop + length])
        start = stop + length
    return b"".join(kept)


def _without_properties(xmp: bytes, names: bytes) -> bytes:
    """As text, since XMP is often not well formed, and the rest should keep its bytes."""
    element = rb"<(%s)(?:\s[^<>]*)?(?:/>|(?<!/)>.*?</\1\s*>)" % names
    attribute = rb"""\s(?:%s)\s*=\s*(?:"[^"]*"|'[^']*')""" % names
    return re.sub(attribute, b"", re.sub(element, b"", xmp, flags=re.DOTALL))
