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
    key = hashlib.sha256(os.fsencode(purpose)).hexdigest()[:16]

    def slot(number: int) -> Path:
        return folder / f".dictlearn-{key}-{number}.partial"

    for number in range(1, SLOTS_ALWAYS_SWEPT):
        _remove_if_abandoned(slot(number))
    for path in map(slot, itertools.count()):
        _remove_if_abandoned(path)
        temporary = None
        try:
            temporary = _create(path, mode)
            if temporary and _claim(temporary):
                yield temporary
                return
        finally:
            if temporary:
                _discard(temporary)
            else:  # A signal may have come between making the file and noting it here.
                _remove_if_abandoned(path)


def _create(path: Path, mode: int) -> Temporary | None:
    try:
        return Temporary(path, os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode))
    except FileExistsError:
        return None


def _claim(temporary: Temporary) -> bool:
    """Lock a new file. Another run may have swept it away in the instant before."""
    with suppress(OSError):  # A file system without locks.
        fcntl.flock(temporary.descriptor, fcntl.LOCK_EX)
    return temporary.still_named()


def _discard(temporary: Temporary) -> None:
    with suppress(OSError):
        if temporary.still_named():
            temporary.path.unlink()
    os.close(temporary.descriptor)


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
