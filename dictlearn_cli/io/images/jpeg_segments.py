"""The segments of a JPEG that Pillow does not carry, and what follows the picture.

A segment is a marker, a length and a body. The Multi-Picture Format (MPF, CIPA DC-007) has one
that lists further pictures after the first: previews, an HDR gain map, a depth map, other views.
Phones put a short video there too.
"""

import re
import struct
from contextlib import suppress
from typing import Any

from dictlearn_cli.io.images import photoshop
from dictlearn_cli.io.images.exif_block import ExifBlock
from dictlearn_cli.io.images.previews import declared_attachments
from dictlearn_cli.io.stored_provenance import MARK

APP0, APP2, APP13, COMMENT, END = 0xE0, 0xE2, 0xED, 0xFE, 0xD9
MAX_BODY_BYTES = 65_533  # A length has 16 bits, and counts itself.
PHOTOSHOP, MPF = b"Photoshop 3.0\0", b"MPF\0"
# By how their bodies begin. Pillow writes these anew; JFXX is a thumbnail.
REWRITTEN = (b"JFIF\0", b"JFXX\0", b"Exif\0", b"ICC_PROFILE\0", b"http://ns.adobe.com/xap/1.0/\0")
ADOBE_COLOURS = (0xEE, b"Adobe")  # how the old pixels were encoded
# Previews, and what is bound to the old pixels. Their loss is named.
STALE = {(APP2, b"FPXR\0"): "FlashPix data", (0xEB, b"JP"): "content credentials or other JUMBF"}
# These go with what follows the picture: the rest of a long XMP, and ISO's sign of a gain map.
OF_ATTACHMENTS = (b"http://ns.adobe.com/xmp/extension/\0", b"urn:iso:std:iso:ts:21496")
NUMBER_OF_PICTURES, PICTURE_LIST = 0xB001, 0xB002  # tags of the MPF
PICTURE = "IIIHH"  # an entry of that list: flags and type, length, offset, two dependent pictures
PREVIEW_CLASS, VIEW_CLASS = 1, 2  # the second byte of the flags and type

# Inside compressed data, 0xFF is followed only by 0 or by a restart marker.
_MARKER = re.compile(rb"\xff([^\x00\x01\xd0-\xd8\xff])")
_PICTURE_START = re.compile(rb".{0,64}?\xff\xd8\xff", re.DOTALL)  # after a heading, or padding


def read_segments(contents: bytes, xmp: bytes) -> dict[str, Any]:
    """Metadata. A segment is stored as its name, its marker and its body."""
    segments, end = _split(contents)
    kept, attached, comments = (list[list[Any]]() for _ in range(3))
    resources, lost = b"", []
    index, index_start, in_preview = b"", 0, None
    for marker, body, start in segments:
        stale = [
            what for (its, first), what in STALE.items() if its == marker and body.startswith(first)
        ]
        # Some cameras spread a preview over several segments.
        in_preview = marker if marker == in_preview or _PICTURE_START.match(body[:8]) else None
        if marker == COMMENT:
            comments += [] if body.startswith(MARK) else [["COM", marker, body]]
        elif body.startswith(PHOTOSHOP):
            resources += body.removeprefix(PHOTOSHOP)
        elif body.startswith(MPF):
            index, index_start = body.removeprefix(MPF), start + len(MPF)
        elif stale or in_preview:
            lost += stale
        elif not body.startswith(REWRITTEN) and (marker, body[:5]) != ADOBE_COLOURS:
            segment = [_name(marker, body), marker, body]
            (attached if body.startswith(OF_ATTACHMENTS) else kept).append(segment)
    index, trailer = _without_previews(index, index_start - end, contents[end:])
    if not (index or declared_attachments(xmp)) and _PICTURE_START.match(trailer):
        trailer, lost = b"", [*lost, "preview"]
    trailer = trailer if trailer.strip(b"\0\xff\r\n ") else b""
    iptc = (data for code, data, _ in photoshop.resources(resources) if code == photoshop.IPTC)
    metadata = {
        "jpeg_segments": kept + comments[:-1],
        "comment": comments and comments[-1][2],
        "iptc": next(iptc, b""),
        "photoshop": photoshop.without(resources, [photoshop.IPTC]),
        "dropped": lost,
    }
    if attached or trailer:
        metadata["jpeg_attachments"] = {"segments": attached, "index": index, "trailer": trailer}
    return {key: value for key, value in metadata.items() if value}


def has_other_views(metadata: dict[str, Any]) -> bool:
    """Whether further pictures are a stereo camera's or a panorama's."""
    index = metadata.get("jpeg_attachments", {}).get("index")
    return bool(index) and any(
        _class(one) == VIEW_CLASS for one in _pictures(ExifBlock(index))[1][1:]
    )


