"""Settings as Click options. Click only collects the text; the settings parse it."""

from dataclasses import Field
from typing import Any

import click
from click.shell_completion import CompletionItem

from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.fields import Choice, Number, file_name, file_names, name_of, switch


class Text(click.ParamType):
    """Text that completes as one of `words`, or else as a file name."""

    name = "text"

    def __init__(self, words: tuple[str, ...] | None = None) -> None:
        self.words = words

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        if self.words is None:
            return [CompletionItem(incomplete, type="file")]
        return [CompletionItem(word) for word in self.words if word.startswith(incomplete)]


def option_for(entry: Field[Any]) -> click.Option:
    """The flag of a setting. A switch also gets `--no-NAME`, to overrule a file."""
    name, parse, short = name_of(entry), entry.metadata["parse"], entry.metadata["short"]
    shorts = [f"-{short}"] if short else []
    if parse is switch:
        return click.Option([entry.name, *shorts, f"--{name}/--no-{name}"], default=None)
    words = parse.words if isinstance(parse, Choice) else () if isinstance(parse, Number) else None
    # Of a repeated flag Click keeps the last, which would silently drop a file.
    multiple = entry.metadata["names_file"]
    return click.Option([entry.name, *shorts, f"--{name}"], type=Text(words), multiple=multiple)


def only_file(name: str, given: tuple[str, ...]) -> str | None:
    """The value of a flag that takes one file. It may be repeated only with the same one."""
    first, *others = dict.fromkeys(given or [None])
    if others:
        raise SettingsError(f"--{name} takes one file, but has {first} and {others[0]}; give one")
    return first


def flag_value(entry: Field[Any], given: Any) -> Any:
    """What Click collected for a setting, as its parser takes it. None if the flag is absent."""
    if entry.metadata["parse"] is file_names:
        return given or None
    return only_file(name_of(entry), given) if entry.metadata["names_file"] else given


def help_row(entry: Field[Any], default: Any) -> tuple[str, str]:
    """The flag and its explanation, for `--help` and the manual."""
    name, short, text = name_of(entry), entry.metadata["short"], entry.metadata["help"]
    flag = f"-{short}, --{name}" if short else f"--{name}"
    if entry.metadata["parse"] is switch:
        if default:
            return f"{flag} / --no-{name}", f"{text} [default: on]"
        return f"{flag} / --no-{name}" if default is None else flag, text
    if isinstance(default, tuple):
        default = "x".join(map(str, default))
    return f"{flag} {_metavar(entry)}", text if default is None else f"{text} [default: {default}]"


def _metavar(entry: Field[Any]) -> str:
    parse = entry.metadata["parse"]
    if entry.metadata["metavar"]:
        return entry.metadata["metavar"]
    if isinstance(parse, Choice):
        return "|".join(parse.words)
    if isinstance(parse, Number):
        return "N" if parse.whole else "X"
    return "PATH" if parse in (file_name, file_names) else "VALUE"
