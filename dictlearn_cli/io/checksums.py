"""Writing HDF5 datasets so that damage shows, and finding the damage that HDF5 does not.

A small array lies in its own header, which has a checksum. A large one is cut into chunks that go
through deflate at level 0, which compresses nothing but adds a checksum. HDF5's Fletcher filter
would pass a chunk of zeros, whose sum is zero too. Every HDF5 reader checks both unasked.
"""

import math
import os
import re
import struct
from pathlib import Path
from typing import Any

import h5py
import numpy as np

# HDF5 keeps up to 64 KiB in a header, attributes included.
MAX_BYTES_IN_HEADER = 2**15
# A chunk is read or written whole, however little of it is wanted. This is a round guess between
# slow reads of single rows and a large index of chunks.
CHUNK_BYTES = 2**17
# Nearly every intact file ends in a checksum, so one that ends in this many zeros is read whole.
TRAILING_ZEROS = 8
HEAP_HEADER = re.compile(rb"(?s)GCOL\x01\0\0\0(.{8})")
# Files are searched in blocks of this size. The heap with the root's attributes is in the first.
SEARCH_BYTES = 2**20


def write_array(parent: h5py.Group, name: str, values: Any) -> None:
    """What `parent[name] = values` does, with checksums."""
    values = np.asarray(values, order="C")
    if values.nbytes > MAX_BYTES_IN_HEADER:
        create_array(parent, name, values.shape, values.dtype)[...] = values
        return
    folder, _, own_name = name.rpartition("/")
    holder = parent.require_group(folder) if folder else parent
    in_header = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    in_header.set_layout(h5py.h5d.COMPACT)
    in_header.set_obj_track_times(False)
    # `create_dataset` is slower, and drops the layout of an array without axes.
    kind, space = h5py.h5t.py_create(values.dtype, True), h5py.h5s.create_simple(values.shape)
    stored = h5py.h5d.create(holder.id, own_name.encode(), kind, space, in_header)
    stored.write(h5py.h5s.ALL, h5py.h5s.ALL, values)


def create_array(
    parent: h5py.Group,
    name: str,
    shape: tuple[int, ...],
    dtype: Any,
    *,
    grows: bool = False,
    most: int | None = None,
) -> h5py.Dataset:
    """A dataset with checksums, to fill by rows. If it `grows`, resize it, up to `most` rows."""
    rows, *others = shape
    chunk: list[int] = []
    room = CHUNK_BYTES // np.dtype(dtype).itemsize
    for side in reversed([(most or room) if grows else rows, *others]):
        count = math.ceil(max(side, 1) / max(room, 1))
        chunk.insert(0, math.ceil(max(side, 1) / count))  # Equal chunks pad the least.
        room //= chunk[0]
    limits = (most, *others) if grows else tuple(side or None for side in shape)
    return parent.create_dataset(
        name, shape, dtype, chunks=tuple(chunk), maxshape=limits, compression=0
    )


def check_tail(file: h5py.File) -> None:
    """Refuse a file whose end a failed copy left as zeros, even if that part is not needed."""

    def read_through(_name: str, member: Any) -> None:
        if isinstance(member, h5py.Dataset) and member.compression and member.size:
            for chunk in member.iter_chunks():
                member[chunk]

    with Path(file.filename).open("rb") as raw:
        raw.seek(-TRAILING_ZEROS, os.SEEK_END)
        if not any(raw.read()):
            file.visititems(read_through)


def check_heaps(path: Path, *, whole: bool) -> None:
    """HDF5 loops for ever on a heap of strings with damaged sizes, and offers no check of its own.

    Nothing lists the heaps, so they are searched for. One is a signature and its size, then
    objects: an index, a size and padded contents. Headers have 16 bytes. The object of index 0 is
    the free space, and its size includes its header.
    """
    with path.open("rb") as raw:
        for start in range(0, path.stat().st_size if whole else 1, SEARCH_BYTES):
            raw.seek(start)
            for heap in HEAP_HEADER.finditer(raw.read(SEARCH_BYTES + 15)):
                at, end = (
                    start + heap.end(),
                    start + heap.start() + int.from_bytes(heap[1], "little"),
                )
                while at + 16 <= end:
                    raw.seek(at)
                    index, length = struct.unpack("<H6xQ", raw.read(16).ljust(16, b"\0"))
                    step = 16 + -(-length // 8) * 8 if index else length
                    at += step
                    if step == 0 or at > end:
                        raise ValueError("its strings are corrupt")
