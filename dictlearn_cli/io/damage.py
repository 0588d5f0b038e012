"""Turning whatever a library raises on a damaged file into one clear line."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dictlearn_cli.io.streams import input_name
from dictlearn_cli.settings.errors import DictlearnError, InputError


def damaged(path: Path | str, cause: str) -> InputError:
    """The error for a file whose contents make no sense."""
    return InputError(
        f"{input_name(path)}: damaged or unsupported ({cause}); copy or write the file again"
    )


@contextmanager
def reporting_damage(path: Path | str) -> Iterator[None]:
    """Decoders raise every kind of exception, so any but our own counts as damage to `path`."""
    try:
        yield
    except (DictlearnError, BrokenPipeError):
        raise
    except MemoryError:
        raise InputError(f"{input_name(path)}: too large for this machine's memory") from None
    except Exception as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise damaged(path, cause) from error
