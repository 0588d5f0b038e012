"""Declaring a command from groups of settings, which give its flags, YAML keys and help."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, make_dataclass
from typing import Any

import click

from dictlearn_cli.cli.call import Call, as_tuple
from dictlearn_cli.cli.catalogue import FIRST_FLAGS
from dictlearn_cli.cli.options import Text, flag_value, help_row, only_file, option_for
from dictlearn_cli.cli.reporter import Reporter
from dictlearn_cli.io.ownership import releasing_claims
from dictlearn_cli.settings.errors import AllFailed, SettingsError
from dictlearn_cli.settings.fields import Settings, file_name, file_names, name_of, parsed, setting
from dictlearn_cli.settings.run import (
    ListSettings,
    OverwriteSettings,
    RunSettings,
)

SHORT_FLAGS = {"output": "o", "dictionary": "d"}
CONFIG_ROWS = [
    ("-c, --config FILE", "YAML settings, whose keys are the long flags. Flags overrule them."),
    ("--print-config", "Print the resolved settings as YAML, and stop."),
    ("-h, --help", "Show this help."),
]


@dataclass(frozen=True)
class File:
    """A flag that names a file, such as `--output`."""

    help: str
    default: str | None = None
    required: bool = False
    several: bool = False  # The flag may be repeated, and its value is a tuple.


IMAGE_OUTPUT = File(
    "A file for one image, a folder for several, or - for standard output.", required=True
)
PRIOR = File("A dictionary or tuned denoiser to use in place of the shipped one, or dct.")
INVALID_MASK = File(
    "An image whose non-zero pixels are left as they are and affect nothing; or a folder with a "
    "mask for each input, named like it."
)
MISSING_MASK = File(
    "An image whose non-zero pixels count as missing; or a folder with a mask for each input, "
    "named like it."
)


def command(
    usage: str,
    *,
    example: str,
    files: Mapping[str, File] | None = None,
    groups: Sequence[type[Settings]] = (),
    defaults: Mapping[str, Any] | None = None,
    inherits: bool = False,
) -> Callable[[Callable[[Call], None]], "Command"]:
    """Make a function of a `Call` into a command, named and described by that function.

    `usage` names the arguments, such as "REFERENCE IMAGE". "INPUT..." brings `--files-from`
    with it. `defaults` overrules, by YAML key, those of shared groups. A command that `inherits`
    settings from a dictionary calls `Call.inheriting` itself, before it does any work.
    """
    return lambda body: Command(body, usage, example, files or {}, groups, defaults or {}, inherits)


class Command(click.Command):
    """A Click command whose options are settings."""

    def __init__(
        self,
        body: Callable[[Call], None],
        usage: str,
        example: str,
        files: Mapping[str, File],
        groups: Sequence[type[Settings]],
        defaults: Mapping[str, Any],
        inherits: bool,
    ) -> None:
        self.body, self.usage, self.example = body, usage.split(), example
        self.files, self.inherits = files, inherits
        lists = [ListSettings] if "INPUT..." in self.usage else []
        writing = [OverwriteSettings] if "output" in files else []
        self.groups: list[type[Settings]] = [
            _file_group(files),
            *writing,
            *groups,
            *lists,
            RunSettings,
        ]
        self.entries = {name_of(entry): entry for group in self.groups for entry in fields(group)}
        self.defaults = {name: entry.default for name, entry in self.entries.items()}
        self.defaults |= {key.replace("_", "-"): value for key, value in defaults.items()}
        parameters = [
            # Click requires none, since `--print-config` and `--files-from` need none.
            *(
                click.Argument(
                    [_key(word)],
                    required=False,
                    nargs=-1 if "..." in word else 1,
                    type=Text(),
                    metavar=word,
                )
                for word in self.usage
            ),
            *(option_for(entry) for entry in self.entries.values()),
            click.Option(["-c", "--config"], type=Text(), multiple=True),
            click.Option(["--print-config"], is_flag=True),
        ]
        name = body.__name__.replace("_", "-")
        super().__init__(name, params=parameters, help=inspect.getdoc(body))
        self.allow_extra_args = True  # They get a message of our own.

    def invoke(self, ctx: click.Context) -> int:
        """Run the command, and return its exit status."""
        given = ctx.params
        typed: dict[str, Any] = {}  # the settings that the user gave, in YAML or as flags
        if (config := only_file("config", given["config"])) is not None:
            from dictlearn_cli.cli.config import configured_values

            typed = configured_values(config, str(self.name))
        for name, entry in self.entries.items():
            if (value := flag_value(entry, given[entry.name])) is not None:
                typed[name] = parsed(entry, value)
        arguments = {_key(word): given[_key(word)] for word in self.usage}
        settings = RunSettings.picked_from(typed)
        report = Reporter(settings, piping=typed.get("output") == "-")
        call = Call(self, arguments, typed, config, given["print_config"], report)
        if report.piping and settings.json and not call.printing_config:
            raise SettingsError("json and output - both need standard output; write to a file")
        if not call.printing_config:
            self._require(call, ctx.args)
        self._refuse_two_readers_of_stdin(call)
        if not self.inherits:
            call = call.inheriting({})
        with call.report.catching_notices(), releasing_claims(), suppress(AllFailed):
            self.body(call)
        return 1 if call.report.failures else 0

    def _refuse_two_readers_of_stdin(self, call: Call) -> None:
        paths = {"config": call.config, "files-from": call.typed.get("files-from")}
        paths |= {name: call.file(name) for name in self.files if name != "output"}
        readers = []
        for given in call.arguments.values():
            readers += ["an argument"] * as_tuple(given).count("-")
        for name, given in paths.items():
            readers += [f"--{name}"] * as_tuple(given).count("-")
        if len(readers) > 1:
            raise SettingsError(
                f"{readers[0]} and {readers[1]} are both standard input; give one of them as a file"
            )

    def _require(self, call: Call, extra: list[str]) -> None:
        example = f"for example: {self.example.splitlines()[0]}"
        for name, given in call.arguments.items():
            if given in (None, ()) and "files-from" not in call.typed:
                raise SettingsError(f"{name.upper()} is missing; {example}")
        if extra:
            raise SettingsError(f"{extra[0]} is one argument too many; {example}")
        for name, file in self.files.items():
            if file.required and call.file(name) is None:
                flag = f"-{SHORT_FLAGS[name]} (--{name})" if name in SHORT_FLAGS else f"--{name}"
                raise SettingsError(f"{flag} is missing; {example}")

    def help_sections(self, first: Sequence[str] = ()) -> dict[str, list[tuple[str, str]]]:
        """Rows of flag and explanation, under each heading. Those named `first` get their own."""

        def row(name: str) -> tuple[str, str]:
            return help_row(self.entries[name], self.defaults[name])

        sections = {"Most used": [row(name) for name in first if name in self.entries]}
        for group in self.groups:
            others = (name for name in map(name_of, fields(group)) if name not in first)
            sections.setdefault(_heading(group), []).extend(map(row, others))
        sections[_heading(RunSettings)] += CONFIG_ROWS
        return {heading: rows for heading, rows in sections.items() if rows}

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Example"):
            formatter.write("".join(f"  {line}\n" for line in self.example.splitlines()))
        first = [*self.files, "overwrite", *FIRST_FLAGS.get(str(self.name), ())]
        for heading, rows in self.help_sections(first).items():
            with formatter.section(heading):
                formatter.write_dl(rows, col_max=26)


def refuse_unused_patch_size(call: Call) -> None:
    """Refuse the flag, but not the YAML key, which a shared file may hold for `train`."""
    flagged = click.get_current_context().params["patch_size"] is not None
    if flagged and (call.file("dictionary") or ".h5").endswith(".h5"):
        raise SettingsError(
            "patch-size describes dct or the atoms of a .npy or .mat file, and would be ignored; "
            "leave it out, or train a dictionary of that size and give it as -d"
        )


def _key(word: str) -> str:
    return word.rstrip(".").lower()


def _heading(group: type[Settings]) -> str:
    return (group.__doc__ or group.__name__).splitlines()[0].rstrip(".")


def _file_group(files: Mapping[str, File]) -> type[Settings]:
    entries = []
    for name, file in files.items():
        parse = file_names if file.several else file_name
        entries.append(
            (name, str, setting(file.default, parse, file.help, short=SHORT_FLAGS.get(name)))
        )
    return make_dataclass(
        "Files", entries, bases=(Settings,), namespace={"__doc__": "Files"}, frozen=True
    )
