"""Patch files: pixel values as they were in the images, and where each patch came from."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from dictlearn_cli.arrays.dictionary import patch_shape
from dictlearn_cli.io.checksums import create_array
from dictlearn_cli.io.hdf5 import create_hdf5, dataset, open_hdf5
from dictlearn_cli.io.patch_geometry import read_geometry, write_geometry
from dictlearn_cli.io.stored_paths import stored_names

KIND, VERSION = "patches", 1
_VALUES_AT_ONCE = 2**20  # a round figure: 4 MB for each read or write


class PatchHeader(NamedTuple):
    """What a patch file holds."""

    n_patches: int
    size: tuple[int, ...]  # one entry for plain vectors
    channels: int


class PatchBatch(NamedTuple):
    """Some patches of one source."""

    patches: np.ndarray  # float32 (n, m)
    source: int
    planes: np.ndarray  # (n,): the plane of a stack in which each begins
    positions: np.ndarray  # (n, 2): row and column of its first pixel


def write_patches(
    path: Path | str,
    size: tuple[int, ...],
    channels: int,
    source_names: Sequence[str],
    batches: Iterable[PatchBatch],
    most: int,
    provenance: str | None = None,
) -> int:
    """Write at most `most` patches as they arrive, and return their number."""
    shape = patch_shape(size, channels)
    with create_hdf5(path, KIND, VERSION, provenance) as file:
        write_geometry(file, size, channels)
        names = [
            os.fsencode(name).decode(errors="backslashreplace")
            for name in stored_names(source_names)
        ]
        file.create_dataset("source_names", data=names, dtype=h5py.string_dtype())
        columns = [
            create_array(file, name, (0, *row), dtype, grows=True, most=most)
            for name, row, dtype in (
                ("patches", shape, "float32"),
                ("source", (), "int32"),
                ("plane", (), "int32"),
                ("position", (2,), "int32"),
            )
        ]
        count = 0
        for run in _in_runs(batches):
            rows = [
                (patches.reshape(-1, *shape), np.full(len(patches), source), planes, positions)
                for patches, source, planes, positions in run
            ]
            added = sum(len(batch.patches) for batch in run)
            for column, values in zip(columns, zip(*rows, strict=True), strict=True):
                column.resize(count + added, axis=0)
                column[count:] = np.concatenate(values) if len(values) > 1 else values[0]
            count += added
    return count


def read_header(path: Path | str, size: tuple[int, ...] | None = None) -> PatchHeader:
    """The header of our file or a user's own. `size` settles a shape that the file leaves open."""
    with _opened(path) as patches:
        return PatchHeader(len(patches), *read_geometry(patches.file, patches.shape, size))


def read_rows(path: Path | str, rows: np.ndarray) -> np.ndarray:
    """The patches with these ascending numbers, as float32 rows. They may hold NaN."""
    with _opened(path) as patches, np.errstate(over="ignore"):
        length = math.prod(patches.shape[1:])
        taken = np.empty((len(rows), length), np.float32)
        first = 0
        # Reading a whole span and dropping the rest beats HDF5's own selection of rows.
        while first < len(rows):
            start = rows[first]
            last = int(np.searchsorted(rows, start + max(_VALUES_AT_ONCE // length, 1)))
            span = patches[start : rows[last - 1] + 1]
            taken[first:last] = span[rows[first:last] - start].reshape(-1, length)
            first = last
    return taken


@contextmanager
def _opened(path: Path | str) -> Iterator[h5py.Dataset]:
    with open_hdf5(path, KIND, VERSION, unmarked=True) as file:
        patches = dataset(file, "patches")
        read_geometry(file, patches.shape)
        yield patches


def _in_runs(batches: Iterable[PatchBatch]) -> Iterator[list[PatchBatch]]:
    """Each write rewrites a whole chunk with its checksum, so small batches are joined."""
    run, values = [], 0
    for batch in batches:
        run.append(batch)
        values += batch.patches.size
        if values >= _VALUES_AT_ONCE:
            yield run
            run, values = [], 0
    if run:
        yield run
