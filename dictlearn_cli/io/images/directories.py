"""The directories of a TIFF or of a block of EXIF, whose tags are copied without being understood.

By TIFF 6.0, a directory is a count, its entries, and the offset of the next page's directory. An
entry is a tag's code, its type, its number of values, and a field that holds those values if they
fit, or else their offset. BigTIFF has the same with wider numbers. Damage raises `struct.error`.
"""

import io
import os
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

BYTE, ASCII, SHORT, LONG, RATIONAL, UNDEFINED, IFD, LONG8, IFD8 = 1, 2, 3, 4, 5, 7, 13, 16, 18
# One value of each type, in the notation of `struct`.
FIELDS = dict(enumerate(("B", "B", "H", "I", "II", "b", "B", "h", "i", "ii", "f", "d", "I"), 1))
FIELDS |= {16: "Q", 17: "q", 18: "Q", 129: "B"}  # BigTIFF's three, and the UTF-8 of EXIF 3
# These point to a directory even if their type is LONG: global parameters, EXIF, GPS, Interop.
DIRECTORY_TAGS = (400, 34665, 34853, 40965)
MAX_DEPTH = 3  # Interop lies in EXIF, which lies in a page; a deeper chain may be a loop.


class Entry(NamedTuple):
    """A tag as its directory has it."""

    code: int
    kind: int
    count: int  # type: ignore[assignment]
    field: bytes


class Tag(NamedTuple):
    """A tag with its value, so that it can be put into another file."""

    code: int
    kind: int
    count: int  # type: ignore[assignment]
    value: Any  # bytes; or the tags of a directory, if the type is IFD
    # The place and `struct` format of each offset inside the value. They count from its start.
    links: Sequence[Sequence[Any]] = ()
    pointer: bool = False  # The tag is one LONG, the offset of the value.

    def numbers(self, order: str) -> list[Any]:
        values = struct.iter_unpack(order + FIELDS[self.kind], self.value)
        return [number for value in values for number in value]

    def with_bytes(self, value: bytes) -> "Tag":
        return self._replace(count=len(value), value=value)

    def reordered(self, old: str, new: str) -> "Tag":
        """For a file of another byte order."""
        if old == new:
            return self
        if self.kind == IFD:
            return self._replace(value=[Tag(*tag).reordered(old, new) for tag in self.value])
        numbers = self.numbers(old)
        return self._replace(
            value=struct.pack(f"{new}{len(numbers)}{FIELDS[self.kind][0]}", *numbers)
        )


def with_links_moved(value: bytes, links: Iterable[Sequence[Any]], distance: int) -> bytes:
    """`value`, with `distance` added to each offset inside it."""
    moved = bytearray(value)
    for place, form in links:
        (offset,) = struct.unpack_from(form, moved, place)
        struct.pack_into(form, moved, place, (offset + distance) % 2**32)
    return bytes(moved)


class Directories:
    """Reads an open file, and appends to it. Nothing that is already there has to move."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.size = file, file.seek(0, os.SEEK_END)
        header = self.read(0, 4)
        self.order, self.big = "<" if header.startswith(b"II") else ">", b"+" in header[2:]
        self._offset = struct.Struct(self.order + ("Q" if self.big else "I"))
        self._count = struct.Struct(self.order + ("Q" if self.big else "H"))
        self._entry = struct.Struct(self.order + ("HHQ8s" if self.big else "HHI4s"))

    def read(self, offset: int, length: int) -> bytes:
        if offset + length > self.size:
            raise struct.error("the file is cut short")
        self._file.seek(offset)
        return self._file.read(length)

    def pages(self) -> Iterator[tuple[int, list[Entry]]]:
        """The offset and the entries of each page's directory."""
        link, seen = self._offset.size, {0}  # The first link follows a header of its own length.
        while (offset := self._number(self._offset, link)) not in seen:
            seen.add(offset)
            yield offset, (entries := self.entries(offset))
            link = self._link(offset, len(entries))

    def entries(self, offset: int) -> list[Entry]:
        length = self._number(self._count, offset) * self._entry.size
        packed = self.read(offset + self._count.size, length)
        return list(map(Entry._make, self._entry.iter_unpack(packed)))

    def target(self, entry: Entry) -> int:
        """Where the value of an entry lies, or what it points to."""
        narrow = entry.count == 1 and entry.kind in (LONG, IFD)
        return struct.unpack_from(self.order + "I" if narrow else self._offset.format, entry.field)[
            0
        ]

    def value(self, entry: Entry) -> bytes:
        if entry.kind not in FIELDS:
            raise struct.error("a tag has an unknown type")
        length = entry.count * struct.calcsize(self.order + FIELDS[entry.kind])
        inline = length <= len(entry.field)
        return entry.field[:length] if inline else self.read(self.target(entry), length)

    def append(self, tags: Iterable[Tag], entries: Iterable[Entry] = ()) -> int:
        """Write a directory of `tags`, and of `entries` that the file has, and give its offset."""
        every = sorted([*entries, *map(self._entry_for, tags)], key=lambda entry: entry.code)
        packed = b"".join(self._entry.pack(*entry) for entry in every)
        return self._write(self._count.pack(len(every)) + packed + bytes(self._offset.size))

    def set_pages(self, offsets: Iterable[int]) -> None:
        """Make these directories the file's pages."""
        link = self._offset.size
        for offset in (*offsets, 0):
            self._file.seek(link)
            self._file.write(self._offset.pack(offset))
            link = self._link(offset, self._number(self._count, offset)) if offset else 0

    def _entry_for(self, tag: Tag) -> Entry:
        if tag.kind == IFD or tag.pointer:
            offset = self._store(tag) if tag.pointer else self.append(Tag(*t) for t in tag.value)
            is_typed = tag.kind == IFD and tag.code not in DIRECTORY_TAGS
            kind = ((LONG, LONG8), (IFD, IFD8))[is_typed][self.big]
            return Entry(tag.code, kind, 1, self._offset.pack(offset))
        inline = len(tag.value) <= self._offset.size
        field = tag.value if inline else self._offset.pack(self._store(tag))
        return Entry(tag.code, tag.kind, tag.count, field)

    def _store(self, tag: Tag) -> int:
        return self._write(with_links_moved(tag.value, tag.links, self.size + self.size % 2))

    def _write(self, contents: bytes) -> int:
        self._file.seek(self.size)
        self.size += self._file.write(bytes(self.size % 2) + contents)  # Offsets have to be even.
        return self.size - len(contents)

    def _number(self, form: struct.Struct, offset: int) -> int:
        return form.unpack(self.read(offset, form.size))[0]

    def _link(self, offset: int, count: int) -> int:
        return offset + self._count.size + count * self._entry.size


def as_exif(tags: Iterable[Tag], order: str) -> bytes:
    """A block of EXIF, which is a TIFF of one page without pixels."""
    block = io.BytesIO((b"II*\0" if order == "<" else b"MM\0*") + bytes(4))
    directories = Directories(block)
    directories.set_pages([directories.append(tags)])
    return block.getvalue()
