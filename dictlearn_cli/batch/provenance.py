"""The record, inside an output, of how it was made; and from that, whether it is up to date.

A record holds no time and no path, so equal runs give equal bytes. Times only say how closely to
look: an input that was touched since its output was written is read whole, and any other is
glimpsed.
"""

import json
import os
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from dictlearn_cli.io.fingerprints import FileState, file_states, glimpse, part_of, sha256
from dictlearn_cli.io.provenance import stored_record
from dictlearn_cli.settings.errors import DictlearnError
from dictlearn_cli.settings.version import program_version

SHIPPED = Path(__file__).parents[1] / "shipped"
# FAT keeps times to two seconds.
COARSEST_TIME_NANOSECONDS = 2 * 10**9

Paths = Sequence[Path | str]


@dataclass(frozen=True)
class Record:
    """How one output is being made."""

    fields: dict[str, Any]
    reads: Paths
    states: list[FileState]  # of `reads`, before they were read

    def text(self, **found: Any) -> str:
        """What to store in the output, with what was found in the input."""
        return json.dumps(self.fields | found, default=lambda value: value.tolist())

    def finish(self, writes: Paths, *, complete: bool = True) -> None:
        """Date outputs back if they lack an input that failed, or one was replaced in mid-run.

        They would otherwise look up to date, since they are younger than all their inputs.
        """
        with suppress(OSError):  # A pipe, or a file that is gone.
            now = file_states(self.reads) if self.states else []
            changed = min(set(now) - set(self.states), default=None)
            if changed and sha256(now) != self.fields["input"]["sha256"]:
                warnings.warn(f"{changed.path} changed while it was read; run again", stacklevel=1)
                complete = False
            if now and not complete:
                moment = max(state.modified for state in now) - COARSEST_TIME_NANOSECONDS
                for state in file_states(writes):
                    os.utime(state.path, ns=(moment, moment))


@dataclass(frozen=True)
class Provenance:
    """What all the outputs of one run have in common."""

    command: str
    settings: dict[str, Any]  # those that shape an output, in JSON's types; a file as its digest
    defaults: dict[str, Any]  # these stand for settings that an older record does not know

    def begin(self, reads: Paths) -> Record:
        """The record of an output that is about to be made from `reads`."""
        fields: dict[str, Any] = {
            "version": program_version(),
            "command": self.command,
            "settings": self.settings,
        }
        if "dictionary" in self.settings:
            fields["dictionary_sha256"] = self.settings["dictionary"] or _shipped_sha256()
        try:
            states = file_states(reads, pipes=True)
            fields["input"] = {"sha256": sha256(states), "glimpse": _glimpse(reads, states)}
        except (OSError, DictlearnError):  # Whoever reads it will say what is wrong.
            states = []
        return Record(fields, reads, states)

    def is_up_to_date(self, writes: Paths, reads: Paths) -> bool:
        """Whether a run would make the same outputs. One without a record need only be newer."""
        try:
            outputs, inputs = [file_states([path]) for path in writes], file_states(reads)
            if not inputs or not all(any(state.size for state in files) for files in outputs):
                return False
            written = min(state.modified for files in outputs for state in files)
            if any(state.modified > written for state in inputs):
                return False
            records = [record for record in map(stored_record, writes) if record is not None]
            if not records:
                return True
            now = {"glimpse": _glimpse(reads, inputs)}
            if any(state.touched >= written for state in inputs):
                now["sha256"] = sha256(inputs)
            return all(self._agrees(record, now) for record in records)
        except (OSError, DictlearnError):
            return False

    def _agrees(self, record: dict[str, Any], inputs: dict[str, str]) -> bool:
        """The version is not compared, or an upgrade would redo a whole archive."""
        settings, read = record.get("settings"), record.get("input")
        return (
            record.get("command") == self.command
            and isinstance(settings, dict)
            and isinstance(read, dict)
            and inputs.items() <= read.items()
            and self.settings.items() <= (self.defaults | settings).items()
        )


def _glimpse(reads: Paths, states: list[FileState]) -> str:
    """Two datasets of one file are different inputs."""
    return glimpse(states) + "".join(map(part_of, reads))


@cache
def _shipped_sha256() -> str:
    return sha256(file_states(sorted(SHIPPED.glob("*.h5"))))
