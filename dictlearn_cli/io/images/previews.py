"""Removing the copies of a picture that hide in its metadata.

A thumbnail shows the old pixels, so it is always removed: on reading, and again on writing, since
the metadata of a codes file from an older release may hold one. Second pictures of the scene, such
as a gain map or a thermal camera's readings, stay true when noise is removed. After `inpaint` they
would still show what was taken out.
"""

import re
import struct
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from dictlearn_cli.io.images import photoshop
from dictlearn_cli.io.images.directories import BYTE, SHORT, UNDEFINED
from dictlearn_cli.io.images.exif_block import ExifBlock
from dictlearn_cli.io.images.orientation import EXIF
from dictlearn_cli.io.images.raw_profiles import with_profiles_decoded
from dictlearn_cli.io.truncation import PNG_START

# The tags for the place and the length of a thumbnail: as a JPEG, and in strips.
THUMBNAIL_TAGS = ((513, 514), (273, 279))
# Some cameras overwrite the first byte of the preview in their notes.
JPEG_START = re.compile(rb"\xd8(?=\xff[\xc4\xdb\xe0-\xef\xfe])")
START_OF_SCAN, JPEG_END = 0xFFDA, b"\xff\xd9"
# What XMP can declare beside the picture, by the names of its properties.
ATTACHMENTS = {
    "HDR gain map": rb"(?:hdrgm|HDRGainMap|apdi):\w+",
    "motion video": rb"G?Camera:(?:MotionPhoto|MicroVideo)\w*",
    "depth map": rb"(?:GDepth|Device):\w+",
    "extended XMP": rb"xmpNote:HasExtendedXMP",
}
OF_ATTACHMENTS = rb"(?:GImage|G?Container):\w+|xmlns:(?:hdrgm|HDRGainMap|GDepth|GImage)"
PREVIEWS = rb"x[ma]p:Thumbnails|x[ma]pGImg:\w+|xmlns:x[ma]pGImg|exif:MakerNote"
# From the IPTC's Information Interchange Model: each dataset's first byte, and a preview's three.
IPTC_MARKER, IPTC_PREVIEWS = 0x1C, ((2, 200), (2, 201), (2, 202))
MAKER_NOTE = 37500  # its tag in EXIF
# The smallest uncompressed picture that is taken to show anything: 80×60 grey pixels, a guess.
SMALLEST_PREVIEW_BYTES = 80 * 60
# Lists of private blocks, each with its name first and its bytes last; and what they are called.
PRIVATE_BLOCKS = {
    "jpeg_segments": "JPEG segment",
    "png_chunks": "PNG chunk",
    "webp_chunks": "WebP chunk",
    "gif_extensions": "GIF extension",
}
# Compressed text; a TIFF's transfer function; ImageJ's labels and lookup tables.
KNOWN_BLOCKS = ("zTXt", "iTXt", 301, 50839)
_TEXT = re.compile(rb"[\0\t\n\r -\xff]*")


def without_previews(metadata: dict[str, Any]) -> dict[str, Any]:
    """A copy of `metadata` without thumbnails."""
    metadata = with_profiles_decoded(metadata)
    if "exif" in metadata:
        metadata["exif"] = _clean_exif(metadata["exif"])
    if "iptc" in metadata:
        metadata["iptc"] = _clean_iptc(metadata["iptc"])
    if "photoshop" in metadata:
        metadata["photoshop"] = b"".join(
            photoshop.resource(code, _clean_iptc(data)) if code == photoshop.IPTC else whole
            for code, data, whole in photoshop.resources(metadata["photoshop"])
            if code not in photoshop.PREVIEWS
        )
    if "xmp" in metadata:
        metadata["xmp"] = _without_properties(metadata["xmp"], PREVIEWS)
    return metadata


def declared_attachments(xmp: bytes) -> list[str]:
    return [what for what, names in ATTACHMENTS.items() if _without_properties(xmp, names) != xmp]


def without_attachments(metadata: dict[str, Any], lost: list[str]) -> dict[str, Any]:
    """A copy without what follows a JPEG's picture, or XMP's word of it. `lost` gets the names."""
    metadata = dict(metadata)
    attachments = metadata.pop("jpeg_attachments", {})
    if declared := declared_attachments(metadata.get("xmp", b"")):
        lost += declared
    elif attachments.get("index"):
        lost.append("second picture (a gain map, a depth map or another view)")
    elif attachments:
        lost.append("data after the picture")
    if "xmp" in metadata:
        names = b"|".join([*ATTACHMENTS.values(), OF_ATTACHMENTS])
        metadata["xmp"] = _without_properties(metadata["xmp"], names)
    return metadata


def without_hidden_pictures(metadata: dict[str, Any], lost: list[str]) -> dict[str, Any]:
    """A copy without the private data that could hold a picture. `lost` gets the names.

    Its formats are unknown, so an uncompressed picture in it cannot be found.
    """
    metadata = _without_maker_note(dict(metadata), lost)
    for key in PRIVATE_BLOCKS.keys() & metadata.keys():
        hiding = _hiding([(block[0], block[-1]) for block in metadata[key]])
        metadata[key] = [block for block in metadata[key] if block[0] not in hiding]
        lost += [f"{PRIVATE_BLOCKS[key]} {name}" for name in hiding]
    if tags := metadata.get("tiff", {}).get("tags"):
        hiding = _hiding([(tag[0], tag[3]) for tag in tags if tag[1] in (BYTE, SHORT, UNDEFINED)])
        metadata["tiff"] = metadata["tiff"] | {"tags": [t for t in tags if t[0] not in hiding]}
        lost += [f"tag {code}" for code in hiding]
    return metadata


def _hiding(blocks: list[tuple[Any, bytes]]) -> list[Any]:
    """The names under which there may be a picture. A block may be spread over several parts."""
    joined: dict[Any, bytes] = defaultdict(bytes)
    for name, contents in blocks:
        joined[name] += contents
    return [name for name in joined if name not in KNOWN_BLOCKS and _may_be_picture(joined[name])]


def _may_be_picture(contents: bytes) -> bool:
    compressed = PNG_START in contents or any(_embedded_jpegs(contents))
    return compressed or (_is_large(contents) and not _is_text(contents))


def _is_large(contents: bytes | bytearray) -> bool:
    return len(contents) - contents.count(0) >= SMALLEST_PREVIEW_BYTES


def _is_text(contents: bytes) -> bool:
    """Lines, XML or JSON, in any encoding. Pixels would have control characters among them."""
    structured = b"\n" in contents or contents.rstrip(b"\0").endswith((b">", b"}"))
    return structured and bool(_TEXT.fullmatch(contents))


def _without_maker_note(metadata: dict[str, Any], lost: list[str]) -> dict[str, Any]:
    exif = ExifBlock(metadata.get("exif", b""))
    with suppress(struct.error, KeyError):
        entry = exif.entries(exif.number(exif.entries(exif.first)[EXIF]))[MAKER_NOTE]
        length, start = exif.read("II", entry + 4)
        note = exif.data[start : start + length]
        if _is_large(note):
            exif.data[start : start + length] = bytes(len(note))
            metadata["exif"] = bytes(exif.data)
            lost.append("maker's notes")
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
