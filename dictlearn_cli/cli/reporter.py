"""All printing: results on standard output; messages and progress bars on standard error."""

import json
import logging
import math
import os
import shutil
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dictlearn_cli.cli.warning_log import WarningLog
from dictlearn_cli.io.streams import input_name
from dictlearn_cli.settings.run import RunSettings
from dictlearn_cli.settings.warning import DictlearnWarning, PassedOver, collecting, warn

# The keys under which a JSON record names the files that it is about.
FILE_KEYS = ("input", "file", "reference", "image", "mask", "output")


class Reporter:
    """Prints what `--json`, `-q` and `-v` ask for, and remembers whether any input failed."""

    def __init__(self, settings: RunSettings, *, piping: bool = False) -> None:
        self.settings = settings
        self.piping = piping  # standard output carries a file, so nothing else may go there
        self.failures = 0
        self._bar: Any = None
        self._warnings = WarningLog()

    @property
    def on_terminal(self) -> bool:
        """Whether someone is watching."""
        return not self.settings.quiet and sys.stderr.isatty()

    def result(self, text: str | os.PathLike[str], /, **record: Any) -> None:
        """One result: `text` (usually the path written), or with `--json` the `record`."""
        if self.settings.json:
            self.record(**record)
        elif not (self.settings.quiet or self.piping):
            self.write(os.fsencode(text) + b"\n")  # A name keeps its bytes in any locale.

    def record(self, **record: Any) -> None:
        """A result that only `--json` shows, with the warnings about its files."""
        if not self.settings.json:
            return
        record = _as_json(record)
        files = [record[key] for key in FILE_KEYS if isinstance(record.get(key), str)]
        # One output of many inputs, or the means of `compare`, takes all that are left.
        gathers_inputs = files == [record.get("output")] or "images" in record
        if taken := self._warnings.take(None if gathers_inputs else map(input_name, files)):
            sentences = [str(one) if gathers_inputs else one.message for one in taken]
            record["warnings"] = list(dict.fromkeys([*record.get("warnings", ()), *sentences]))
        self.write_json(record)

    def write_json(self, values: dict[str, Any]) -> None:
        """Put one JSON object on standard output."""
        self.write(json.dumps(_as_json(values)).encode() + b"\n")

    def write(self, content: bytes) -> None:
        """Put bytes on standard output."""
        try:
            with self._bar_hidden():
                sys.stdout.buffer.write(content)
                sys.stdout.buffer.flush()
        except OSError as error:
            error.filename = "standard output"
            raise

    def detail(self, message: str) -> None:
        """A message for `-v`."""
        if self.settings.verbose:
            self.note(message)

    def aside(self, message: str) -> None:
        """A message for `-v`, or for someone who is watching."""
        if self.on_terminal or self.settings.verbose:
            self.note(message)

    def note(self, message: str) -> None:
        """A message, unless `-q`."""
        if not self.settings.quiet:
            with self._bar_hidden():
                print_line(message)

    def failure(self, source: str | os.PathLike[str], message: str) -> None:
        """One input failed. The work goes on, and the exit status will be 1."""
        self.failures += 1
        name = os.fspath(source)
        with self._bar_hidden():
            print_line(f"error: {message}" if name in message else f"error: {name}: {message}")
        self.record(input=name, status="failed", error=message)

    @contextmanager
    def progress(self, total: int | None, unit: str, *, initial: int = 0) -> Iterator[Any]:
        """A bar on a terminal, with tqdm's `update` and `set_postfix`; elsewhere a stand-in."""
        if not self.on_terminal:
            yield _NoBar()
            return
        from tqdm import tqdm

        # Left to itself, tqdm draws nothing on a terminal that reports no size.
        outer, (columns, rows) = self._bar, shutil.get_terminal_size()
        with tqdm(
            total=total, unit=unit, initial=initial, leave=False, ncols=columns - 1, nrows=rows
        ) as bar:
            self._bar = bar
            try:
                yield bar
            finally:
                self._bar = outer

    @contextmanager
    def catching_notices(self) -> Iterator[None]:
        """Collect warnings and log records, ours and those of libraries, and sum them up."""
        handler, root = _LogHandler(self), logging.getLogger()
        logging.getLogger("dictlearn_cli").setLevel(logging.INFO)
        root.addHandler(handler)
        try:
            with warnings.catch_warnings(), collecting(self._hear):
                warnings.simplefilter("always", DictlearnWarning)
                warnings.showwarning = self._show_warning
                yield
        finally:
            root.removeHandler(handler)
            if not self.settings.verbose or self.settings.quiet:
                for line in self._warnings.summaries(passed_over_only=self.settings.quiet):
                    print_line(f"warning: {line}")
            for warning in self._warnings.take():
                self._record_alone(warning, "warning")

    def _show_warning(self, message: Warning | str, *_where: Any, **_named: Any) -> None:
        """Ours come this way from a cluster's workers; any other is a library's."""
        if isinstance(message, DictlearnWarning):
            self._hear(message)
        else:
            warn(str(message))

    def _hear(self, warning: DictlearnWarning) -> None:
        """One about a file waits to be counted with its kind, unless `-v` asks for each."""
        if self._warnings.add(warning):
            if warning.file is None or self.settings.verbose:
                self.note(f"warning: {warning}")
            if isinstance(warning, PassedOver):
                self._record_alone(warning, "passed-over")

    def _record_alone(self, warning: DictlearnWarning, status: str) -> None:
        """For a warning that belongs to no result."""
        if self.settings.json:
            self.write_json(
                {"input": warning.file, "status": status, "warnings": [warning.message]}
            )

    @contextmanager
    def _bar_hidden(self) -> Iterator[None]:
        if self._bar is None:
            yield
        else:
            with self._bar.external_write_mode():
                yield


class _LogHandler(logging.Handler):
    """Our notices, such as that of compiling, are for all but `-q`; those of libraries for `-v`."""

    def __init__(self, reporter: Reporter) -> None:
        super().__init__()
        self.reporter = reporter

    def emit(self, record: logging.LogRecord) -> None:
        if record.name.startswith("dictlearn_cli"):
            self.reporter.note(record.getMessage())
        else:
            self.reporter.detail(record.getMessage())


class _NoBar:
    def update(self, count: int = 1) -> None:
        pass

    def set_postfix(self, *values: Any, **named: Any) -> None:
        pass


def print_line(message: str) -> None:
    """One line on standard error."""
    print(printable(message), file=sys.stderr, flush=True)


def printable(text: str) -> str:
    """With newlines and escape codes spelled out, since a file's name may hold them."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def _as_json(value: Any) -> Any:
    """`value` in JSON's own types. JSON has no infinity or NaN, so those become null."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return os.fspath(value) if isinstance(value, os.PathLike) else value
