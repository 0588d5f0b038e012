"""A block of EXIF, edited in place: rebuilding it would break the offsets inside makers' notes.

It is a small TIFF. A directory is a count, entries of 12 bytes (tag, type, count, and the value or
its offset), and the offset of the next directory. A broken block raises `struct.error`.
"""

import struct

ENTRY_BYTES, SHORT = 12, 3  # from TIFF 6.0; SHORT is the type of 16-bit integers


class ExifBlock:
    def __init__(self, block: bytes) -> None:
        self.data = bytearray(block)
        self._order = "<" if block.startswith(b"II") else ">"

    @property
    def first(self) -> int:
        return self.read("I", 4)[0]

    def read(self, fields: str, offset: int) -> tuple[int, ...]:
        return struct.unpack_from(self._order + fields, self.data, offset)

    def write(self, fields: str, offset: int, *values: int) -> None:
        struct.pack_into(self._order + fields, self.data, offset, *values)

    def link(self, directory: int) -> int:
        """Where a directory keeps the offset of the next."""
        return directory + 2 + ENTRY_BYTES * self.read("H", directory)[0]

    def entries(self, directory: int) -> dict[int, int]:
        """The offset of each tag's entry."""
        offsets = range(directory + 2, min(self.link(directory), len(self.data) - 11), ENTRY_BYTES)
        return {self.read("H", entry)[0]: entry for entry in offsets}

    def numbers(self, entry: int) -> tuple[int, ...]:
        """The value of a tag of whole numbers."""
        fields = f"{self.read('I', entry + 4)[0]}{self._field(entry)}"
        inline = struct.calcsize(self._order + fields) <= 4
        return self.read(fields, entry + 8 if inline else self.read("I", entry + 8)[0])

    def number(self, entry: int) -> int:
        return self.read(self._field(entry), entry + 8)[0]

    def set_number(self, entry: int, value: int) -> None:
        self.write(self._field(entry), entry + 8, value)

    def swap(self, one: int, other: int) -> None:
        """Exchange the values of two entries."""
        these, those = (slice(entry + 2, entry + ENTRY_BYTES) for entry in (one, other))
        self.data[these], self.data[those] = self.data[those], self.data[these]

    def _field(self, entry: int) -> str:
        return "H" if self.read("H", entry + 2)[0] == SHORT else "I"
