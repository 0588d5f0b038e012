"""The seal: a checksum that an output carries of itself, so that a later run can tell edits.

It is a word of fixed length, `dictlearn-seal-SIZE-HEAD-WHOLE`. A writer leaves `BLANK` wherever
its format has room for text, and `fill_seal` completes it once the file is finished:

    SIZE   the file's length
    HEAD   a hash of the file up to just past the seal, which a copy that is cut short still has
    WHOLE  a hash of the whole file

Both hashes leave out the seal itself. They depend on nothing but the bytes, so equal runs give
equal files, and a seal holds when its file is copied, moved or given another date.

A Zarr is a folder. Its seal is in the root's attributes, and lists a hash for each file.
"""

import hashlib
import json
import os
import re
import zlib
from enum import Enum, auto
from pathlib import Path
from typing import BinaryIO

from dictlearn_cli.io.truncation import BLOCK_BYTES, PNG_START, ends_properly, find

BLANK = "dictlearn-seal-" + "x" * 12 + "-" + "x" * 8 + "-" + "x" * 16
SEAL = re.compile(rb"dictlearn-seal-([0-9a-f]{12})-([0-9a-f]*)-([0-9a-f]{16})")
# A round guess at enough to cover a header that follows the seal, with the picture's size in it.
HEAD_BYTES_AFTER_SEAL = 256
PNG_SECOND_CHUNK = 33  # after the signature and IHDR, by the PNG standard
ZARR_ATTRIBUTE_FILES = ("zarr.json", ".zattrs")


class State(Enum):
    """What lies at the path of an output."""

    ABSENT = auto()  # or empty, or a device: nothing could be lost
    UNCHANGED = auto()
    CUT_SHORT = auto()
    CHANGED = auto()
    FOREIGN = auto()  # not recognised as an output of this program


def fill_seal(path: Path) -> bool:
    """Complete the blank seal of a finished file or Zarr. False if it has none."""
    if path.is_dir():
        return _fill_zarr_seal(path)
    with path.open("r+b") as file:
        if (at := find(file, BLANK.encode())) < 0:
            return False
        left_out, size = _left_out(file, at), path.stat().st_size
        head = _hash(file, left_out, left_out.stop + HEAD_BYTES_AFTER_SEAL)[:8]
        seal = _seal(size, head, _hash(file, left_out, size))
        file.seek(at)
        file.write(seal)
        if left_out.start != at:  # A PNG chunk ends in the CRC of all that follows its length.
            file.seek(left_out.start + 4)
            checksum = zlib.crc32(file.read(len(left_out) - 8))
            file.write(checksum.to_bytes(4))
    return True


def check_seal(path: Path, seal: re.Match[bytes]) -> State:
    """Whether a file or a Zarr is still as it was when it got `seal`."""
    if path.is_dir():
        return _check_zarr_seal(path, seal)
    size, sealed = path.stat().st_size, int(seal[1], 16)
    with path.open("rb") as file:
        if size > sealed or (at := find(file, seal[0])) < 0:
            return State.CHANGED
        left_out = _left_out(file, at)
        if size == sealed and _hash(file, left_out, size) == seal[3].decode():
            return State.UNCHANGED
        # An editor that makes a file smaller changes its header, or gives it a proper end.
        head_end = left_out.stop + HEAD_BYTES_AFTER_SEAL
        same_head = size < head_end or _hash(file, left_out, head_end)[:8] == seal[2].decode()
        ends = ends_properly(file)
        file.seek(-8, os.SEEK_END)  # A broken copy may have the full length, and end in zeros.
        lacks_end = not ends if size < sealed else ends is False and not any(file.read())
    return State.CUT_SHORT if same_head and lacks_end else State.CHANGED


def sealed_size(text: bytes) -> int | None:
    """The length in bytes that the seal in `text` gives; None if there is none."""
    found = SEAL.search(text)
    return int(found[1], 16) if found else None


def _seal(size: int, head: str, whole: str) -> bytes:
    return f"dictlearn-seal-{size:012x}-{head}-{whole}".encode()


def _left_out(file: BinaryIO, at: int) -> range:
    """The bytes that filling in the seal changes: in a PNG its whole chunk, which has a CRC."""
    file.seek(0)
    start = file.read(PNG_SECOND_CHUNK + 4)
    chunk = range(PNG_SECOND_CHUNK, PNG_SECOND_CHUNK + 12 + int.from_bytes(start[-4:]))
    return chunk if start.startswith(PNG_START) and at in chunk else range(at, at + len(BLANK))


def _hash(file: BinaryIO, left_out: range, end: int) -> str:
    digest = hashlib.sha256()
    for start, stop in (0, left_out.start), (left_out.stop, end):
        file.seek(start)
        for at in range(start, stop, BLOCK_BYTES):
            digest.update(file.read(min(BLOCK_BYTES, stop - at)))
    return digest.hexdigest()[:16]


def _fill_zarr_seal(folder: Path) -> bool:
    hashes = "".join(sorted(_member_hashes(folder, BLANK.encode()).values()))
    size = sum(member.stat().st_size for member in _members(folder))
    size += len(_seal(0, hashes, "0" * 16)) - len(BLANK)
    seal = _seal(size, hashes, hashlib.sha256(hashes.encode()).hexdigest()[:16])
    document = next(filter(Path.exists, map(folder.joinpath, ZARR_ATTRIBUTE_FILES)))
    document.write_bytes(document.read_bytes().replace(BLANK.encode(), seal))
    return True


def _check_zarr_seal(folder: Path, seal: re.Match[bytes]) -> State:
    """Files that are missing or cut short mean a broken copy, and any other difference an edit."""
    sealed, found = set(re.findall("." * 16, seal[2].decode())), _member_hashes(folder, seal[0])
    if sealed == set(found.values()):
        return State.UNCHANGED
    differing = (member for member, digest in found.items() if digest not in sealed)
    return State.CUT_SHORT if all(map(_is_truncated_member, differing)) else State.CHANGED


def _is_truncated_member(member: Path) -> bool:
    """A chunk is named by a number, and bytes 12 to 15 of its Blosc header give its length."""
    if not member.name.isdecimal():
        return member.name in (*ZARR_ATTRIBUTE_FILES, ".zarray") and _is_broken_json(member)
    chunk = member.read_bytes()
    return len(chunk) < 16 or len(chunk) < int.from_bytes(chunk[12:16], "little")


def has_broken_attributes(path: Path) -> bool:
    """Whether `path` is a Zarr whose root attributes, where a seal would be, are cut short."""
    return any(map(_is_broken_json, filter(Path.is_file, map(path.joinpath, ZARR_ATTRIBUTE_FILES))))


def _is_broken_json(document: Path) -> bool:
    try:
        json.loads(document.read_bytes())
    except ValueError:
        return True
    return False


def _members(folder: Path) -> list[Path]:
    """Every file, but for the one that macOS leaves in any folder that was looked at."""
    return [path for path in folder.rglob("*") if not path.is_dir() and path.name != ".DS_Store"]


def _member_hashes(folder: Path, seal: bytes) -> dict[Path, str]:
    hashes = {}
    for member in _members(folder):
        name = member.relative_to(folder).as_posix()
        with member.open("rb") as file:
            if name in ZARR_ATTRIBUTE_FILES:
                digest = hashlib.sha256(file.read().replace(seal, b""))
            else:
                digest = hashlib.file_digest(file, "sha256")
        digest.update(os.fsencode(name))
        hashes[member] = digest.hexdigest()[:16]
    return hashes
