"""Temporary folders that do not pile up, even after SIGKILL, which `tempfile`'s do.

A folder's name follows from its purpose and a slot number, so the next run finds leftovers without
listing a large directory. A run holds a lock on its slot, which the system releases when the
process dies. So a folder whose lock is free is a leftover, and is removed.
"""

import hashlib
import itertools
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

# A round guess at how many runs write one output at once. Each slot costs one look-up.
SLOTS_CLEANED = 4
# Where the file system has no locks, only its age shows that a folder was abandoned. A day is a
# round guess at the longest time that one output takes.
ABANDONED_AFTER_SECONDS = 24 * 3600
# A round guess, far above the time of a rename. Whoever holds a slot for longer was killed on a
# file system without locks.
LONGEST_WAIT_SECONDS = 10


@contextmanager
def temporary_file(parent: Path, purpose: str, mode: int = 0o777) -> Iterator[Path]:
    """A new, empty file in a hidden folder of `mode` in `parent`, which is removed at the end."""
    slot = partial(_slot, parent, purpose)
    for folder in filter(Path.exists, map(slot, range(1, SLOTS_CLEANED))):
        with _claim(folder, mode):
            pass
    for folder in map(slot, itertools.count()):
        with _claim(folder, mode) as claimed:
            if claimed:
                # Unique, so that no run takes another's file for its own if a slot is cleaned.
                path = folder / os.urandom(8).hex()
                path.touch()
                yield path
                return


@contextmanager
def one_at_a_time(parent: Path, purpose: str, longest_wait: float | None = None) -> Iterator[None]:
    """Keep other runs out of a block with the same `purpose` in `parent`, for so many seconds."""
    deadline = time.monotonic() + (longest_wait or LONGEST_WAIT_SECONDS)
    while True:
        with _claim(_slot(parent, purpose, "last"), 0o700) as claimed:
            if claimed or time.monotonic() > deadline:
                yield
                return
        time.sleep(LONGEST_WAIT_SECONDS / 1000)


def _slot(parent: Path, purpose: str, number: int | str) -> Path:
    key = hashlib.sha256(os.fsencode(purpose)).hexdigest()[:16]
    return parent / f".dictlearn-{key}-{number}.partial"


@contextmanager
def _claim(folder: Path, mode: int) -> Iterator[bool]:
    """Make `folder` afresh for the length of the block, unless a live run is using it."""
    from filelock import FileLock, Timeout  # Too slow to import for `--help`.

    lock = FileLock(folder.with_suffix(".lock"), blocking=False, fallback_to_soft=False)
    in_use = made = False
    try:
        try:
            lock.acquire()
        except Timeout:
            in_use = True
        except OSError:  # No locks here, or the lock is another user's.
            pass
        if not in_use:
            with suppress(FileNotFoundError):
                if lock.is_locked or time.time() - folder.stat().st_mtime > ABANDONED_AFTER_SECONDS:
                    shutil.rmtree(folder, ignore_errors=True)
            with suppress(FileExistsError):
                folder.mkdir(mode)
                made = True
        yield made
    finally:
        if made or lock.is_locked:
            shutil.rmtree(folder, ignore_errors=True)
        if not in_use:
            with suppress(OSError):
                Path(lock.lock_file).unlink()
        lock.release()
