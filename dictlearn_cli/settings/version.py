"""The version of the installed program."""

from functools import cache

DISTRIBUTION = "dictlearn-cli"


@cache
def program_version() -> str:
    from importlib.metadata import version  # It is slow to import, and most runs do without.

    return version(DISTRIBUTION)
