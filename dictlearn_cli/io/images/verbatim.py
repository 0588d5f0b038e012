"""Copying an image file whose pixels did not change, so that they are not encoded a second time.

The copy differs from the original only in its provenance, which `add_provenance` then puts in.
"""

import re
import shutil
import struct
from pathlib import Path

from dictlearn_cli.io.stored_provenance import (
    MARK,
    PNG_KEYWORD,
    provenance_line,
)
from dictlearn_cli.io.truncation import SOFTWARE_TAG

_LINE = re.escape(MARK) + rb"[ -~]*\n"
# The provenance of an earlier run, with the segment, chunk or comment around it.
OLD_PROVENANCE = {
    "jpeg": rb"\xff\xfe.." + _LINE,
    "png": rb"....tEXt" + PNG_KEYWORD + _LINE + rb"....",
    "webp": rb"dlpv...." + _LINE + rb"\0?\Z",
    "gif": rb"!\xfe." + re.escape(MARK) + rb"[ -\xff\x01-\x1f]*\0(?=;\Z)",
    "pnm": rb"(?<=\AP\d\n)# " + _LINE,
    "avif": rb"....free" + _LINE,
    "heic": rb"....free" + _LINE,
    "bmp": _LINE + rb"\Z",
    "npy": _LINE + rb"\Z",
}
PNG_END, GIF_END = b"IEND\xaeB`\x82", b";"
TIFF_ASCII = 2


def copy_verbatim(source: Path, target: Path, format: str, provenance: str | None) -> None:
    """A TIFF gets its provenance here, as it does from its writer."""
    if format == "tiff":
        shutil.copyfile(source, target)
        _set_software_tag(target, provenance_line(provenance) + b"\0")
        return
    contents = source.read_bytes()
    if format == "png":
        contents = contents.rpartition(PNG_END)[0] + PNG_END
    elif format == "webp":
        contents = contents[: 8 + int.from_bytes(contents[4:8], "little")]
    elif format == "gif":
        from dictlearn_cli.io.images.gif import end_of_blocks

        contents = contents[: end_of_blocks(contents)] + GIF_END
    elif format == "pnm":  # The provenance goes on the line after the magic number.
        contents = contents[:2] + b"\n" + contents[3:]
    if MARK in contents:
        contents = re.sub(OLD_PROVENANCE[format], b"", contents, count=1, flags=re.DOTALL)
    target.write_bytes(contents)


def _set_software_tag(path: Path, text: bytes) -> None:
    """Append the text and a new directory of the first page, so that no offset has to change."""
    with path.open("r+b") as file:
        header = file.read(16)
        order, big = "<" if header.startswith(b"II") else ">", b"+" in header[2:4]
        offset, count = (struct.Struct(order + code) for code in ("QQ" if big else "IH"))
        entry = struct.Struct(order + ("HHQQ" if big else "HHII"))  # tag, type, length, value
        file.seek(*offset.unpack_from(header, offset.size))
        (n_entries,) = count.unpack(file.read(count.size))
        entries = {one[0]: one for one in entry.iter_unpack(file.read(n_entries * entry.size))}
        next_page = file.read(offset.size)

        def append(contents: bytes) -> int:
            start = file.seek(file.seek(0, 2) % 2, 2)  # Offsets have to be even.
            file.write(contents)
            return start

        entries[SOFTWARE_TAG] = SOFTWARE_TAG, TIFF_ASCII, len(text), append(text)
        packed = b"".join(entry.pack(*one) for one in sorted(entries.values()))
        directory = append(count.pack(len(entries)) + packed + next_page)
        file.seek(offset.size)
        file.write(offset.pack(directory))
