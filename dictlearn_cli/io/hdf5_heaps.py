"""A check of the heaps in which HDF5 keeps strings.

They have no checksum, and the library loops for ever on one whose sizes are damaged. A heap is
"GCOL", a version and its size, then objects: an index, a size and padded contents. The object of
index 0 is the free space, and its size includes its header.
"""

import re
import struct
from pathlib import Path

HEAP_START = re.compile(rb"GCOL\x01")
HEADER_BYTES = 16
# Nothing lists a file's heaps. Those of the root's attributes are written first.
SEARCHED_BYTES = 2**20


def check_heaps(path: Path) -> None:
    """Raise ValueError if a heap near the start of the file is not a chain of whole objects."""
    with path.open("rb") as file:
        start = file.read(SEARCHED_BYTES)
    for heap in HEAP_START.finditer(start, 0, len(start) - HEADER_BYTES):
        reserved, size = struct.unpack_from("<3sQ", start, heap.end())
        end, at = heap.start() + size, heap.start() + HEADER_BYTES
        if any(reserved):  # These five bytes were somebody's data.
            continue
        while at + HEADER_BYTES <= min(end, len(start)):
            index, length = struct.unpack_from("<H6xQ", start, at)
            step = HEADER_BYTES + -(-length // 8) * 8 if index else length
            at += step
            if step == 0 or at > end:
                raise ValueError("its strings are corrupt")
