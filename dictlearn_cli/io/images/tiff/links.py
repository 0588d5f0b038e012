"""Taking tags out of a file, with the directories and the private structures that they point to.

A camera maker's notes may hold offsets that count from the start of the file, and would be garbled
by a move. No maker publishes its layout; these are as ExifTool's tables of tags describe them.
"""

import struct
from collections.abc import Iterable
from contextlib import suppress
from itertools import product

import numpy as np
from tifffile import TIFF

from dictlearn_cli.io.images.directories import (
    DIRECTORY_TAGS,
    FIELDS,
    IFD,
    IFD8,
    LONG,
    MAX_DEPTH,
    UNDEFINED,
    Directories,
    Entry,
    Tag,
    with_links_moved,
)
from dictlearn_cli.io.images.losses import tag_words
from dictlearn_cli.io.images.previews import MAKER_NOTE

# Notes that begin so count their offsets from their own start.
SELF_CONTAINED = (
    b"Nikon\0\2",
    b"FUJIFILM",
    b"OLYMPUS\0",
    b"OM SYSTEM\0",
    b"PENTAX \0",
    b"Apple iOS",
)
LONGEST_HEADING = 24  # before a note's directory; a round figure above Sony's and Panasonic's 12
OLYMPUS_DIRECTORIES = range(0x2010, 0x3001)  # in older notes, with offsets of their own
OLYMPUS_SIS, TVIPS = 33560, 37706
# As tifffile reads Olympus's SIS: a heading that ends in a count, then (type, count, offset)s.
SIS_HEADING, SIS_ENTRY = struct.Struct("<58xH"), struct.Struct("<4xI")
SIS_LAST_BLOCK_BYTES = 1024  # Blocks have no lengths. This is above the 720 of the longest known.


def take_tags(
    file: Directories, entries: Iterable[Entry], lost: list[str], depth: int = 1
) -> list[Tag]:
    """The tags of `entries`. Those that are broken or cannot be moved are named in `lost`."""
    tags, room = [], file.size
    for entry in entries:
        try:
            tag = _take(file, entry, lost, depth)
            if (room := room - len(tag.value)) < 0:
                raise struct.error("the tags are longer than their file")
            tags.append(tag)
        except struct.error:
            lost.append("maker's notes" if entry.code == MAKER_NOTE else tag_words([entry.code]))
    return tags


def _take(file: Directories, entry: Entry, lost: list[str], depth: int) -> Tag:
    if entry.code in DIRECTORY_TAGS or entry.kind in (IFD, IFD8):
        if depth == MAX_DEPTH or entry.count != 1:
            raise struct.error("the directories do not form a tree")
        inner = file.entries(file.target(entry))
        if any(one.code in (273, 324, 513) for one in inner):  # strips, tiles or a JPEG
            raise struct.error("the directory is that of another picture")
        return Tag(entry.code, IFD, 1, take_tags(file, inner, lost, depth + 1))
    if entry[:3] == (OLYMPUS_SIS, LONG, 1):
        return _olympus_sis(file, file.target(entry))
    if entry[:3] == (TVIPS, LONG, 1):
        return _tvips(file, file.target(entry))
    tag = Tag(*entry[:3], file.value(entry))
    if entry.code != MAKER_NOTE or len(tag.value) <= len(entry.field):
        return tag
    links = _links_in_note(tag.value, file.target(entry))
    return tag._replace(value=with_links_moved(tag.value, links, -file.target(entry)), links=links)


def _links_in_note(note: bytes, start: int) -> list[tuple[int, str]]:
    """The offsets in a note that lies at `start`. It raises if they cannot all be found."""
    if note.startswith(SELF_CONTAINED) or not (directory := _directory_in_note(note)):
        return []  # A record of fixed fields, or text, has none either.
    order, entries = directory
    spans = {
        place: (offset, offset + length)
        for place, (_, kind, count, offset) in entries.items()
        if (length := count * struct.calcsize(order + FIELDS[kind])) > 4
    }
    nested = any(
        kind == IFD or (code in OLYMPUS_DIRECTORIES and note.startswith(b"OLYMP"))
        for code, kind, _, _ in entries.values()
    )
    if nested or not all(
        start <= low and high <= start + len(note) for low, high in spans.values()
    ):
        raise struct.error("the note refers to what lies outside it")
    links = [(place, order + "I") for place in spans]
    if note[-8:-4] in (b"II*\0", b"MM\0*"):  # Canon ends with the place of the note itself.
        links.append((len(note) - 4, order + "I"))
    return links


def _directory_in_note(note: bytes) -> tuple[str, dict[int, tuple[int, ...]]] | None:
    """Most notes are a heading and a directory: its byte order, and the entry of each field."""
    for heading, order in product(range(0, LONGEST_HEADING + 1, 2), "<>"):
        with suppress(struct.error):
            (count,) = struct.unpack_from(order + "H", note, heading)
            places = range(heading + 2, heading + 2 + 12 * count, 12)
            entries = {at + 8: struct.unpack_from(order + "HHII", note, at) for at in places}
            entries = {at: entry for at, entry in entries.items() if entry[1]}  # 0 is padding.
            if entries and all(kind in FIELDS for _, kind, _, _ in entries.values()):
                return order, entries
    return None


def _olympus_sis(file: Directories, start: int) -> Tag:
    """Its heading and table, followed by the part of the file in which its blocks lie."""
    (count,) = SIS_HEADING.unpack(file.read(start, SIS_HEADING.size))
    table = file.read(start, SIS_HEADING.size + count * SIS_ENTRY.size)
    offsets = [offset for (offset,) in SIS_ENTRY.iter_unpack(table[SIS_HEADING.size :])]
    first, last = min(offsets, default=start), max(offsets, default=start)
    end = min(start if last < start else file.size, last + SIS_LAST_BLOCK_BYTES)
    if not 0 <= end - first <= count * SIS_LAST_BLOCK_BYTES:
        raise struct.error("its blocks are scattered among the pixels")
    links = [(at + 4, "<I") for at in range(SIS_HEADING.size, len(table), SIS_ENTRY.size)]
    value = with_links_moved(table, links, len(table) - first) + file.read(first, end - first)
    return Tag(OLYMPUS_SIS, UNDEFINED, len(value), value, links, pointer=True)


def _tvips(file: Directories, start: int) -> Tag:
    """The header of TVIPS's cameras, whose first number is its version."""
    (version,) = struct.unpack(file.order + "i", file.read(start, 4))
    records = [TIFF.TVIPS_HEADER_V1, TIFF.TVIPS_HEADER_V2][: 1 + (version == 2)]
    value = file.read(start, sum(np.dtype(record).itemsize for record in records))
    return Tag(TVIPS, UNDEFINED, len(value), value, pointer=True)
