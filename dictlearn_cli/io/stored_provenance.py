"""Where an image keeps its provenance, which is one line of ASCII.

It is found without decoding the image or importing NumPy, since `--skip-existing` reads thousands.

    PNG        a `tEXt` chunk with the keyword `dictlearn`, right after `IHDR` (once, before `IEND`)
    JPEG, PNM  a comment, first in the header
    GIF, WebP  a comment, or a chunk `dlpv`, at the end
    AVIF, HEIC a box `free`, at the end
    BMP, .npy  after the pixels, where no reader looks
    TIFF       the Software tag
    NIfTI      the first header extension, a comment
    FITS       HISTORY cards, last in the primary header
    MRC        the end of the extended header
    DICOM      the private information of the file meta header
    Zarr, HDF5 an attribute `dictlearn`

The line holds the file's seal too (`io/seal.py`), and the seal alone if nothing else is recorded.
"""

import gzip
import json
import os
import re
import struct
import zlib
from pathlib import Path
from typing import BinaryIO

from dictlearn_cli.io.formats import IMAGE_FORMATS, SIGNATURE_BYTES, SIGNATURES, split_dataset
from dictlearn_cli.io.seal import BLANK, PNG_SECOND_CHUNK
from dictlearn_cli.io.truncation import (
    DICOM_START,
    FITS_START,
    JPEG_START,
    MRC_HEADER_BYTES,
    MRC_START,
    PNG_START,
    TIFF_STARTS,
    FirstTiffPage,
    fits_header,
    mrc_extended_bytes,
)

KEY = "dictlearn"
MARK = b"dictlearn provenance: "
PNG_KEYWORD = KEY.encode() + b"\0"
# A JPEG segment holds 64 kB, and no format gets more.
MAX_BYTES = 60_000
_USUAL_BYTES = 4096  # One block of a file system, which holds any ordinary record.
_LINE = re.compile(re.escape(MARK) + rb"([ -~]*)\n")
_GIF_BLOCK = 255  # The longest block of a comment, by the GIF standard.
# A FITS card has 80 bytes, of which the first 8 are its keyword.
_CARD_BYTES, _HISTORY, _CARD_TEXT_BYTES = 80, b"HISTORY ", 72
_FIRST_CARD, _LAST_CARD = (
    (_HISTORY + words).ljust(_CARD_BYTES) for words in (MARK, b"end of dictlearn provenance")
)
FITS_RECORD = re.compile(_FIRST_CARD + rb"((?:HISTORY .{72})*?)" + _LAST_CARD)
_HTML_START = b"<!doctype html>"


def with_seal(text: str | None) -> str:
    """A record in JSON, or none, with a blank seal as its first key."""
    return json.dumps({"seal": BLANK} | json.loads(text or "{}"))


def provenance_line(text: str | None) -> bytes:
    """A record as a comment that says what it is."""
    line = MARK + with_seal(text).encode("ascii") + b"\n"
    if len(line) > MAX_BYTES or not _LINE.fullmatch(line):
        raise ValueError(f"provenance is one printable line of at most {MAX_BYTES} bytes")
    return line


def fits_cards(text: str | None) -> bytes:
    """A record between two cards that mark it. Its seal fits into the first card."""
    record = provenance_line(text).removeprefix(MARK).rstrip()
    parts = (record[at : at + _CARD_TEXT_BYTES] for at in range(0, len(record), _CARD_TEXT_BYTES))
    cards = b"".join((_HISTORY + part).ljust(_CARD_BYTES) for part in parts)
    return _FIRST_CARD + cards + _LAST_CARD


def add_provenance(path: Path, format: str, text: str | None) -> None:
    """Put `text` into a finished file. The formats that are left out store it as they write."""
    line = provenance_line(text)
    with path.open("r+b") as file:
        if format == "png":
            body = b"tEXt" + PNG_KEYWORD + line
            chunk = struct.pack(f">I{len(body)}sI", len(body) - 4, body, zlib.crc32(body))
            _insert(file, PNG_SECOND_CHUNK, chunk)
        elif format == "gif":
            blocks = [line[at : at + _GIF_BLOCK] for at in range(0, len(line), _GIF_BLOCK)]
            file.seek(-1, os.SEEK_END)
            file.write(b"!\xfe" + b"".join(bytes([len(one)]) + one for one in blocks) + b"\0;")
        elif format == "webp":
            file.seek(0, os.SEEK_END)
            file.write(b"dlpv" + struct.pack("<I", len(line)) + line + bytes(len(line) % 2))
            size = file.tell()
            file.seek(4)
            file.write(struct.pack("<I", size - 8))
        elif format == "jpeg":
            comment = b"\xff\xfe" + struct.pack(">H", len(line) + 2) + line
            _insert(file, _after_application_segments(file), comment)
        elif format == "pnm":
            _insert(file, len(b"P5\n"), b"# " + line)
        elif format in ("avif", "heic"):
            file.seek(0, os.SEEK_END)
            file.write(struct.pack(">I", len(line) + 8) + b"free" + line)
        elif format in ("bmp", "npy"):
            file.seek(0, os.SEEK_END)
            file.write(line)


