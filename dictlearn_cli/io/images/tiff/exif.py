"""EXIF in a TIFF, where camera and GPS tags lie in directories that the first page points to.

tifffile cannot write such pointers. The page gets placeholder tags, and afterwards the directories
are appended to the file and the placeholders are turned into pointers.
"""

import struct
from contextlib import suppress
from pathlib import Path
from typing import Any

from PIL import Image, TiffImagePlugin
from tifffile import DATATYPE, TiffFile

from dictlearn_cli.io.images.orientation import EXIF, GPS

CLASSIC_HEADER = b"II*\0" + bytes(4)
INTEROPERABILITY = 40965  # a pointer to a further directory, which is not copied
# Make, model, date, artist, copyright: these belong to the page itself.
TEXT_TAGS = (271, 272, 306, 315, 33432)
# A placeholder's code is just below its pointer's, so that the tags stay sorted.
PLACEHOLDERS = {EXIF: EXIF - 1, GPS: GPS - 1}


def read_exif(file: TiffFile, page: Any, codes: tuple[int, ...]) -> dict[str, bytes]:
    """The page's tags among `codes` as the `exif` block of other formats."""
    # Viewers show a picture whose EXIF is broken, and Pillow raises anything on one.
    with suppress(Exception), Path(file.filehandle.path).open("rb") as stream:
        stored, kept = Image.Exif(), Image.Exif()
        stored.bigtiff, stored.endian = file.is_bigtiff, file.byteorder
        stored.load_from_fp(stream, page.offset)
        for code in set(codes).intersection(stored):
            kept[code] = _directory(stored, code) if code in PLACEHOLDERS else stored[code]
        return {"exif": kept.tobytes().removeprefix(b"Exif\0\0")}
    return {}


class ExifWriter:
    """Give `tags` to tifffile, and call `finish` on the closed file."""

    def __init__(self, block: bytes) -> None:
        self.tags: list[tuple[Any, ...]] = []
        self._directories: dict[int, dict[int, Any]] = {}
        with suppress(Exception):  # As in `read_exif`.
            exif = Image.Exif()
            exif.load(block)
            for code in TEXT_TAGS:
                if isinstance(exif.get(code), str):
                    self.tags.append((code, "s", 0, exif[code].encode("latin-1", "replace"), True))
            for code, placeholder in PLACEHOLDERS.items():
                if entries := _directory(exif, code):
                    _serialise(code, entries, CLASSIC_HEADER, 8)  # It raises for a broken value.
                    self._directories[code] = entries
                    self.tags.append((placeholder, DATATYPE.LONG, 1, 0, True))

    def finish(self, path: Path) -> None:
        with TiffFile(path) as file:
            order, big = file.byteorder, file.is_bigtiff
            tag_offsets = {tag.code: tag.offset for tag in file.pages.first.tags}
        with path.open("r+b") as stream:
            header = stream.read(16)
            for code, entries in self._directories.items():
                start = stream.seek(stream.seek(0, 2) % 2, 2)  # On a word boundary.
                stream.write(_serialise(code, entries, header, start))
                stream.seek(tag_offsets[PLACEHOLDERS[code]])
                fields, kind = ("HHQQ", DATATYPE.LONG8) if big else ("HHII", DATATYPE.LONG)
                stream.write(struct.pack(order + fields, code, kind, 1, start))


def _directory(exif: Image.Exif, code: int) -> dict[int, Any]:
    return {key: value for key, value in exif.get_ifd(code).items() if key != INTEROPERABILITY}


def _serialise(code: int, entries: dict[int, Any], header: bytes, offset: int) -> bytes:
    """A directory that is to lie at `offset` in a file with this `header`."""
    # Pillow knows a BigTIFF only by its little-endian header, and takes the byte order apart.
    version = b"II+\0" + bytes(12) if b"+" in header[2:4] else CLASSIC_HEADER
    directory = TiffImagePlugin.ImageFileDirectory_v2(version, prefix=header[:2], group=code)
    directory.update(entries)
    return directory.tobytes(offset)
