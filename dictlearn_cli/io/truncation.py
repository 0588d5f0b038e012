"""Whether a file was cut short, as far as its format tells without decoding it."""

import math
import os
import re
import struct
from contextlib import suppress
from gzip import GzipFile
from pathlib import Path
from typing import IO, BinaryIO

PNG_START, PNG_END = b"\x89PNG", b"\0\0\0\0IEND\xaeB`\x82"
JPEG_START, JPEG_END = b"\xff\xd8", b"\xff\xd9"
TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
HDF5_START = b"\x89HDF"
NIFTI_START, NIFTI_HEADER_BYTES = (348).to_bytes(4, "little"), 352
FITS_START, FITS_BLOCK_BYTES = b"SIMPLE  =", 2880
# Patterns. In MRC's, the fourth number is the mode, which is small in either byte order.
DICOM_START = rb"(?s:.{128}DICM)"
MRC_START = rb"(?s:.{12}(?:.\0\0\0|\0\0\0.).{192}MAP[ \0])"
MRC_HEADER_BYTES = 1024
# The tags of DICOM's PixelData, and of its two kinds for floats. A delimiter ends compressed ones.
DICOM_PIXELS = (b"\xe0\x7f\x10\0", b"\xe0\x7f\x08\0", b"\xe0\x7f\x09\0")
DICOM_UNDEFINED_LENGTH, DICOM_DELIMITER = 2**32 - 1, b"\xfe\xff\xdd\xe0\0\0\0\0"
# By the TIFF standard: Software, SubIFDs; offsets and lengths of strips and tiles; SHORT and LONG8.
SOFTWARE_TAG, SUB_PAGES_TAG = 305, 330
TIFF_DATA_TAGS = ((273, 279), (324, 325))
TIFF_NUMBERS = {3: "H", 16: "Q"}
MAX_TIFF_TAGS = 2**16  # Their codes have 16 bits.
# One block of a file system holds any of these headers.
PEEK_BYTES = 4096
# Large files are read in blocks of this size, which bounds the memory in use.
BLOCK_BYTES = 2**20
_NPY_HEADER = re.compile(rb"(?s)\x93NUMPY.{4}.*?'.[a-z](\d+)'.*?\((.*?)\).*?\n")
_FITS_SIZE = re.compile(rb"(BITPIX|NAXIS\d*|[PG]COUNT) *= *([-+]?\d+)")
MAX_FITS_HEADER_BYTES = 2**24  # a round figure: 200,000 cards
_UNFINISHED_RECORD = re.compile(rb"dictlearn provenance: [ -~]*\Z")


def is_cut_short(path: Path | str) -> bool:
    """Whether a file certainly lacks its end."""
    with suppress(OSError, ValueError), open(path, "rb") as file:  # noqa: PTH123  (quicker)
        return ends_properly(file) is False
    return False


def ends_properly(file: BinaryIO) -> bool | None:
    """Whether a file ends as its format demands; None where the format does not tell."""
    size = file.seek(0, os.SEEK_END)
    file.seek(max(size - PEEK_BYTES, 0))
    end = file.read()
    file.seek(0)
    start = file.read(PEEK_BYTES)
    if _UNFINISHED_RECORD.search(end):
        return False
    if re.match(DICOM_START, start):
        return _has_all_dicom_pixels(file, size, end)
    if re.match(MRC_START, start):
        return None if size > MRC_HEADER_BYTES + mrc_extended_bytes(start) else False
    if start.startswith(FITS_START):
        return ends_with_an_hdu(file)
    if start[4:8] == b"ftyp":
        return _ends_with_a_box(file, size)
    if start.startswith((PNG_START, JPEG_START)):
        marker = PNG_END if start.startswith(PNG_START) else JPEG_END
        # Something may follow the picture, as a phone's video does.
        return end.endswith(marker) or (None if find(file, marker) >= 0 else False)
    if start.startswith(b"GIF8"):
        return end.rstrip().endswith(b"\0;")
    if start.startswith(b"PK\x03\x04"):
        return b"PK\x05\x06" in end
    if start.startswith(b"RIFF"):
        return size >= 8 + int.from_bytes(start[4:8], "little")
    if start.startswith(b"BM"):
        return size >= int.from_bytes(start[2:6], "little")
    if header := _NPY_HEADER.match(start):
        shape = map(int, re.findall(rb"\d+", header[2]))
        return size >= header.end() + int(header[1]) * math.prod(shape)
    if start.startswith(HDF5_START):
        # The superblock has the length, at a place that depends on its version.
        at = 28 if start[8:9] >= b"\x02" else 40
        # Our own formats end in a checksum, and a broken copy may end in zeros.
        is_zeroed = b"format_version" in start and not any(end[-512:])
        return size >= max(int.from_bytes(start[at : at + 8], "little"), at + 8) and not is_zeroed
    if start.startswith(NIFTI_START):
        return None if size > NIFTI_HEADER_BYTES else False
    if start.startswith(TIFF_STARTS):
        try:
            return None if FirstTiffPage(file).end() <= size else False
        except struct.error:
            return False
    return None


