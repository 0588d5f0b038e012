"""Any failure as one line."""

import errno
import os

from dictlearn_cli.settings.errors import DictlearnError

ADVICE = {
    errno.ENOENT: "check the path",
    errno.EACCES: "check its permissions",
    errno.EROFS: "write somewhere else",
    errno.ENOSPC: "free some space and run again",
    errno.EDQUOT: "free some space and run again",
    errno.EISDIR: "name a file",
}


class ClusterError(DictlearnError):
    """A cluster that cannot do the work."""


def describe(error: BaseException) -> str:
    """What failed, why, and the way out where one is known."""
    if isinstance(error, DictlearnError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory; use fewer --threads or smaller sizes"
    if isinstance(error, OSError) and error.errno:
        cause = os.strerror(error.errno)
        message = f"{error.filename}: {cause}" if error.filename else cause
        return f"{message}; {ADVICE[error.errno]}" if error.errno in ADVICE else message
    return f"{type(error).__name__}: {error}"
