"""A page's tags as metadata, and metadata as tags. All are kept but those that are listed here.

tifffile's `TIFF.TAGS` names each code.
"""

import io
import json
import re
import struct
from contextlib import suppress
from typing import Any

from dictlearn_cli.io.images.directories import (
    ASCII,
    BYTE,
    RATIONAL,
    SHORT,
    UNDEFINED,
    Directories,
    Entry,
    Tag,
    as_exif,
)
from dictlearn_cli.io.images.losses import DESCRIPTIVE_TAGS, name_as_lost
from dictlearn_cli.io.images.orientation import EXIF, GPS, ORIENTATION_TAG, SIDEWAYS, mark_upright
from dictlearn_cli.io.images.tiff.links import take_tags
from dictlearn_cli.io.stored_provenance import MARK
from dictlearn_cli.io.truncation import SOFTWARE_TAG

DESCRIPTION, ICC, GDAL_METADATA, GDAL_NODATA = 270, 34675, 42112, 42113
RESOLUTION_TAGS = X_RESOLUTION, Y_RESOLUTION, RESOLUTION_UNIT = 282, 283, 296
# How the old pixels were stored, and statistics of them. The output has its own.
STORAGE_TAGS = frozenset(
    [
        *range(254, 260),  # the kind of page, its size, bits and compression
        *range(262, 267),  # photometric, dithering, the order of bits
        *(273, 277, 278, 279, 284, 288, 289, 292, 293, 317, 320),  # strips, predictor, palette
        *range(322, 331),  # tiles, the faults of a fax, levels
        *(332, 333, 334, 336, 338, 339, 346, 347),  # inks, the kinds of samples, JPEG tables
        *range(512, 522),  # old JPEG
        *range(529, 533),  # YCbCr
        *range(32995, 32999),  # SGI's alpha, type and depth
        *(50674, GDAL_NODATA),  # LERC's parameters; and nodata, which follows the sample type
        *(280, 281, 340, 341),  # the smallest and the largest sample
    ]
)
NDPI_STORAGE_TAGS = frozenset([65324, 65325, 65420, 65426, 65432])  # where it has the last two
# Full of offsets that we cannot find, or bound to the old pixels. Their loss is named.
STALE_TAGS = dict.fromkeys(range(33628, 33632), "MetaMorph header") | {
    34412: "LSM header",
    37724: "Photoshop layers",
    52545: "content credentials (C2PA)",
}
# What other formats hold too: the key in the metadata, and the type in a TIFF.
SHARED_TAGS = {
    700: ("xmp", BYTE),
    33723: ("iptc", UNDEFINED),
    34377: ("photoshop", BYTE),
    ICC: ("icc", UNDEFINED),
}
IMAGEJ_TAGS = (50838, 50839)  # labels, lookup tables, display ranges and overlays
INCH, INCHES_PER_UNIT = 2, {2: 1.0, 3: 1 / 2.54}  # by the values of ResolutionUnit
NO_UNIT = 1
OME_START = re.compile(rb"(<[?!][^>]*>\s*)*<(\w+:)?OME\b")
# Descriptions of a file's own pages, which are made anew: ImageJ's, tifffile's and Aperio's.
_LAYOUT_DESCRIPTION = re.compile(rb'ImageJ=|SCIFIO=|shape=|\{.*"shape":|Aperio ', re.DOTALL)
_STATISTIC = re.compile(rb'\s*<Item name="STATISTICS_[^>]*>[^<]*</Item>')
# What an earlier run put there, and the default of tifffile, which writes the output too.
OWN_SOFTWARE = re.compile(re.escape(MARK) + rb"[ -~]*\n|\Atifffile\.py(?=\0)")


def page_metadata(file: Directories, entries: list[Entry], orientation: int) -> dict[str, Any]:
    """For a page whose pixels were turned upright from `orientation`."""
    lost = [STALE_TAGS[entry.code] for entry in entries if entry.code in STALE_TAGS]
    tags = _lasting_tags(file, entries, lost)
    by_code = {tag.code: tag for tag in tags}
    metadata = {
        key: by_code[code].value for code, (key, _) in SHARED_TAGS.items() if code in by_code
    }
    if in_exif := [tag for tag in by_code.values() if tag.code in (*DESCRIPTIVE_TAGS, EXIF, GPS)]:
        metadata["exif"] = as_exif(in_exif, file.order)
    elsewhere = {*SHARED_TAGS, EXIF, GPS, *RESOLUTION_TAGS}
    # An orientation that was not applied is still true.
    tags = [
        tag
        for tag in tags
        if tag.code not in elsewhere and not (tag.code == ORIENTATION_TAG and orientation != 1)
    ]
    metadata["tiff"] = {"byte_order": file.order, "tags": tags}
    _read_resolution(by_code, file.order, orientation, metadata)
    mark_upright(metadata, orientation)
    return metadata | ({"dropped": lost} if lost else {})


