"""An output is no more readable than its inputs, or than the file that it replaces."""

import os
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from dictlearn_cli.io.fingerprints import file_of
from dictlearn_cli.io.streams import is_standard_stream

# Who may read beside the owner: the numbers of groups, or None for everyone.
Readers = frozenset[int] | None
# What lets the group and others at the contents: reading a file, or entering a folder.
ACCESS_BITS = {
    stat.S_IFREG: (stat.S_IRGRP, stat.S_IROTH),
    stat.S_IFDIR: (stat.S_IXGRP, stat.S_IXOTH),
}


def readers_of(paths: Iterable[Path | str], readers: Readers = None) -> Readers:
    """Those of `readers` who may read every one of `paths`. A pipe keeps nobody out."""
    for path in paths:
        with suppress(OSError, ValueError, AttributeError):  # It is gone, or no real stream.
            status = os.stat(sys.stdin.fileno() if is_standard_stream(path) else file_of(path))  # noqa: PTH116
            group_bit, others_bit = ACCESS_BITS.get(stat.S_IFMT(status.st_mode), (0, 0))
            if others_bit and not status.st_mode & others_bit:
                groups = frozenset([status.st_gid] if status.st_mode & group_bit else [])
                readers = groups if readers is None else readers & groups
    return readers


def restrict(result: Path, older: Path, readers: Readers) -> None:
    """Give a new file or folder the mode of the `older` one, less what goes beyond `readers`."""
    readers = readers_of([older], readers)
    with suppress(OSError):  # No older output, or a file system without permissions.
        if older.is_dir() == result.is_dir():
            result.chmod(stat.S_IMODE(older.stat().st_mode))
    if readers is None or sys.platform == "win32":
        return
    for path in [result, *result.rglob("*")]:
        shut_out = stat.S_IRWXO | stat.S_IRWXG
        for group in readers:
            with suppress(OSError):  # Only a member can give a file to a group.
                os.chown(path, -1, group)
                shut_out = stat.S_IRWXO
        with suppress(OSError):
            path.chmod(stat.S_IMODE(path.stat().st_mode) & ~shut_out)
