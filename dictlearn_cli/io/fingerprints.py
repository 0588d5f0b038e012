"""Telling whether files have changed: by a quick partial hash, or by the SHA-256 of all bytes."""

import hashlib
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from dictlearn_cli.io.formats import is_zarr, split_dataset
from dictlearn_cli.io.streams import is_standard_stream, readable_path

# A partial hash reads this much at the start, in the middle and at the end of a file. It is the
# usual block of a file system, so reading less would save nothing.
BLOCK_BYTES = 4096


class FileState(NamedTuple):
    """What the file system tells of a file without opening it."""

    path: str
    size: int
    modified: int  # mtime in nanoseconds, which a copy may have set
    touched: int  # ctime: the last change of contents, name or owner, which no copy can set


def file_of(path: Path | str) -> str:
    """The file or folder behind a path, which may name a dataset inside it."""
    name = os.fspath(path)
    return os.fspath(split_dataset(name)[0]) if ":" in name else name


def part_of(path: Path | str) -> str:
    """The dataset or scene that a path names inside its file; empty for the whole file."""
    return (":" in os.fspath(path) and split_dataset(path)[1]) or ""


def file_states(paths: Sequence[Path | str], *, pipes: bool = False) -> list[FileState]:
    """The states of files, and of all the files in an image that is a folder.

    With `pipes`, one counts as the copy that is made to read it. Otherwise it raises `OSError`, as
    a missing file does.
    """
    files: Iterable[Path | str] = map(_stored_in, paths)
    if pipes:
        files = map(readable_path, files)
    return [state for path in files for state in _states(os.fspath(path))]


def partial_hash(states: Sequence[FileState]) -> str:
    """A hash of the sizes of files and of three blocks of each."""
    digest = hashlib.sha256()
    for path, size, _, _ in states:
        digest.update(size.to_bytes(8))
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123  (quicker)
            for start in sorted({0, max(size - BLOCK_BYTES, 0) // 2, max(size - BLOCK_BYTES, 0)}):
                file.seek(start)
                digest.update(file.read(BLOCK_BYTES))
    return digest.hexdigest()[:16]


def sha256(states: Sequence[FileState]) -> str:
    """For one file, what `sha256sum` prints; for several, the digest of those digests."""
    digests = list(map(_file_sha256, states))
    return (
        digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()
    )


@lru_cache(maxsize=2**16)  # a round limit, of some tens of megabytes
def _file_sha256(state: FileState) -> str:
    """A mask or a codes file that many outputs share is read once, as is an input of `train`."""
    with Path(state.path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _stored_in(path: Path | str) -> str:
    """An image of a Zarr has a folder of its own, so the rest of a plate need not be hashed."""
    file, part = file_of(path), part_of(path)
    return file + part if part and is_zarr(file + part) else file


def _states(path: str) -> Iterator[FileState]:
    status = None if is_standard_stream(path) else os.stat(path)  # noqa: PTH116  (quicker)
    if status and stat.S_ISREG(status.st_mode):
        yield FileState(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    elif status and is_zarr(path):
        for member in sorted(Path(path).rglob("*")):
            if member.is_file():
                yield from _states(os.fspath(member))
    else:
        raise OSError(f"{path} is no file")