def tags_of(metadata: dict[str, Any], order: str) -> list[Tag]:
    """The tags that keep `metadata` in a file of this byte order, without its resolution."""
    tiff = metadata.get("tiff", {})
    tags = [_stored_tag(fields, order) for fields in tiff.get("tags", [])]
    taken = {tag.code for tag in tags} | {*SHARED_TAGS, *RESOLUTION_TAGS, ORIENTATION_TAG}
    with suppress(struct.error, StopIteration):  # Viewers show a picture whose EXIF is broken.
        exif, lost = Directories(io.BytesIO(metadata.get("exif", b""))), list[str]()
        in_exif = _lasting_tags(exif, next(exif.pages())[1], lost)
        tags += [tag.reordered(exif.order, order) for tag in in_exif if tag.code not in taken]
        name_as_lost(metadata, *lost)
    for code, (key, kind) in SHARED_TAGS.items():
        if value := metadata.get(key):
            tags.append(Tag(code, kind, len(value), value))
    return tags


def resolution_tags(metadata: dict[str, Any], order: str) -> list[Tag]:
    if "resolution" not in (tiff := metadata["tiff"]):
        return []
    across, down = (struct.pack(order + "II", *fraction) for fraction in tiff["resolution"])
    unit = Tag(RESOLUTION_UNIT, SHORT, 1, struct.pack(order + "H", tiff["unit"]))
    return [Tag(X_RESOLUTION, RATIONAL, 1, across), Tag(Y_RESOLUTION, RATIONAL, 1, down), unit]


def _lasting_tags(file: Directories, entries: list[Entry], lost: list[str]) -> list[Tag]:
    is_ndpi = {65420, 65426} <= {entry.code for entry in entries}
    left_out = STORAGE_TAGS.union(STALE_TAGS, NDPI_STORAGE_TAGS if is_ndpi else ())
    tags = []
    for tag in take_tags(file, [entry for entry in entries if entry.code not in left_out], lost):
        if tag.kind == ASCII and tag.code == GDAL_METADATA:
            tag = tag.with_bytes(_STATISTIC.sub(b"", tag.value))
        elif tag.kind == ASCII and tag.code == SOFTWARE_TAG:
            tag = tag.with_bytes(OWN_SOFTWARE.sub(b"", tag.value))
            if not tag.value.strip(b"\0"):
                continue
        elif tag.code == DESCRIPTION and _describes_layout(tag.value):
            continue
        tags.append(tag)
    return tags


def _describes_layout(text: bytes) -> bool:
    return bool(_LAYOUT_DESCRIPTION.match(text) or OME_START.match(text.lstrip()))


def series_notes(description: str | None) -> dict[str, Any]:
    """What tifffile's description of a series says beside its shape."""
    stored = json.loads(description) if description and description.startswith("{") else {}
    return {key: value for key, value in stored.items() if key not in ("shape", "truncated")}


def _stored_tag(fields: Any, order: str) -> Tag:
    """The codes files of earlier releases have the value of a fraction as a list of numbers."""
    tag = Tag(*fields)
    if isinstance(tag.value, list) and tag.value and isinstance(tag.value[0], int):
        form = f"{order}{len(tag.value)}{'I' if tag.kind == RATIONAL else 'i'}"
        return tag._replace(value=struct.pack(form, *tag.value))
    return tag


def _read_resolution(
    tags: dict[int, Tag], order: str, orientation: int, metadata: dict[str, Any]
) -> None:
    axes = [tags.get(code) for code in (X_RESOLUTION, Y_RESOLUTION)]
    fractions = [tag.numbers(order) for tag in axes if tag and tag[1:3] == (RATIONAL, 1)]
    if len(fractions) < 2 or not all(map(min, fractions)):
        return
    units = tags[RESOLUTION_UNIT].numbers(order) if RESOLUTION_UNIT in tags else []
    unit = units[0] if units else INCH
    if unit in INCHES_PER_UNIT:
        metadata["dpi"] = [dots / length / INCHES_PER_UNIT[unit] for dots, length in fractions]
    metadata["tiff"]["resolution"] = fractions[:: -1 if orientation in SIDEWAYS else 1]
    metadata["tiff"]["unit"] = unit if unit in INCHES_PER_UNIT else NO_UNIT
