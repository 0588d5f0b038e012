"""The warnings of one run: summed up by kind for people, and handed out by file for JSON."""

import os
import threading
from collections.abc import Iterable, Iterator
from pathlib import PurePath

from dictlearn_cli.settings.warning import DictlearnWarning, PassedOver

# Both are chosen to keep a summary to a line or two of mail.
NAMES_SHOWN = 3
PASSED_OVER_SHOWN = 10


class WarningLog:
    """Any thread may add to it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._seen: set[tuple[str | None, str]] = set()
        self._by_kind: dict[str, dict[str, DictlearnWarning]] = {}
        self._unrecorded: dict[str | None, list[DictlearnWarning]] = {}

    def add(self, warning: DictlearnWarning) -> bool:
        """False for a repeat: a file that is read in chunks gives its warnings with each."""
        path = _absolute(warning.file)
        with self._lock:
            if (path, warning.message) in self._seen:
                return False
            self._seen.add((path, warning.message))
            if path is not None:
                self._by_kind.setdefault(warning.kind, {}).setdefault(path, warning)
            if not isinstance(warning, PassedOver):
                self._unrecorded.setdefault(path, []).append(warning)
        return True

    def take(self, files: Iterable[str] | None = None) -> list[DictlearnWarning]:
        """Those not yet taken that are about `files` or the whole run. By default, all."""
        with self._lock:
            paths = list(self._unrecorded) if files is None else [None, *map(_absolute, files)]
            return [warning for path in paths for warning in self._unrecorded.pop(path, ())]

    def summaries(self, *, passed_over_only: bool) -> Iterator[str]:
        """A line for each kind of warning about files. The order is not that of the threads."""
        kinds = [[files[path] for path in sorted(files)] for files in self._by_kind.values()]
        for alike in sorted(kinds, key=lambda alike: str(alike[0])):
            if isinstance(alike[0], PassedOver) or not passed_over_only:
                yield _summary(alike)


def _summary(alike: list[DictlearnWarning]) -> str:
    first, names = alike[0], [str(warning.file) for warning in alike]
    if len(alike) == 1:
        return str(first)
    shown = names[:NAMES_SHOWN]
    if isinstance(first, PassedOver):  # A hundred files of one format must not hide another.
        by_suffix: dict[str, str] = {}
        for name in names:
            by_suffix.setdefault(PurePath(name).suffix.lower().strip(".0123456789"), name)
        shown = sorted(list(dict.fromkeys([*by_suffix.values(), *names]))[:PASSED_OVER_SHOWN])
    rest = f" and {len(names) - len(shown):,} more" if len(shown) < len(names) else ""
    same = all(warning.message == first.message for warning in alike)
    message = first.message if same else f"for example, {first}"
    return f"{len(names):,} files ({', '.join(shown)}{rest}): {message}"


def _absolute(file: str | None) -> str | None:
    """A cluster's workers know a file by this name alone."""
    return file and os.path.abspath(file)  # noqa: PTH100  (links are not followed)
