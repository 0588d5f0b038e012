"""`--config` and `--print-config`: which lines of a YAML file are meant for a command."""

import sys
from pathlib import Path
from typing import Any

import yaml

from dictlearn_cli.cli.catalogue import COMMANDS, load_command, suggestion
from dictlearn_cli.settings.config import MAX_CONFIG_BYTES, Entry, parse_config
from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.fields import parsed


def configured_values(file: str, command: str) -> dict[str, Any]:
    """Clean values by flag name. A command's own section overrules the top level."""
    own = load_command(command).entries
    values = {}
    for entry in sorted(_read(file), key=lambda entry: entry.section is not None):
        if entry.section in (None, command) and entry.key in own:
            try:
                values[entry.key] = parsed(own[entry.key], entry.value)
            except SettingsError as error:
                raise SettingsError(f"{entry.place}: {error}") from None
        else:
            _refuse_unknown(entry)
    return {key: value for key, value in values.items() if value is not None}


def format_config(values: dict[str, Any]) -> bytes:
    """Settings as YAML."""
    return yaml.safe_dump(values, sort_keys=False, allow_unicode=True, encoding="utf-8")


def _read(file: str) -> list[Entry]:
    try:
        if file == "-":
            content = sys.stdin.buffer.read(MAX_CONFIG_BYTES + 1)
        else:
            with Path(file).open("rb") as stream:
                content = stream.read(MAX_CONFIG_BYTES + 1)
    except OSError as error:
        raise SettingsError(f"{file}: {error.strerror}; give --config a YAML file") from None
    return parse_config(content, file)


def _refuse_unknown(entry: Entry) -> None:
    """A key may be meant for another command, but it must mean something to one."""
    if entry.section is None and entry.key in COMMANDS and entry.value is None:
        return  # a section with every line commented out
    if entry.section is not None and entry.section not in COMMANDS:
        advice = suggestion(entry.section, list(COMMANDS), "indent keys only under a command")
        raise SettingsError(f"{entry.place}: {entry.section} is not a command; {advice}")
    known: list[str] = []
    for command in [entry.section] if entry.section else COMMANDS:
        known += load_command(command).entries
        if entry.key in known:
            return
    owner = f" of {entry.section}" if entry.section else ""
    keys = [key.replace("-", "_") for key in known]
    typed = entry.key.replace("-", "_")
    advice = suggestion(typed, keys, "--print-config lists the keys")
    if typed in ("input", "inputs", "images"):
        advice = "name the inputs on the command line, or a list of them as files_from"
    raise SettingsError(f"{entry.place}: {typed} is not a setting{owner}; {advice}")
