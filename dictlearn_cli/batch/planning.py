"""Deciding, before any work, which input becomes which output. Nothing here opens a file."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from dictlearn_cli.io.discovery import Input
from dictlearn_cli.io.formats import format_of_name
from dictlearn_cli.io.streams import is_standard_stream
from dictlearn_cli.settings.errors import SettingsError

Item = TypeVar("Item")


@dataclass(frozen=True)
class Job:
    """One image to rewrite. A mask is read by `inpaint` and written by `degrade`."""

    source: Path
    target: Path
    name: str  # relative to the folder that was searched
    mask_source: Path | None = None
    mask_target: Path | None = None

    @property
    def reads(self) -> list[Path]:
        return [self.source, self.mask_source] if self.mask_source else [self.source]

    @property
    def writes(self) -> list[Path]:
        return [self.target, self.mask_target] if self.mask_target else [self.target]

    def absolute(self) -> "Job":
        """The same job for a process with another working directory."""
        paths = {key: at.absolute() for key, at in vars(self).items() if isinstance(at, Path)}
        return replace(self, **paths)  # type: ignore[arg-type]

    def as_typed(self, message: str) -> str:
        """A message about the absolute job, with the paths of this one."""
        for path in self.reads + self.writes:
            message = message.replace(str(path.absolute()), str(path))
        return message


def names_folder(output: str, *, several: bool) -> bool:
    """Whether `output` is a folder. `several` says that the inputs are, or may come to be, many."""
    if is_standard_stream(output):
        return False
    return output.endswith("/") or Path(output).is_dir() or (several and not format_of_name(output))


def plan_jobs(inputs: Sequence[Input], output: str, *, mirror: bool) -> list[Job]:
    """A job per input: into a mirrored tree below `output`, or else to that one file."""
    folder = Path(output)
    if not mirror:
        if len(inputs) > 1:
            raise SettingsError(
                f"output {output} takes one image, but there are {len(inputs)}; name a folder"
            )
        return [Job(found.path, folder, found.name) for found in inputs]
    if folder.exists() and not folder.is_dir():
        raise SettingsError(f"output {output} is a file, but a folder is needed; name another")
    if any(is_standard_stream(found.path) for found in inputs):
        raise SettingsError("standard input has no name to take in a folder; name an output file")
    return [Job(found.path, folder / found.name, found.name) for found in inputs]


def refuse_collisions(jobs: Sequence[Job]) -> None:
    """Two inputs never map to one output."""
    sources: dict[str, Path] = {}
    for job in jobs:
        for target in job.writes:
            key = os.path.abspath(target)  # noqa: PTH100  (this also removes any `..`)
            if key in sources:
                raise SettingsError(
                    f"{sources[key]} and {job.source} would both be written to {target}; "
                    "rename one, or run them apart"
                )
            sources[key] = job.source


def refuse_overwriting(outputs: Iterable[Path | str], inputs: Iterable[Path | str | None]) -> None:
    """An input is never overwritten, under whatever name or link it is reached."""
    existing = {(at.st_dev, at.st_ino): path for path in outputs if (at := _status(path))}
    for path in inputs if existing else ():
        if path is not None and (at := _status(path)) and (at.st_dev, at.st_ino) in existing:
            raise SettingsError(
                f"output {existing[at.st_dev, at.st_ino]} would overwrite the input {path}; "
                "name another output"
            )


def is_up_to_date(outputs: Iterable[Path | str], inputs: Iterable[Path | str]) -> bool:
    """Whether every output exists and no input is newer than any, as `make` would judge."""
    written, read = (
        [at.st_mtime_ns if (at := _status(path)) else None for path in paths]
        for paths in (outputs, inputs)
    )
    return all(
        old is not None and new is not None and old <= new for new in written for old in read
    )


def take_shard(items: Sequence[Item], shard: str | None) -> list[Item]:
    """Every Nth item. Shards are cut before skipping, so they do not shift as outputs appear."""
    index, count = map(int, (shard or "1/1").split("/"))
    return list(items[(index - 1) % count :: count])


def _status(path: Path | str) -> os.stat_result | None:
    try:
        return None if is_standard_stream(path) else os.stat(path)  # noqa: PTH116  (quicker)
    except OSError:
        return None
