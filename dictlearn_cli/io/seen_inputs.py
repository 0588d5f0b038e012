"""Which inputs a dictionary has learned from. They are known by their bytes, and never by name.

So a file that was renamed or copied is not new, and one that was replaced is. To spare an update
from reading the whole archive again, each also has a stamp: a hash of its place, size and times.
While that is the same, so are its bytes.
"""

import hashlib
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from dictlearn_cli.io.fingerprints import file_states, part_of, sha256
from dictlearn_cli.settings.errors import DictlearnError

NO_STAMP = 0


class Mark(NamedTuple):
    """Two hashes of 64 bits. Among a million files, two share one with a chance of 3e-8."""

    contents: int
    stamp: int


def mark_inputs(
    paths: Sequence[Path], variable: str | None, seen: Iterable[Mark] = ()
) -> dict[Path, Mark]:
    """The marks of those inputs that can be read. `variable` names the matrix that is taken."""
    stamped, marks = {mark.stamp: mark for mark in seen}, {}
    for path in paths:
        with suppress(OSError, DictlearnError):  # Whoever reads it will say what is wrong.
            states, part = file_states([path], pipes=True), part_of(path) or variable or ""
            stamp = _hashed(part, *(f"{os.path.abspath(at)} {rest}" for at, *rest in states))  # noqa: PTH100
            marks[path] = stamped.get(stamp) or Mark(_hashed(part, sha256(states)), stamp)
    return marks


def new_inputs(paths: Sequence[Path], marks: dict[Path, Mark], seen: Iterable[Mark]) -> list[Path]:
    """The first input of each contents that was not `seen`, and those that could not be read."""
    known, new = {mark.contents for mark in seen}, []
    for path in paths:
        if path not in marks:
            new.append(path)
        elif marks[path].contents not in known:
            known.add(marks[path].contents)
            new.append(path)
    return new


def with_marks(seen: Iterable[Mark], marks: Iterable[Mark], learned: Iterable[Mark]) -> list[Mark]:
    """`seen` and `learned`, with the stamps that their contents now have among `marks`."""
    seen = list(seen)
    known = {mark.contents for mark in (*seen, *learned)}
    current = {mark for mark in marks if mark.contents in known}
    restamped = {mark.contents for mark in current}
    return sorted(current | {mark for mark in seen if mark.contents not in restamped})


def _hashed(*texts: str) -> int:
    return int.from_bytes(hashlib.sha256(os.fsencode("\0".join(texts))).digest()[:8])
