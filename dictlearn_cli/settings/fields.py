"""Declaring a setting once, for its flag, its YAML key, its help and the Python functions.

A group of settings is a frozen dataclass derived from `Settings`. Building one parses and checks
every value, whether it arrives as typed text or as a Python object, so a group that exists is
valid. The first line of its docstring is its heading in `--help`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any

from dictlearn_cli.errors import SettingsError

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


def setting(default: Any, parse: Parser, help: str, *, name: str | None = None) -> Any:
    """Declare a field. `name` is its flag and key, where that differs from the attribute.

    A default of None means "not given", and only such a setting accepts None.
    """
    return field(default=default, metadata={"parse": parse, "help": help, "name": name})


@dataclass(frozen=True)
class Settings:
    """The base of every group of settings."""

    def __post_init__(self) -> None:
        for entry in fields(self):
            value = getattr(self, entry.name)
            if value is None and entry.default is None:
                continue
            try:
                object.__setattr__(self, entry.name, entry.metadata["parse"](value))
            except ValueError as expected:
                name = entry.metadata["name"] or entry.name.replace("_", "-")
                raise SettingsError(f"{name} is {value!r}, but must be {expected}") from None
        self.check()

    def check(self) -> None:
        """Raise `SettingsError` if values that are valid alone contradict each other."""