def mrc_extended_bytes(header: bytes) -> int:
    """The length of an MRC's extended header. The machine stamp gives the byte order."""
    return int.from_bytes(header[92:96], "big" if header[212:213] == b"\x11" else "little")


def _has_all_dicom_pixels(file: BinaryIO, size: int, end: bytes) -> bool:
    """The pixels come last, after their tag, perhaps 4 bytes for their kind, and their length."""
    for at in (find(file, tag) for tag in DICOM_PIXELS):
        if at >= 0:
            file.seek(at + 4)
            fields = file.read(8)
            skipped = 4 if re.match(rb"O[BWFD]\0\0", fields) else 0
            length = int.from_bytes(fields[skipped : skipped + 4], "little")
            if length == DICOM_UNDEFINED_LENGTH:
                return DICOM_DELIMITER in end
            return at + 8 + skipped + length <= size
    return False


def fits_header(file: IO[bytes] | GzipFile) -> bytes:
    """The blocks of the header that begins here; nothing if it lacks its end."""
    header = b""
    while (block := file.read(FITS_BLOCK_BYTES)) and len(header) < MAX_FITS_HEADER_BYTES:
        header += block
        if re.match(rb"(?s)(?:.{80})*?END {5}", block):
            return header
    return b""


def ends_with_an_hdu(file: IO[bytes]) -> bool | None:
    """FITS is a row of headers, each with the size of its data (standard 4.0, section 4.4.1)."""
    file.seek(start := 0)
    while header := fits_header(file):
        cards = (_FITS_SIZE.match(header, at) for at in range(0, len(header), 80))
        numbers = {card[1]: int(card[2]) for card in cards if card}
        sides = [numbers.get(b"NAXIS%d" % at, 0) for at in range(1, numbers.get(b"NAXIS", 0) + 1)]
        values = math.prod(sides[b"GROUPS  =" in header :]) if sides else 0
        values = numbers.get(b"GCOUNT", 1) * (numbers.get(b"PCOUNT", 0) + values)
        end = start + len(header) + max(values, 0) * abs(numbers.get(b"BITPIX", 0)) // 8
        start = end + -end % FITS_BLOCK_BYTES
        file.seek(end - 1)
        if len(last := file.read(start - end + 1)) <= start - end:
            return None if last else False  # Some programs do not fill up the last block.
        following = file.read(8)
        if following != b"XTENSION":
            return None if following else True
        file.seek(start)
    return False


def _ends_with_a_box(file: BinaryIO, size: int) -> bool | None:
    """HEIF is a row of boxes, each beginning with its length. One below 8 is a code for another."""
    at = 0
    while at + 4 <= size:
        file.seek(at)
        if (length := int.from_bytes(file.read(4))) < 8:
            return None
        at += length
    return at == size if at >= size else None


class FirstTiffPage:
    """The first directory of a TIFF, read without NumPy. `struct.error` means it is incomplete."""

    def __init__(self, file: BinaryIO) -> None:
        file.seek(0)
        start = file.read(16)
        order, big = "<" if start.startswith(b"II") else ">", b"+" in start[2:4]
        offset, count = (struct.Struct(order + code) for code in ("QQ" if big else "IH"))
        entry = struct.Struct(order + ("HHQ8s" if big else "HHI4s"))
        file.seek(*offset.unpack_from(start, offset.size))
        length = min(*count.unpack(file.read(count.size)), MAX_TIFF_TAGS) * entry.size
        directory = file.read(length + offset.size)
        self._file, self._order, self._offset = file, order, offset
        self._tags = {code: rest for code, *rest in entry.iter_unpack(directory[:length])}
        (self._next_page,) = offset.unpack(directory[length:])

    @property
    def is_alone(self) -> bool:
        """Whether no page follows it or lies below it."""
        return not self._next_page and SUB_PAGES_TAG not in self._tags

    def software(self, most_bytes: int) -> bytes:
        """The text of the Software tag, unless it is so short as to lie in the directory."""
        _, length, field = self._tags.get(SOFTWARE_TAG, (0, 0, b""))
        if length <= len(field):
            return b""
        self._file.seek(*self._offset.unpack(field))
        return self._file.read(min(length, most_bytes))

    def end(self) -> int:
        """The least length of the file: past the last strip or tile, and the next page's start."""
        ends = (self._last(offsets) + self._last(lengths) for offsets, lengths in TIFF_DATA_TAGS)
        return max(self._next_page + 1, *ends)

    def _last(self, code: int) -> int:
        if code not in self._tags:
            return 0
        kind, count, field = self._tags[code]
        number = struct.Struct(self._order + TIFF_NUMBERS.get(kind, "I"))
        if count * number.size <= len(field):
            return number.unpack_from(field, (count - 1) * number.size)[0]
        self._file.seek(self._offset.unpack(field)[0] + (count - 1) * number.size)
        return number.unpack(self._file.read(number.size))[0]


def find(file: BinaryIO, word: bytes) -> int:
    """The place of the first `word` in a file of any size, or -1."""
    for start in range(0, file.seek(0, os.SEEK_END), BLOCK_BYTES):
        file.seek(start)
        if (at := file.read(BLOCK_BYTES + len(word)).find(word)) >= 0:
            return start + at
    return -1
