"""Giving each page of an output the tags of the page that it came from.

tifffile gives all pages of a stack the same tags, and cannot write those that point elsewhere. So
a page that has more gets a new directory, at the end of the finished file.
"""

import struct
import sys
from pathlib import Path
from typing import Any, Literal

from tifffile import FILETYPE

from dictlearn_cli.io.images.directories import IFD, SHORT, UNDEFINED, Directories, Tag
from dictlearn_cli.io.images.frames import Writing
from dictlearn_cli.io.images.layout import Layout
from dictlearn_cli.io.images.losses import lasting_metadata, name_as_lost
from dictlearn_cli.io.images.previews import MAKER_NOTE
from dictlearn_cli.io.images.tiff.page_tags import (
    DESCRIPTION,
    IMAGEJ_TAGS,
    resolution_tags,
    tags_of,
)
from dictlearn_cli.io.images.tiff.reading import TiffFrames
from dictlearn_cli.io.images.tiff.survey import subfile_type
from dictlearn_cli.io.stored_provenance import provenance_line
from dictlearn_cli.io.truncation import SOFTWARE_TAG

DIRECTORY_BYTES = 512  # a round allowance for a page's new directory


class CarriedTags:
    """tifffile is to write `software` and `description`, in the byte order `order`."""

    def __init__(
        self, layout: Layout, source: TiffFrames | None, writing: Writing, *, as_ome: bool
    ) -> None:
        self._layout, self._source, self._erases = layout, source, writing.erases
        metadata = layout.metadata
        self.order = _byte_order(metadata)
        self._first = tags_of(metadata, self.order)
        self.software = provenance_line(writing.provenance) + self._take(SOFTWARE_TAG)
        self.description = metadata.get("imagej", "").encode() or None
        if not metadata.keys() & {"imagej", "ome"}:  # Those two have to be the first description.
            own = self._take(DESCRIPTION) if "description" in metadata or not as_ome else b""
            self.description = own or metadata.get("description", "").encode() or None
        if as_ome and any([self._take(code) for code in IMAGEJ_TAGS]):  # noqa: C419  (takes both)
            name_as_lost(metadata, "ImageJ labels, lookup tables and overlays")
        self._is_described = as_ome or "imagej" in metadata or "shaped" in metadata.get("tiff", {})

    @property
    def size(self) -> int:
        """Bytes to allow for the tags. The last page stands for the later ones, twice over."""
        count = self._source.page_count if self._source else 1
        later = 2 * _size(self._tags_of_page(count - 1)) + DIRECTORY_BYTES if count > 1 else 0
        return len(self.software) + _size(self._first) + later * self._layout.frame_count

    def add_to(self, path: Path) -> None:
        with path.open("r+b") as stream:
            file = Directories(stream)
            pages = [(offset, subfile_type(file, entries)) for offset, entries in file.pages()]
            images = [offset for offset, flags in pages if not flags]
            masks = [offset for offset, flags in pages if flags == FILETYPE.MASK]
            others = [offset for offset, flags in pages if flags & FILETYPE.REDUCEDIMAGE]
            # One page may have become several, as that of an LSM does for each channel.
            count = self._source.page_count if self._source else 1
            share, left_over = divmod(len(images), count)
            for at, offset in enumerate(images):
                number = 0 if left_over else at // share
                if number or not at:
                    images[at] = _with_tags(file, offset, self._tags_of_page(number), not at)
            if left_over and self._tags_of_page(count - 1):
                name_as_lost(self._layout.metadata, "tags of pages after the first")
            if masks and not self._is_described:  # Each follows its page.
                images = [page for pair in zip(images, masks, strict=True) for page in pair]
                masks = []
            file.set_pages(images + masks + others)

    def _tags_of_page(self, number: int) -> list[Tag]:
        if not (number and self._source):
            return self._first
        metadata = lasting_metadata(self._source.page_metadata(number), "tiff", erases=self._erases)
        tags = tags_of(metadata, self.order) + self._display_tags(metadata["tiff"])
        if metadata["tiff"].get("resolution") != self._layout.metadata["tiff"].get("resolution"):
            tags += resolution_tags(metadata, self.order)
        name_as_lost(self._layout.metadata, *metadata.get("dropped", ()))
        return tags

    def _display_tags(self, tiff: dict[str, Any]) -> list[Tag]:
        """A page's own way to show intensities, unless its palette no longer fits the type."""
        tags = tiff.get("display", [])
        fits = len(tags) < 2 or (self._layout.dtype == "uint8" and tags[1].count == 3 * 256)
        return tags if fits else []

    def _take(self, code: int) -> bytes:
        """The text of a tag of the first page, which is then no longer among its tags."""
        for tag in self._first:
            if tag.code == code:
                self._first.remove(tag)
                return tag.value.rstrip(b"\0")
        return b""


def _byte_order(metadata: dict[str, Any]) -> Literal["<", ">"]:
    """That of the input, since private tags and maker's notes are in it and cannot be converted."""
    exif = metadata.get("exif", b"")
    of_exif = "<" if exif.startswith(b"II") else ">"
    has_notes = struct.pack(of_exif + "HH", MAKER_NOTE, UNDEFINED) in exif
    native = "<" if sys.byteorder == "little" else ">"
    return metadata.get("tiff", {}).get("byte_order", of_exif if has_notes else native)


def _with_tags(file: Directories, offset: int, tags: list[Tag], is_first: bool) -> int:
    """The directory at `offset`, or a copy with `tags` too. The first keeps its descriptions."""
    entries = file.entries(offset)
    present = {(one.code, one.field.rstrip(b"\0")) for one in entries if one.kind == SHORT}
    if all(tag.kind == SHORT and (tag.code, tag.value.rstrip(b"\0")) in present for tag in tags):
        return offset
    replaced = {tag.code for tag in tags} - ({DESCRIPTION} if is_first else set())
    return file.append(tags, [entry for entry in entries if entry.code not in replaced])


def _size(tags: list[Tag]) -> int:
    return sum(
        _size(tag.value) if tag.kind == IFD else len(tag.value) for tag in map(Tag._make, tags)
    )