def with_segments(picture: bytes, metadata: dict[str, Any], provenance_bytes: int) -> bytes:
    """A file from Pillow, with the rest of the metadata. The provenance is yet to be put in."""
    attachments = metadata.get("jpeg_attachments", {})
    segments = [
        one[1:] for one in attachments.get("segments", []) + metadata.get("jpeg_segments", [])
    ]
    resources = metadata.get("photoshop", b"")
    if iptc := metadata.get("iptc"):
        resources = photoshop.resource(photoshop.IPTC, iptc) + photoshop.without(
            resources, [photoshop.IPTC]
        )
    room = MAX_BODY_BYTES - len(PHOTOSHOP)
    segments += [
        [APP13, PHOTOSHOP + resources[at : at + room]] for at in range(0, len(resources), room)
    ]
    comments = b"".join(_segment(*one) for one in segments if one[0] == COMMENT)
    others = b"".join(_segment(*one) for one in segments if one[0] != COMMENT)
    split = 2
    while picture[split + 1] >> 4 == APP0 >> 4:
        split += 2 + int.from_bytes(picture[split + 2 : split + 4])
    head, tail = picture[:split] + others, comments + picture[split:]
    if index := attachments.get("index"):
        length = provenance_bytes + len(head + _segment(APP2, MPF + index) + tail)
        head += _segment(APP2, MPF + _placed(index, length, len(index) + len(tail)))
    return head + tail + attachments.get("trailer", b"")


def _split(contents: bytes) -> tuple[list[tuple[int, bytes, int]], int]:
    """The marker, body and body's offset of each APPn and comment; and the end of the picture."""
    segments, position = [], 2
    while (found := _MARKER.search(contents, position)) and (marker := found[1][0]) != END:
        start = found.end() + 2
        position = max(found.end() + int.from_bytes(contents[found.end() : start]), start)
        if marker >> 4 == APP0 >> 4 or marker == COMMENT:
            segments.append((marker, contents[start:position], start))
    return segments, found.end() if found else len(contents)


def _name(marker: int, body: bytes) -> str:
    """As `APP1 (FLIR)`. By custom a body begins with a word for its kind."""
    word = re.match(rb"[A-Za-z][\w ]{2,19}(?=\0)", body)
    return f"APP{marker - APP0}" + (f" ({word[0].decode()})" if word else "")


def _segment(marker: int, body: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


def _pictures(index: ExifBlock) -> tuple[int, list[list[int]]]:
    """Where the list of an MPF lies, and its entries."""
    length, start = index.read("II", index.entries(index.first)[PICTURE_LIST] + 4)
    size = struct.calcsize("<" + PICTURE)
    return start, [list(index.read(PICTURE, at)) for at in range(start, start + length, size)]


def _with_pictures(index: ExifBlock, pictures: list[list[int]]) -> bytes:
    entries, size = index.entries(index.first), struct.calcsize("<" + PICTURE)
    index.write(PICTURE * len(pictures), _pictures(index)[0], *(n for one in pictures for n in one))
    index.write("I", entries[PICTURE_LIST] + 4, size * len(pictures))
    index.set_number(entries[NUMBER_OF_PICTURES], len(pictures))
    return bytes(index.data)


def _class(picture: list[int]) -> int:
    return picture[0] >> 16 & 0xFF


def _without_previews(index: bytes, index_start: int, trailer: bytes) -> tuple[bytes, bytes]:
    """An MPF whose offsets count from the trailer, as `index_start` does; and that trailer."""
    with suppress(struct.error, KeyError, ValueError):  # There is none, or an editor broke it.
        first, *others = _pictures(block := ExifBlock(index))[1]
        for picture in others:
            picture[2] += index_start
        kept = [one for one in others if one[2] >= 0 and trailer.startswith(b"\xff\xd8", one[2])]
        for preview in [one for one in kept if _class(one) == PREVIEW_CLASS]:
            _, length, start, *_ = preview
            trailer, kept = (
                trailer[:start] + trailer[start + length :],
                [one for one in kept if one is not preview],
            )
            for picture in kept:
                picture[2] -= length * (picture[2] > start)
        if len(kept) < len(others):  # The numbers of dependent pictures no longer hold.
            first[3:] = 0, 0
        return _with_pictures(block, [first, *kept]) if kept else b"", trailer
    return b"", trailer


def _placed(index: bytes, first_length: int, distance_to_trailer: int) -> bytes:
    """In a file, offsets count from the MPF itself."""
    first, *others = _pictures(block := ExifBlock(index))[1]
    first[1] = first_length
    for picture in others:
        picture[2] += distance_to_trailer
    return _with_pictures(block, [first, *others])
