"""Warnings meant for users: something is amiss, and the work goes on.

A warning has to tell of something that its reader would want to act on. From Python it goes
through the `warnings` module. The command line collects them, and prints each kind once.
"""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class DictlearnWarning(UserWarning):
    """A sentence about one `file`, or about the whole run. Those of one `kind` are counted."""

    def __init__(self, message: str, file: str | None, kind: str) -> None:
        super().__init__(message, file, kind)  # Pickling rebuilds it from these.
        self.message, self.file, self.kind = message, file, kind

    def __str__(self) -> str:
        return self.message if self.file is None else f"{self.file}: {self.message}"


class PassedOver(DictlearnWarning):
    """An image gets no result at all, so `-q` shows this warning too."""


_collectors: list[Callable[[DictlearnWarning], None]] = []


def warn(
    message: str,
    file: str | os.PathLike[str] | None = None,
    *,
    kind: str | None = None,
    category: type[DictlearnWarning] = DictlearnWarning,
) -> None:
    """Give a warning, from any thread or cluster worker.

    `message` does not name the file. If it holds particulars, such as a number, `kind` says in a
    few fixed words what it is about; any other message is its own kind.
    """
    warning = category(message, None if file is None else os.fspath(file), kind or message)
    if _collectors:
        _collectors[-1](warning)
    else:
        warnings.warn(warning, stacklevel=2)


@contextmanager
def collecting(collector: Callable[[DictlearnWarning], None]) -> Iterator[None]:
    """Send all warnings to `collector`.

    They bypass the `warnings` module, whose filters all threads share: a library that silences
    its own warnings on one thread would otherwise swallow ours on another.
    """
    _collectors.append(collector)
    try:
        yield
    finally:
        _collectors.pop()
