"""What every HDF5 file of ours shares: a format name and version, atomic writes, checked reads.

HDF5's own file locks are off. Files are never changed in place, so readers need none, and some
cluster file systems have none.
"""

import math
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from dictlearn_cli.io.atomic import atomic_output
from dictlearn_cli.io.checksums import check_heaps, check_tail
from dictlearn_cli.io.damage import reporting_damage
from dictlearn_cli.io.formats import format_of_contents
from dictlearn_cli.io.seal import BLANK
from dictlearn_cli.io.streams import input_name, readable_path
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.version import program_version

FORMAT_PREFIX = "dictlearn."
# The largest dataset that is read whole: a round limit that bounds the memory a file can demand.
MAX_WHOLE_BYTES = 2**31
# A dataset may declare this many times the size of its file. Deflate compresses by at most 1,032.
MAX_EXPANSION = 2000
# A dataset below this size, such as one of zeros that was never written, is harmless in any file.
HARMLESS_BYTES = 2**20


@contextmanager
def create_hdf5(
    path: Path | str, kind: str, version: int, provenance: str | None = None
) -> Iterator[h5py.File]:
    """Write a file of the format `dictlearn.<kind>` atomically, or to standard output."""
    with atomic_output(path) as temporary, writing(lambda: _create_unbuffered(temporary)) as file:
        file.attrs["format"] = FORMAT_PREFIX + kind
        # No checksum covers a variable-length string, so the seal can be filled in later.
        file.attrs["seal"] = BLANK
        file.attrs["format_version"] = version
        file.attrs["program_version"] = program_version()
        if provenance is not None:  # Of fixed length, it is covered by the root's checksum.
            file.attrs["provenance"] = np.bytes_(provenance)
        yield file


@contextmanager
def writing(create: Callable[[], h5py.File]) -> Iterator[h5py.File]:
    """Create a file, and close it after the block. A write that fails raises an `OSError`."""
    with _system_errors():
        file = create()
        try:
            yield file
        except BaseException:
            with suppress(Exception):  # Closing fails too, and would hide the cause.
                file.close()
            raise
        file.close()


@contextmanager
def open_hdf5(
    path: Path | str, kind: str, version: int, *, unmarked: bool = False
) -> Iterator[h5py.File]:
    """Open a `dictlearn.<kind>` file of at most `version`; with `unmarked`, a user's own too.

    Any exception but our own inside the block is reported as damage to the file, so checks there
    simply raise `ValueError("what is wrong")`. Take members with `dataset` and `group`.
    """
    with open_any_hdf5(path, f"a {kind} file") as file:
        found = stored_kind(file)
        if found is not None or not unmarked:
            _check_format(input_name(path), file, kind, version)
            # A patch file is opened for every batch, and only its root's strings are ever read.
            check_heaps(readable_path(path), whole=not unmarked)
            check_tail(file)
        yield file


@contextmanager
def open_any_hdf5(path: Path | str, wanted: str = "an HDF5 file") -> Iterator[h5py.File]:
    """Open an HDF5 file of any kind, reporting damage as `open_hdf5` does."""
    found, local = format_of_contents(path), readable_path(path)
    if found != "hdf5" and not h5py.is_hdf5(local):  # The signature may follow a user's block.
        what = f"a {found.upper()} file" if found else "not an HDF5 file"
        raise InputError(f"{input_name(path)}: this is {what}; give {wanted}")
    with reporting_damage(path), h5py.File(local, "r", locking=False) as file:
        check_heaps(local, whole=False)
        yield file


def hdf5_kind(path: Path | str) -> str | None:
    """`patches`, `dictionary`, `codes` and so on; None for an HDF5 file that is not ours."""
    with open_any_hdf5(path) as file:
        return stored_kind(file)


def hdf5_provenance(path: Path | str) -> str | None:
    """The record of how one of our files was made, if it has one."""
    with open_any_hdf5(path) as file:
        if stored_kind(file) is None:
            return None
        check_tail(file)
        return text(file.attrs["provenance"]) if "provenance" in file.attrs else None


