"""Settings of how a command runs, none of which changes the content of an output."""

from dataclasses import dataclass
from typing import Any

from dictlearn_cli.settings.fields import Number, Settings, file_name, setting, switch


def shard(value: Any) -> str:
    """`I/N`. Part N is part 0, so job arrays may count from 0 or from 1."""
    index, _, count = (part.strip() for part in str(value).partition("/"))
    if not (index.isdecimal() and count.isdecimal() and max(int(index), 1) <= int(count)):
        raise ValueError("I/N with I at most N, such as 1/4")
    return f"{int(index)}/{int(count)}"


class _Unrecorded(Settings):
    """A group that is left out of the provenance record."""

    shapes_outputs = False


@dataclass(frozen=True)
class RunSettings(_Unrecorded):
    """On every command"""

    threads: int | None = setting(
        None,
        Number(1, 4096, whole=True),
        "The one cap on all threads. By default, the CPUs this process may use.",
    )
    json: bool = setting(False, switch, "Print one JSON object per result.")
    quiet: bool = setting(
        False,
        switch,
        "Print only errors, and the names of images that are passed over.",
        short="q",
    )
    verbose: bool = setting(False, switch, "Print more detail.", short="v")


@dataclass(frozen=True)
class ListSettings(_Unrecorded):
    """Lists of inputs"""

    files_from: str | None = setting(
        None, file_name, "Read more inputs from this list, one a line; - is standard input."
    )
    null: bool = setting(False, switch, "The list is separated by NUL characters.", short="0")


@dataclass(frozen=True)
class OverwriteSettings(_Unrecorded):
    """Files"""

    overwrite: bool = setting(
        False,
        switch,
        "Also replace a file that dictlearn did not write, or that was changed since. "
        "Never an input.",
    )


@dataclass(frozen=True)
class BatchSettings(_Unrecorded):
    """Batch jobs"""

    skip_existing: bool = setting(
        False, switch, "Pass over inputs whose output is up to date: same contents, same settings."
    )
    shard: str | None = setting(
        None, shard, "Do only part I of N, for job arrays. Count from 1 or from 0.", metavar="I/N"
    )
    dry_run: bool = setting(False, switch, "Print the paths that would be written, and stop.")


@dataclass(frozen=True)
class ClusterSettings(_Unrecorded):
    """Cluster"""

    scheduler: str | None = setting(
        None,
        file_name,
        "Run on a Dask cluster: the scheduler's address, or its scheduler file.",
        metavar="ADDRESS",
    )