def add_blank_seal(path: Path, note: str = "") -> None:
    """Make room for a seal in a finished file whose writer left none, and for a short `note`."""
    text = f"{BLANK} {note}".rstrip().encode()
    with path.open("r+b") as file:
        start = file.read(SIGNATURE_BYTES)
        if start.startswith(b"MATLAB"):  # Its heading is 116 bytes of free text.
            file.seek(0)
            file.write((b"MATLAB 5.0 MAT-file, " + text).ljust(116))
        elif start.startswith(b"PK"):  # A ZIP file ends in the length of its comment, and that.
            file.seek(-2, os.SEEK_END)
            file.write(struct.pack("<H", len(text)) + text)
        elif start.startswith(b"\x93NUMPY"):
            file.seek(0, os.SEEK_END)
            file.write(text)
        elif start.lower().startswith(_HTML_START):
            _insert(file, len(_HTML_START), b"<!-- " + text + b" -->")
    formats = (name for name, first in SIGNATURES.items() if re.match(first, start, re.DOTALL))
    if (format := next(formats, "")) in IMAGE_FORMATS and IMAGE_FORMATS[format].capacity:
        add_provenance(path, format, None)


def read_provenance(path: Path | str) -> str | None:
    """The text that was stored; None if there is none, or if the file cannot be read."""
    try:
        if ":" in str(path) and (dataset := split_dataset(path))[1]:
            return _of_dataset(*dataset)
        if os.path.isdir(path):  # noqa: PTH112  (quicker)
            return _of_zarr(Path(path))
        with open(path, "rb") as file:  # noqa: PTH123  (quicker)
            found = _LINE.match(_from_mark(file))
        return found[1].decode() if found else None
    except (OSError, EOFError, ValueError, LookupError, TypeError, struct.error, zlib.error):
        return None


def _from_mark(file: BinaryIO) -> bytes:
    """Bytes that begin with the line, if the file has one."""
    start = file.read(_USUAL_BYTES)
    if re.match(DICOM_START, start):
        file.seek(max(start.find(MARK), 0))
        return file.readline(MAX_BYTES)
    if re.match(MRC_START, start):
        return _tail_from_mark(file, MRC_HEADER_BYTES + mrc_extended_bytes(start))
    if start.startswith(TIFF_STARTS):
        return FirstTiffPage(file).software(MAX_BYTES)
    if start.startswith(JPEG_START):
        file.seek(_after_application_segments(file) + 4)
        return file.readline(MAX_BYTES)
    if start.startswith((b"P1", b"P2", b"P3", b"P4", b"P5", b"P6")):
        file.seek(len(b"P5\n# "))
        return file.readline(MAX_BYTES)
    if start.startswith(PNG_START):
        file.seek(PNG_SECOND_CHUNK + 4)
        if file.read(4 + len(PNG_KEYWORD)) == b"tEXt" + PNG_KEYWORD:
            return file.readline(MAX_BYTES)
    if start.startswith(b"GIF"):
        return _joined_blocks(_tail_from_mark(file))
    if start.startswith((PNG_START, b"RIFF", b"BM", b"\x93NUMPY")) or start[4:8] == b"ftyp":
        return _tail_from_mark(file)
    file.seek(0)
    header = gzip.GzipFile(fileobj=file) if start.startswith(b"\x1f\x8b") else file
    size = header.read(4)
    if size == FITS_START[:4]:
        header.seek(0)
        return _of_fits(header)
    length = min(int.from_bytes(size, "big"), int.from_bytes(size, "little"))
    if length not in (348, 540):
        return b""
    header.seek(length + 12)  # Past the flag for extensions, and the first one's length and kind.
    return header.readline(MAX_BYTES)


def _of_fits(file: BinaryIO | gzip.GzipFile) -> bytes:
    if not (found := FITS_RECORD.search(fits_header(file))):
        return b""
    return MARK + b"".join(re.findall(rb"HISTORY (.{72})", found[1])).rstrip() + b"\n"


def _tail_from_mark(file: BinaryIO, end: int | None = None) -> bytes:
    size = end or file.seek(0, os.SEEK_END)
    for length in (_USUAL_BYTES, MAX_BYTES + _USUAL_BYTES):
        file.seek(max(size - length, 0))
        tail = file.read(min(length, size))
        if (at := tail.rfind(MARK)) >= 0:
            return tail[at:]
        if b"\n" not in tail[-20:]:  # No line ends here, so there is none to look further for.
            break
    return b""


def _joined_blocks(blocks: bytes) -> bytes:
    """A GIF has a byte of length between each two blocks."""
    return b"".join(blocks[at : at + _GIF_BLOCK] for at in range(0, len(blocks), _GIF_BLOCK + 1))


def _after_application_segments(file: BinaryIO) -> int:
    """JFIF and EXIF have to come first. Offsets count from an MPF segment, so that stays after."""
    position = 2
    while True:
        file.seek(position)
        marker, length, name = struct.unpack(">HH4s", file.read(8))
        if marker >> 4 != 0xFFE or name == b"MPF\0":
            return position
        position += 2 + length


def _of_zarr(folder: Path) -> str | None:
    if (document := folder / "zarr.json").exists():
        text = json.loads(document.read_bytes())["attributes"][KEY]
    else:
        text = json.loads((folder / ".zattrs").read_bytes())[KEY]
    return text if isinstance(text, str) else None


def _of_dataset(path: Path, dataset: str | None) -> str | None:
    import h5py

    with h5py.File(path, "r", locking=False) as file:
        text = file[dataset].attrs[KEY]
    return text if isinstance(text, str) else None


def _insert(file: BinaryIO, position: int, contents: bytes) -> None:
    file.seek(position)
    rest = file.read()
    file.seek(position)
    file.writelines((contents, rest))
