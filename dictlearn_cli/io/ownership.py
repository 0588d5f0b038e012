"""The one rule for outputs: replace only what dictlearn wrote and nobody has changed since.

Before any work, a run claims its outputs, which refuses those that break the rule. A claim
remembers the file that was there. Just before `io/atomic.py` renames a result into place, it
confirms that this is still so, and therefore the slower of two racing runs fails.
"""

import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from dictlearn_cli.io.fingerprints import file_of, part_of
from dictlearn_cli.io.formats import ZARR_DOCUMENTS, is_zarr
from dictlearn_cli.io.permissions import Readers, readers_of
from dictlearn_cli.io.seal import SEAL, State, check_seal
from dictlearn_cli.io.stored_provenance import KEY, read_provenance
from dictlearn_cli.io.streams import is_standard_stream
from dictlearn_cli.io.truncation import BLOCK_BYTES, HDF5_START, PNG_END, PNG_START, is_cut_short
from dictlearn_cli.settings.errors import DictlearnError, SettingsError

# A seal that is not part of a record lies within this distance of either end of its file: HDF5
# puts it in its first heap of strings, which follows the root group.
SEAL_DISTANCE_BYTES = 2**16
PNG_CRC_BYTES = 4


class Claim(NamedTuple):
    """Permission to write one output."""

    found: tuple[int, ...] | None  # the `_version` of the file that was there
    readers: Readers  # who may read all the inputs
    only_if_repeated: bool = False  # That file may be replaced only by the same bytes.


# By real path. A cluster's workers get a copy.
CLAIMS: dict[str, Claim] = {}


class NotOurs(SettingsError):
    """An output would replace something of the user's."""

    def __init__(self, path: Path | str, state: State) -> None:
        self.file = file_of(path)
        self.reason = (
            "was changed after dictlearn wrote it"
            if state is State.CHANGED
            else "exists, and dictlearn did not write it"
        )
        super().__init__(
            f"{self.file} {self.reason}; name another output, or replace it with --overwrite"
        )


class WrittenMeanwhile(DictlearnError):
    """Another run or program wrote an output after this run had claimed it."""


def claim(
    outputs: Iterable[Path | str],
    inputs: Sequence[Path | str] = (),
    *,
    overwrite: bool = False,
    if_repeated: bool = False,
) -> None:
    """Get permission to write `outputs` from `inputs`, or raise `NotOurs`.

    A file that is cut short may have lost its seal, and a CSV table (`if_repeated`) has none. For
    those the decision waits: they are replaced only if the result turns out to repeat their bytes.
    """
    readers = readers_of(inputs)
    for path in outputs:
        if is_standard_stream(path):
            continue
        target = location(path)
        found, state = _version(target), State.ABSENT if overwrite else state_of(path)
        not_ours = state in (State.CHANGED, State.FOREIGN)
        if not_ours and not (if_repeated or is_cut_short(target)):
            raise NotOurs(path, state)
        CLAIMS[target] = Claim(found, readers, not_ours)


@contextmanager
def claimed(path: Path | str, *, overwrite: bool = False) -> Iterator[Claim]:
    """The claim on an output that is being written. If it has none, one is made for the block."""
    target = location(path)
    if not (ahead := target in CLAIMS):
        claim([path], overwrite=overwrite)
    try:
        yield CLAIMS[target]
    finally:
        if not ahead:
            CLAIMS.pop(target, None)


@contextmanager
def releasing_claims() -> Iterator[None]:
    """Drop all claims when the block, which is one run of a command, ends."""
    try:
        yield
    finally:
        CLAIMS.clear()


def confirm(path: Path | str, granted: Claim, result: Path) -> None:
    """Raise an error unless the finished `result` may now take the place of `path`."""
    target = location(path)
    found = _version(target)
    if found is None or (found == granted.found and not granted.only_if_repeated):
        return
    if not _repeats(result, Path(target)):
        if found == granted.found:
            raise DictlearnError(str(NotOurs(path, State.FOREIGN)))
        raise WrittenMeanwhile(
            f"{file_of(path)} was written by someone else during this run, and is kept; "
            "give each run an output of its own"
        )


def renew(path: Path | str, granted: Claim) -> None:
    """Note what this run has just written, so that it may write there again, as for checkpoints."""
    target = location(path)
    CLAIMS[target] = Claim(_version(target), granted.readers)


def location(path: Path | str) -> str:
    """The file or folder that writing `path` replaces. A symbolic link is written through."""
    return os.path.realpath(file_of(path))


def state_of(path: Path | str) -> State:
    """Whether an existing output is ours, and unchanged. A file with a seal is read whole."""
    target = Path(file_of(path))
    if target.is_dir():
        if not any(target.iterdir()):
            return State.ABSENT
    elif not target.is_file() or not target.stat().st_size:
        return State.ABSENT
    record = (read_provenance(path) or "").encode()
    with suppress(OSError):  # What cannot be read cannot be shown to be ours.
        if seal := SEAL.search(record) or SEAL.search(ends_of(target)):
            return check_seal(target, seal)
        if record.startswith(b'{"seal"'):  # A `.nii.gz` that lost the seal in gzip's header.
            return State.CHANGED
        if _is_from_before_seals(target, part_of(path), bool(record)):
            return State.UNCHANGED
    return State.FOREIGN


def ends_of(path: Path) -> bytes:
    """The start and the end of a file, where its seal is. Nothing for a folder."""
    if path.is_dir():
        return b""
    with path.open("rb") as file:
        start = file.read(SEAL_DISTANCE_BYTES)
        file.seek(max(path.stat().st_size - SEAL_DISTANCE_BYTES, len(start)))
        return start + file.read()


def _is_from_before_seals(target: Path, dataset: str, has_record: bool) -> bool:
    """Whether an earlier release wrote this. Without a seal, only some edits can be noticed."""
    if is_zarr(target):
        names = (member.relative_to(target).parts for member in target.rglob("*"))
        own = (*ZARR_DOCUMENTS, ".zattrs", "c")
        return has_record and all(
            part.isdecimal() or part in own for name in names for part in name
        )
    ends = ends_of(target)
    if ends.startswith(PNG_START):  # The record was the last chunk, and editors put it earlier.
        return has_record and ends[: -len(PNG_END) - PNG_CRC_BYTES].endswith(b"}\n")
    if dataset or not ends.startswith(HDF5_START):
        return has_record
    import h5py

    try:
        with h5py.File(target, "r", locking=False) as file:
            unsealed = "seal" not in file.attrs
            return unsealed and str(file.attrs.get("format")).startswith(f"{KEY}.")
    except OSError:  # It is cut short, so only its first bytes can tell.
        return b"format_version" in ends and f"{KEY}.".encode() in ends


def _version(target: str) -> tuple[int, ...] | None:
    """What changes whenever a file is written or replaced; None if there is nothing to lose."""
    try:
        status = os.stat(target)  # noqa: PTH116  (quicker)
    except OSError:
        return None
    if stat.S_ISREG(status.st_mode) and not status.st_size:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _repeats(result: Path, older: Path) -> bool:
    """Whether `older` is the same as `result`, or is its start, so that nothing would be lost."""
    if result.is_dir() or older.is_dir():
        same_seal = read_provenance(older) == read_provenance(result)
        return same_seal and state_of(older) is State.UNCHANGED
    with result.open("rb") as new, older.open("rb") as old:
        while block := old.read(BLOCK_BYTES):
            if block != new.read(len(block)):
                return False
        return not new.read(1) or is_cut_short(older)
