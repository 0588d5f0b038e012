"""Turning whatever a library raises on a damaged file into one clear line."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dictlearn_cli.io.streams import input_name, unreadable
from dictlearn_cli.settings.errors import DictlearnError, InputError

# A decoder's own `OSError` has no errno, and a corrupt offset in a header makes a seek fail.
ERRORS_OF_BAD_CONTENTS = (None, errno.EINVAL, errno.EOVERFLOW)


def damaged(path: Path | str, cause: str) -> InputError:
    """The error for a file whose contents make no sense."""
    return InputError(
        f"{input_name(path)}: damaged or unsupported ({cause}); copy or write the file again"
    )


@contextmanager
def reporting_damage(path: Path | str) -> Iterator[None]:
    """Decoders raise every kind of exception. All but ours and the system's mean damage."""
    try:
        yield
    except (DictlearnError, BrokenPipeError):
        raise
    except MemoryError:
        raise InputError(f"{input_name(path)}: too large for this machine's memory") from None
    except Exception as error:
        if isinstance(error, OSError) and error.errno not in ERRORS_OF_BAD_CONTENTS:
            raise unreadable(path, error) from None
        if isinstance(error, ImportError):
            message = (
                f"{input_name(path)}: reading it needs a missing library ({error}); install it"
            )
            raise InputError(message) from None
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise damaged(path, cause) from error
