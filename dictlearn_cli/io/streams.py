"""Standard input and other pipes, as files that can be read in any order and more than once."""

import atexit
import errno
import os
import shutil
import stat
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from typing import BinaryIO

from dictlearn_cli.io.temporary import temporary_file
from dictlearn_cli.settings.errors import InputError

STANDARD_STREAM = "-"
OUT_OF_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

_copies: dict[object, Path | OSError] = {}
_copying = threading.Lock()
_cleanup = ExitStack()
atexit.register(_cleanup.close)


def is_standard_stream(path: Path | str) -> bool:
    """Whether `path` is `-`, which stands for standard input or output."""
    return str(path) == STANDARD_STREAM


def input_name(path: Path | str) -> str:
    """What messages call an input."""
    return "standard input" if is_standard_stream(path) else str(path)


def scratch_file() -> AbstractContextManager[Path]:
    """A private temporary file in the system's temporary folder."""
    return temporary_file(Path(tempfile.gettempdir()), "pipe", 0o700)


def readable_path(path: Path | str) -> Path:
    """A regular file with the contents of `path`: itself, or a copy if it is `-` or a pipe."""
    try:
        if is_standard_stream(path):
            if sys.stdin is None or sys.stdin.isatty():
                raise InputError("standard input: nothing is piped in; pipe a file, or name one")
            return _copy_once(sys.stdin, lambda: nullcontext(sys.stdin.buffer))
        file = Path(path)
        is_pipe = stat.S_ISFIFO(file.stat().st_mode)
        return _copy_once(file, lambda: file.open("rb")) if is_pipe else file
    except OSError as error:
        raise unreadable(path, error) from None


def first_bytes(path: Path | str, count: int = 16) -> bytes:
    """The start of a file, which tells its format."""
    try:
        with readable_path(path).open("rb") as file:
            start = file.read(count)
    except OSError as error:
        raise unreadable(path, error) from None
    if not start:
        raise InputError(f"{input_name(path)}: it is empty; check whatever should have written it")
    return start


def unreadable(path: Path | str, error: OSError) -> InputError:
    """The error for a file that the system would not let us read."""
    if error.errno in OUT_OF_SPACE:  # Reading needs space only for a temporary copy.
        return InputError(f"{input_name(path)}: {no_scratch_space(error)}")
    advice = "check the name and permissions"
    if isinstance(error, IsADirectoryError):
        advice = "name one file"
    elif error.errno in (errno.ENOENT, errno.ELOOP) and Path(path).is_symlink():
        advice = f"it is a link to {Path(path).readlink()}, so mount that or mend the link"
    elif str(path) != str(path).strip(" \t\"'"):
        advice = "the quotes or blanks around it count as part of the name"
    cause = os.strerror(error.errno) if error.errno else error
    return InputError(f"{input_name(path)}: cannot be read ({cause}); {advice}")


def no_scratch_space(error: OSError) -> str:
    """The cause and the way out when a temporary copy did not fit."""
    return (
        f"the temporary folder {tempfile.gettempdir()} has no room for a copy of it "
        f"({os.strerror(error.errno or 0)}); free some space there, or set TMPDIR to another"
    )


def _copy_once(pipe: object, open_pipe: Callable[[], AbstractContextManager[BinaryIO]]) -> Path:
    """A failure is remembered too, since a second try would get only the rest of the pipe."""
    with _copying:
        if pipe not in _copies:
            try:
                path = _cleanup.enter_context(scratch_file())
                with open_pipe() as stream, path.open("wb") as file:
                    shutil.copyfileobj(stream, file)
                _copies[pipe] = path
            except OSError as error:
                _copies[pipe] = error
    if isinstance(copy := _copies[pipe], OSError):
        raise copy
    return copy
