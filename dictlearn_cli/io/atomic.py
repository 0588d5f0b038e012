"""Outputs that appear whole or not at all: write a temporary file, then rename it."""

import errno
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from dictlearn_cli.io.streams import is_standard_stream, scratch_file
from dictlearn_cli.io.temporary import temporary_file
from dictlearn_cli.settings.errors import DictlearnError, SettingsError

OUT_OF_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def atomic_output(path: Path | str) -> Iterator[Path]:
    """Yield an empty file to write, which becomes `path` if the block ends without an error.

    Missing folders are made. `-`, a pipe or a device gets a copy of the finished file.
    """
    try:
        if is_standard_stream(path):
            if sys.stdout.isatty():
                raise SettingsError(
                    "output is -, but standard output is a terminal; pipe or redirect it"
                )
            yield from _copied(sys.stdout.buffer)
        elif (target := Path(path)).exists() and not target.is_file():
            with target.open("wb") as device:
                yield from _copied(device)
        else:
            yield from _renamed(Path(os.path.realpath(target)))
    except BrokenPipeError:
        raise
    except OSError as error:
        name = "standard output" if is_standard_stream(path) else path
        cause = os.strerror(error.errno) if error.errno else str(error)
        way_out = "free some space" if error.errno in OUT_OF_SPACE else "check the folder"
        raise DictlearnError(
            f"{name}: cannot be written ({cause}); {way_out}, or choose another output"
        ) from None


def write_bytes(path: Path | str, contents: bytes) -> None:
    """Write a whole file atomically."""
    with atomic_output(path) as temporary:
        temporary.write_bytes(contents)


def _renamed(target: Path) -> Iterator[Path]:
    target.parent.mkdir(parents=True, exist_ok=True)
    with temporary_file(target.parent, target.name) as temporary:
        yield temporary
        # Without this, a power cut could leave the new name on an empty file.
        with temporary.open("r+b") as finished:
            os.fsync(finished)
        with suppress(OSError):  # No older output, or a file system without permissions.
            shutil.copymode(target, temporary)
        temporary.replace(target)


def _copied(stream: BinaryIO) -> Iterator[Path]:
    with scratch_file() as temporary:
        yield temporary
        with temporary.open("rb") as finished:
            shutil.copyfileobj(finished, stream)
        stream.flush()