def stored_kind(file: h5py.File) -> str | None:
    """The kind that an open file's `format` attribute names."""
    # `get` would take an attribute whose checksum fails for one that is absent.
    name = text(file.attrs["format"]) if "format" in file.attrs else ""
    return name.removeprefix(FORMAT_PREFIX) if name.startswith(FORMAT_PREFIX) else None


def text(value: Any) -> str:
    """A string attribute, which h5py gives as `str` or `bytes` according to who wrote it."""
    return value.decode() if isinstance(value, bytes) else str(value)


def group(parent: h5py.Group, name: str) -> h5py.Group:
    """A group directly inside `parent`."""
    return _member(parent, name, h5py.Group)


def dataset(parent: h5py.Group, name: str, *, ndim: int | None = None) -> h5py.Dataset:
    """A numeric dataset directly inside `parent`, whose values all lie in this file."""
    found = _member(parent, name, h5py.Dataset)
    if found.external or found.is_virtual:
        raise ValueError(f"{name} is stored in another file, which is not followed")
    if found.shape is None or found.dtype.kind not in "biuf":
        raise ValueError(f"{name} does not hold numbers")
    if ndim is not None and found.ndim != ndim:
        raise ValueError(f"{name} has {found.ndim} axes, not {ndim}")
    declared = max(math.prod(found.shape), math.prod(found.chunks or ())) * found.dtype.itemsize
    if declared > HARMLESS_BYTES and declared > MAX_EXPANSION * found.file.id.get_filesize():
        raise ValueError(
            f"{name} declares {declared:,} bytes, past the limit of {MAX_EXPANSION} times the "
            "size of the file"
        )
    return found


def read_array(parent: h5py.Group, name: str, *, ndim: int | None = None) -> np.ndarray:
    """A whole dataset, of at most `MAX_WHOLE_BYTES`."""
    found = dataset(parent, name, ndim=ndim)
    if found.nbytes > MAX_WHOLE_BYTES:
        raise ValueError(f"{name} has {found.nbytes:,} bytes; the limit is {MAX_WHOLE_BYTES:,}")
    return np.asarray(found[()])


def _create_unbuffered(path: Path) -> h5py.File:
    """If buffered values meet a full disk while their dataset is closed, HDF5 crashes later."""
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_sieve_buf_size(0)
    access.set_cache(0, 1, 0, 1.0)
    access.set_file_locking(False, True)
    # From the 1.10 format on, all of a file's structure has checksums, its lists of chunks too.
    access.set_libver_bounds(h5py.h5f.LIBVER_V110, h5py.h5f.LIBVER_V110)
    creation = h5py.h5p.create(h5py.h5p.FILE_CREATE)
    creation.set_obj_track_times(False)  # The same contents give the same bytes.
    return h5py.File(h5py.h5f.create(os.fsencode(path), h5py.h5f.ACC_TRUNC, creation, access))


def _member(parent: h5py.Group, name: str, expected: type) -> Any:
    link = parent.get(name, getlink=True)
    if link is None:
        raise ValueError(f"{name} is missing")
    if not isinstance(link, h5py.HardLink):
        raise ValueError(f"{name} is an external or soft link, and links are not followed")
    found = parent[name]
    if not isinstance(found, expected):
        raise ValueError(f"{name} is not a {expected.__name__.lower()}")
    return found


def _check_format(name: str, file: h5py.File, kind: str, version: int) -> None:
    found = stored_kind(file)
    if found != kind:
        what = f"a {found[:40]} file" if found else "an HDF5 file that dictlearn did not write"
        raise InputError(f"{name}: this is {what}; give a {kind} file")
    stored = file.attrs.get("format_version")
    if not isinstance(stored, np.integer) or stored < 1:
        raise ValueError("format_version is not a positive whole number")
    if stored > version:
        raise InputError(
            f"{name}: its format_version is {stored}, newer than the {version} that this "
            "dictlearn reads; upgrade dictlearn"
        )


@contextmanager
def _system_errors() -> Iterator[None]:
    """h5py reports some failed writes as other exceptions, with the cause only in their text."""
    try:
        yield
    except (RuntimeError, ValueError, KeyError) as error:
        if number := re.search(r"errno = (\d+)", str(error)):
            raise OSError(int(number[1]), os.strerror(int(number[1]))) from error
        raise
