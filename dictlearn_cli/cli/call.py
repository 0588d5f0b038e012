"""One run of a command: what was typed, what that resolves to, and where to report."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import Field, dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import click

from dictlearn_cli.batch.provenance import Provenance
from dictlearn_cli.batch.run import Run
from dictlearn_cli.batch.selection import InputNames
from dictlearn_cli.cli.reporter import Reporter
from dictlearn_cli.compute.parallel import thread_count
from dictlearn_cli.io.discovery import find_inputs
from dictlearn_cli.io.fingerprints import file_states, part_of, sha256
from dictlearn_cli.settings.fields import Group, Settings, file_name, name_of, names_dct
from dictlearn_cli.settings.run import (
    BatchSettings,
    ClusterSettings,
    ListSettings,
    OverwriteSettings,
)

# Left out of the provenance record, since they do not change what an output holds.
NOT_RECORDED = (
    "output",
    "table",
    "max-pixels",
    "device",
    "resume",
    "checkpoint",
    "checkpoint-every",
)
# Left out by the commands that write images, where each job records its own mask as an input.
MASKS = ("mask", "save-mask")


class Declaration(Protocol):
    """The parts of a `Command` that a call needs."""

    name: str | None
    groups: list[type[Settings]]
    entries: dict[str, Field[Any]]  # by flag name
    defaults: dict[str, Any]

    @property
    def files(self) -> Mapping[str, object]: ...


@dataclass(frozen=True)
class Call:
    """A command as it was called. Its settings resolve as: defaults < stored < YAML < flags."""

    command: Declaration
    arguments: dict[str, Any]  # by lower-case name; a tuple where the usage has "..."
    typed: dict[str, Any]  # clean values from YAML and flags alone, by flag name
    config: str | None
    printing_config: bool
    report: Reporter
    stored: Mapping[str, Any] = field(default_factory=dict)  # by a dictionary or a checkpoint

    def settings(self, group: type[Group]) -> Group:
        """One group of settings, resolved. Those that the command lacks have their defaults."""
        names = {entry.name: name_of(entry) for entry in fields(group)}
        offered = {key: name for key, name in names.items() if name in self.command.entries}
        return group(**{key: self._value(name) for key, name in offered.items()})

    @cached_property
    def run(self) -> Run:
        """What every task needs."""
        scheduler, batch = self.settings(ClusterSettings).scheduler, self.settings(BatchSettings)
        return Run(
            self.output,
            thread_count(self.report.settings.threads),
            scheduler,
            self._provenance(),
            self.report,
            batch,
            self.reads,
            self.settings(OverwriteSettings).overwrite,
        )

    @property
    def inputs(self) -> InputNames:
        """`INPUT...` and `--files-from`."""
        return InputNames(self.arguments["input"], self.settings(ListSettings), self.output)

    def file(self, name: str) -> Any:
        """The text given for one of the command's `files`; None for an optional one left out."""
        return self._value(name)

    @property
    def output(self) -> str:
        """`-o` as typed, so `-` and a trailing slash are still there."""
        return self.file("output")

    @property
    def reads(self) -> tuple[str, ...]:
        """The files, beside the arguments, that must not be overwritten."""
        paths = self.config, self._value("files-from"), *as_tuple(self._value("dictionary"))
        return tuple(path for path in paths if path is not None and not names_dct(path))

    def _provenance(self) -> Provenance:
        """The command and the settings that shape its outputs."""
        left_out = NOT_RECORDED + (MASKS if "format" in self.command.entries else ())
        shaping = {
            name: entry
            for group in self.command.groups
            for entry in fields(group)
            if group.shapes_outputs and (name := name_of(entry)) not in left_out
        }
        settings = {name: _recorded(entry, self._value(name)) for name, entry in shaping.items()}
        defaults = {name: self.command.defaults[name] for name in shaping}
        return Provenance(str(self.command.name), _as_json(settings), _as_json(defaults))

    def inheriting(self, stored: Mapping[str, Any]) -> "Call":
        """This call, with the settings that a file stored, by YAML key, over the defaults.

        All settings are then known, so this is where they are checked against each other, and
        where `--print-config` ends the run.
        """
        call = replace(self, stored={key.replace("_", "-"): value for key, value in stored.items()})
        groups = [call.settings(group) for group in self.command.groups]
        if self.printing_config:
            self._print_config(groups)
            raise click.exceptions.Exit
        return call

    def _value(self, name: str) -> Any:
        for layer in (self.typed, self.stored, self.command.defaults):
            if name in layer:
                return layer[name]
        return None

    def _print_config(self, groups: list[Settings]) -> None:
        values = {key: value for group in groups for key, value in group.as_config().items()}
        # Paths go under the command's name, or the file would send every command to one output.
        paths = {key: values.pop(key) for key in self.command.files}
        values |= {self.command.name or "": paths} if paths else {}
        if self.report.settings.json:
            self.report.write_json(values)
        else:
            import yaml

            text = yaml.safe_dump(values, sort_keys=False, allow_unicode=True, encoding="utf-8")
            self.report.write(text)


def as_tuple(given: Any) -> tuple[Any, ...]:
    """The values of an argument or a flag, whether it takes one or several."""
    return given if isinstance(given, tuple) else (given,)


def _recorded(entry: Field[Any], value: Any) -> Any:
    """A setting that names a file, such as a dictionary, is recorded as the hash of that file."""
    parse = entry.metadata["parse"]
    if isinstance(value, tuple):
        return [_recorded(entry, one) for one in value]
    if entry.name == "dictionary" and names_dct(value):
        return "dct"
    if isinstance(value, str) and value not in getattr(parse, "words", ()):
        with suppress(OSError, ValueError):  # It is no file, or its reader will say what is wrong.
            if parse is file_name and Path(value).is_dir():
                return sha256(file_states([found.path for found in find_inputs([value])]))
            return sha256(file_states([value], pipes=True)) + part_of(value)
    return value


def _as_json(values: dict[str, Any]) -> dict[str, Any]:
    """With YAML keys and JSON types, so as to compare equal to a record that is read back."""
    return json.loads(json.dumps({name.replace("-", "_"): value for name, value in values.items()}))
