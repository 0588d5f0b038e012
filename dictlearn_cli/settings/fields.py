"""Declaring a setting once, for its flag, its YAML key, its help and the Python functions.

A group of settings is a frozen dataclass derived from `Settings`. Building one parses and checks
every value, whether it arrives as typed text or as a Python object, so a group that exists is
valid. The first line of its docstring is its heading in `--help`.
"""

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import Field, dataclass, field, fields
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

from dictlearn_cli.settings.errors import SettingsError

# A parser returns the clean value, or raises ValueError with what it expected.
Parser = Callable[[Any], Any]


@dataclass(frozen=True)
class Number:
    """A finite number in a range, whose ends are included unless marked open."""

    low: float = 0
    high: float = math.inf
    open_low: bool = False
    open_high: bool = False
    whole: bool = False

    def __call__(self, value: Any) -> float:
        try:
            number = math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        above = number > self.low if self.open_low else number >= self.low
        below = number < self.high if self.open_high else number <= self.high
        if not (above and below and math.isfinite(number)) or (self.whole and number % 1):
            raise ValueError(str(self))
        if self.whole:
            # Digits are read directly, since a float would round a long seed.
            return int(value) if str(value).strip().isdecimal() else int(number)
        return number

    def __str__(self) -> str:
        kind = "a whole number" if self.whole else "a number"
        if self.high == math.inf:
            return f"{kind} above {self.low}" if self.open_low else f"{kind} of {self.low} or more"
        opening, closing = "(" if self.open_low else "[", ")" if self.open_high else "]"
        return f"{kind} in {opening}{self.low}, {self.high}{closing}"


COUNT = Number(1, whole=True)
POSITIVE = Number(0, open_low=True)


@dataclass(frozen=True)
class Choice:
    """One of a few words, in any letter case and with `_` for `-`."""

    words: tuple[str, ...]

    def __call__(self, value: Any) -> str:
        word = str(value).strip().lower().replace("_", "-")
        if word not in self.words:
            raise ValueError("one of " + ", ".join(self.words))
        return word


def switch(value: Any) -> bool:
    """On or off, as people write it."""
    word = str(value).strip().lower()
    if word in ("true", "yes", "on", "1"):
        return True
    if word in ("false", "no", "off", "0"):
        return False
    raise ValueError("true or false")


def file_name(value: Any) -> str:
    """A path, or `-`. No shell has expanded the `~` in a YAML file, so that happens here."""
    if not isinstance(value, str | os.PathLike) or not os.fspath(value) or "\0" in str(value):
        raise ValueError("a path")
    try:
        os.fsencode(value)  # A YAML file can hold letters that the locale's file names cannot.
    except UnicodeEncodeError as error:
        raise ValueError(f"a path in {error.encoding}, this locale's encoding") from None
    return os.path.expanduser(value)  # noqa: PTH111  (Path would drop a trailing slash)


def file_names(value: Any) -> tuple[str, ...]:
    """One path, or a list of them."""
    several = isinstance(value, list | tuple) and value
    return tuple(map(file_name, value if several else [value]))


def names_dct(dictionary: object) -> bool:
    """Whether `-d` asks for the built-in cosine dictionary. A file of that name comes first."""
    is_word = isinstance(dictionary, str) and dictionary.strip().lower() == "dct"
    return is_word and not Path(str(dictionary)).is_file()


@dataclass(frozen=True)
class WordOrFile:
    """One of a few words, or else a path."""

    words: tuple[str, ...]

    def __call__(self, value: Any) -> str:
        word = str(value).strip().lower()
        return word if word in self.words else file_name(value)


def setting(
    default: Any,
    parse: Parser,
    help: str,
    *,
    name: str | None = None,
    short: str | None = None,
    metavar: str | None = None,
    names_file: bool = False,
) -> Any:
    """Declare a field. `name` is its flag and key, where that differs from the attribute.

    A default of None means "not given", and only such a setting accepts None. `short` is the
    letter of a one-dash flag, and `metavar` stands for the value in `--help`. `names_file` marks
    a parser of the caller's own whose value may be a path.
    """
    metadata = {"parse": parse, "help": help, "name": name, "short": short, "metavar": metavar}
    names_file = names_file or parse in (file_name, file_names) or isinstance(parse, WordOrFile)
    return field(default=default, metadata=metadata | {"names_file": names_file})


def name_of(entry: Field[Any]) -> str:
    """The long flag of a setting, without its dashes."""
    return entry.metadata["name"] or entry.name.replace("_", "-")


def parsed(entry: Field[Any], value: Any) -> Any:
    """The clean value of one setting."""
    if value is None and entry.default is None:
        return None
    try:
        return entry.metadata["parse"](value)
    except ValueError as expected:
        shown = "empty" if value is None else repr(value)
        raise SettingsError(f"{name_of(entry)} is {shown}, but must be {expected}") from None


@dataclass(frozen=True)
class Settings:
    """The base of every group of settings."""

    shapes_outputs: ClassVar[bool] = True  # If so, it is part of their provenance record.

    def __post_init__(self) -> None:
        for entry in fields(self):
            object.__setattr__(self, entry.name, parsed(entry, getattr(self, entry.name)))
        self.check()

    @classmethod
    def picked_from(cls, values: Mapping[str, Any]) -> Self:
        """The group of those `values` that are named as its attributes."""
        names = (entry.name for entry in fields(cls))
        return cls(**{name: values[name] for name in names if name in values})

    def check(self) -> None:
        """Raise `SettingsError` if values that are valid alone contradict each other."""

    def as_config(self) -> dict[str, Any]:
        """The values under their YAML keys."""
        return {
            name_of(entry).replace("-", "_"): getattr(self, entry.name) for entry in fields(self)
        }


Group = TypeVar("Group", bound=Settings)
