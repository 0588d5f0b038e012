"""Outputs that appear whole or not at all: write a temporary file, seal it, then rename it."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from dictlearn_cli.io import ownership
from dictlearn_cli.io.permissions import restrict
from dictlearn_cli.io.seal import fill_seal
from dictlearn_cli.io.stored_provenance import add_blank_seal
from dictlearn_cli.io.streams import (
    OUT_OF_SPACE,
    is_standard_stream,
    no_scratch_space,
    scratch_file,
)
from dictlearn_cli.io.temporary import one_at_a_time, temporary_file
from dictlearn_cli.settings.errors import DictlearnError, SettingsError


@contextmanager
def atomic_output(path: Path | str, *, folder: bool = False) -> Iterator[Path]:
    """Yield an empty file or `folder`, which becomes `path` if the block ends without an error.

    `io/ownership.py` says what it may replace. Missing folders are made. `-`, a pipe or a device
    gets a copy of the finished file.
    """
    name = "standard output" if is_standard_stream(path) else path
    try:
        if is_standard_stream(path):
            if sys.stdout.isatty():
                raise SettingsError(
                    "output is -, but standard output is a terminal; pipe or redirect it"
                )
            yield from _copied(sys.stdout.buffer, name)
        elif (target := Path(path)).exists() and not target.is_file() and not folder:
            with target.open("wb") as device:
                yield from _copied(device, name)
        else:
            yield from _renamed(path, folder)
    except BrokenPipeError:
        raise
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        way_out = "free some space" if error.errno in OUT_OF_SPACE else "check the folder"
        raise DictlearnError(
            f"{name}: cannot be written ({cause}); {way_out}, or choose another output"
        ) from None


def write_bytes(path: Path | str, contents: bytes) -> None:
    """Write a whole file atomically."""
    with atomic_output(path) as temporary:
        temporary.write_bytes(contents)


def _renamed(path: Path | str, folder: bool) -> Iterator[Path]:
    target = Path(ownership.location(path))
    with ownership.claimed(path) as claim:
        target.parent.mkdir(parents=True, exist_ok=True)
        with temporary_file(target.parent, target.name, 0o700) as result:
            if folder:
                result.unlink()
                result.mkdir()
            yield result
            _seal(result)
            # Without this, a power cut could leave the new name on an empty file.
            for part in filter(Path.is_file, [result, *result.rglob("*")]):
                with part.open("r+b") as finished:
                    os.fsync(finished)
            restrict(result, target, claim.readers)
            with one_at_a_time(target.parent, target.name):
                ownership.confirm(path, claim, result)
                _replace(target, result)
                ownership.renew(path, claim)


def _replace(target: Path, result: Path) -> None:
    if not (result.is_dir() and target.exists()):
        result.replace(target)
        return
    older = result.with_suffix(".old")  # A folder cannot be renamed onto another.
    try:
        target.rename(older)
        result.rename(target)
    finally:
        if not target.exists():  # A signal came between the two.
            older.rename(target)


def _seal(result: Path) -> None:
    if not fill_seal(result):
        add_blank_seal(result)
        fill_seal(result)


def _copied(stream: BinaryIO, name: Path | str) -> Iterator[Path]:
    with ExitStack() as cleanup:
        try:
            yield (temporary := cleanup.enter_context(scratch_file()))
            _seal(temporary)
        except OSError as error:
            if error.errno in OUT_OF_SPACE:
                raise DictlearnError(f"{name}: {no_scratch_space(error)}") from None
            raise
        with temporary.open("rb") as finished:
            shutil.copyfileobj(finished, stream)
        stream.flush()
