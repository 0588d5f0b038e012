"""The record, inside an output, of how it was made; and from that, whether it is up to date.

A record holds no time and no path, so equal runs give equal bytes. Times only say how closely to
look: an input that was touched since its output was written is hashed whole, and any other
gets a partial hash, which is stored under the key `glimpse`.
"""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from dictlearn_cli.io.fingerprints import FileState, file_states, part_of, partial_hash, sha256
from dictlearn_cli.io.formats import format_of_name
from dictlearn_cli.io.ownership import state_of
from dictlearn_cli.io.provenance import record_and_seal
from dictlearn_cli.io.seal import State, has_broken_attributes, sealed_size
from dictlearn_cli.io.streams import first_bytes
from dictlearn_cli.io.truncation import PEEK_BYTES, is_cut_short
from dictlearn_cli.settings.errors import DictlearnError
from dictlearn_cli.settings.version import program_version
from dictlearn_cli.settings.warning import warn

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
        """Backdate the outputs if an input failed, or was replaced during the run.

        They would otherwise look up to date, since they are newer than all their inputs.
        """
        with suppress(OSError):  # A pipe, or a file that is gone.
            now = file_states(self.reads) if self.states else []
            changed = min(set(now) - set(self.states), default=None)
            if changed and sha256(now) != self.fields["input"]["sha256"]:
                warn("it changed while it was read; run again", changed.path)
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
    defaults: dict[str, Any]  # assumed for the settings that an older record lacks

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
            fields["input"] = {"sha256": sha256(states), "glimpse": _partial_hash(reads, states)}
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
            records = []
            for path, files in zip(writes, outputs, strict=True):
                record, seal = record_and_seal(path)
                if _is_incomplete(path, sum(state.size for state in files), record, seal):
                    return False
                records += [] if record is None else [record]
            if not records:
                return True
            now = {"glimpse": _partial_hash(reads, inputs)}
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


def _is_incomplete(path: Path | str, size: int, record: object, seal: str | None) -> bool:
    """Whether an output is cut short. One that has the length of its seal is not read again."""
    if seal is not None:  # The record of a `.nii.gz` has a blank one, and gzip's header the real.
        full_size = sealed_size(str(seal).encode()) or sealed_size(first_bytes(path, PEEK_BYTES))
        return size < (full_size or 0) and state_of(path) is State.CUT_SHORT
    if record is None and (part_of(path) or state_of(path) is State.CUT_SHORT):
        return True  # The file lacks that dataset, or it ends within its record.
    if record is None and has_broken_attributes(Path(path)):
        return True
    # Earlier releases put the record at the end of these, so one that has it is whole.
    return not (record and format_of_name(path) in ("png", "npy")) and is_cut_short(path)


def _partial_hash(reads: Paths, states: list[FileState]) -> str:
    """Two datasets of one file are different inputs."""
    return partial_hash(states) + "".join(map(part_of, reads))


@cache
def _shipped_sha256() -> str:
    return sha256(file_states(sorted(SHIPPED.glob("*.h5"))))
