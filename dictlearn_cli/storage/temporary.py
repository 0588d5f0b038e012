"""Temporary files that do not pile up, even after SIGKILL.

A temporary file's name follows from its purpose and a slot number, and its writer holds a lock on
it. The next writer therefore knows where to look for leftovers without listing the folder, and
tells them from files in use by the lock, which the system releases when a process dies.
"""

import fcntl
import hashlib
import itertools
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

SLOTS_ALWAYS_SWEPT = 4
# Where the file system has no locks, only its age shows that a file was abandoned.
ABANDONED_AFTER_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Temporary:
    """A file's name, and a descriptor that holds its lock."""

    path: Path
    descriptor: int

    def still_named(self) -> bool:
        """Whether the name still leads to the file that was opened."""
        try:
            return os.path.samestat(os.fstat(self.descriptor), self.path.lstat())
        except FileNotFoundError:
            return False


@contextmanager
def temporary_file(folder: Path, purpose: str, mode: int = 0o666) -> Iterator[Temporary]:
    """A new, empty, hidden file in `folder`, removed at the end unless it has been renamed."""
    temporary = _claim(folder, hashlib.sha256(os.fsencode(purpose)).hexdigest()[:16], mode)
    try:
        yield temporary
    finally:
        with suppress(OSError):
            if temporary.still_named():
                temporary.path.unlink()
        os.close(temporary.descriptor)


def _claim(folder: Path, key: str, mode: int) -> Temporary:
    def slot(number: int) -> Path:
        return folder / f".dictlearn-{key}-{number}.partial"

    for number in range(1, SLOTS_ALWAYS_SWEPT):
        _remove_if_abandoned(slot(number))
    for path in map(slot, itertools.count()):
        _remove_if_abandoned(path)
        try:
            temporary = Temporary(path, os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode))
        except FileExistsError:
            continue
        with suppress(OSError):  # A file system without locks.
            fcntl.flock(temporary.descriptor, fcntl.LOCK_EX)
        # Another run may have swept the file away in the instant before it was locked.
        if temporary.still_named():
            break
        os.close(temporary.descriptor)
    return temporary


def _remove_if_abandoned(path: Path) -> None:
    try:
        leftover = Temporary(path, os.open(path, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK))
    except OSError:
        return
    try:
        with suppress(OSError):
            if _is_abandoned(leftover.descriptor) and leftover.still_named():
                path.unlink()
    finally:
        os.close(leftover.descriptor)


def _is_abandoned(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        return time.time() - os.fstat(descriptor).st_mtime > ABANDONED_AFTER_SECONDS
    return True
