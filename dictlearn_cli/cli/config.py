"""`--config` and `--print-config`: which lines of a YAML file are meant for a command."""

import sys
from pathlib import Path
from typing import Any

from dictlearn_cli.cli.catalogue import COMMANDS, load_command, suggestion
from dictlearn_cli.settings.config import MAX_CONFIG_BYTES, ConfigLine, parse_config
from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.fields import parsed


def configured_values(file: str, command: str) -> dict[str, Any]:
    """Clean values by flag name. A command's own section overrules the top level."""
    own, values = load_command(command).entries, {}
    for line in sorted(_read(file), key=lambda line: line.section is not None):
        if line.section in (None, command) and line.key in own:
            try:
                values[line.key] = parsed(own[line.key], line.value)
            except SettingsError as error:
                raise SettingsError(f"{line.place}: {error}") from None
        else:
            _refuse_unknown(line)
    return {key: value for key, value in values.items() if value is not None}


def _read(file: str) -> list[ConfigLine]:
    try:
        if file == "-":
            content = sys.stdin.buffer.read(MAX_CONFIG_BYTES + 1)
        else:
            with Path(file).open("rb") as stream:
                content = stream.read(MAX_CONFIG_BYTES + 1)
    except OSError as error:
        raise SettingsError(f"{file}: {error.strerror}; give --config a YAML file") from None
    return parse_config(content, file)


def _refuse_unknown(line: ConfigLine) -> None:
    """A key may be meant for another command, but it must mean something to one."""
    if line.section is None and line.key in COMMANDS and line.value is None:
        return  # a section with every line commented out
    if line.section is not None and line.section not in COMMANDS:
        advice = suggestion(line.section, list(COMMANDS), "indent keys only under a command")
        raise SettingsError(f"{line.place}: {line.section} is not a command; {advice}")
    known: list[str] = []
    for command in [line.section] if line.section else COMMANDS:
        known += load_command(command).entries
        if line.key in known:
            return
    owner = f" of {line.section}" if line.section else ""
    keys = [key.replace("-", "_") for key in known]
    typed = line.key.replace("-", "_")
    advice = suggestion(typed, keys, "--print-config lists the keys")
    if typed in ("input", "inputs", "images"):
        advice = "name the inputs on the command line, or a list of them as files_from"
    raise SettingsError(f"{line.place}: {typed} is not a setting{owner}; {advice}")
