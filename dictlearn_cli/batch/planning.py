"""Deciding, before any work, which input becomes which output. Nothing here opens a file."""

import os
import sys
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from dictlearn_cli.io.discovery import Input
from dictlearn_cli.io.fingerprints import file_of, part_of
from dictlearn_cli.io.formats import format_of_name, is_zarr, output_name, with_part
from dictlearn_cli.io.side_files import SideFile, can_have_side_files
from dictlearn_cli.io.streams import is_standard_stream
from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.warning import warn

Item = TypeVar("Item")

# By default, Windows and macOS take `A.png` and `a.png` for one file.
IGNORES_CASE = sys.platform in ("win32", "darwin")


@dataclass(frozen=True)
class Job:
    """One image to rewrite. A mask is read by `inpaint` and written by `degrade`."""

    source: Path
    target: Path
    name: str  # relative to the folder that was searched
    mask_source: Path | None = None
    mask_target: Path | None = None
    frames: tuple["Job", ...] = ()  # of a sequence, whose other fields are those of the first
    side_files: tuple[SideFile, ...] = ()  # of the source

    @property
    def files(self) -> Sequence["Job"]:
        """A job for each file: itself, or the frames of a sequence."""
        return self.frames or (self,)

    @property
    def masks_read(self) -> list[Path]:
        """None, one for the whole image, or one for each frame."""
        masks = [file.mask_source for file in self.files if file.mask_source]
        return masks if len(set(masks)) > 1 else masks[:1]

    @property
    def masks_written(self) -> list[Path]:
        """None, one for the whole image, or one for each frame."""
        return [file.mask_target for file in self.files if file.mask_target]

    @property
    def side_files_written(self) -> dict[Path, SideFile]:
        """By their targets. An output in the input's folder may share one, such as `a.prj`."""
        return {
            target: side
            for file in self.files
            for side in file.side_files
            if can_have_side_files(file.target)
            and _location(target := side.beside(file.target)) != _location(side.source)
        }

    @property
    def reads(self) -> list[Path]:
        sides = [side.source for file in self.files for side in file.side_files]
        return [file.source for file in self.files] + self.masks_read + sides

    @property
    def writes(self) -> list[Path]:
        return [file.target for file in self.files] + self.masks_written

    def absolute(self) -> "Job":
        """The same job for a process with another working directory."""
        paths = {key: at.absolute() for key, at in vars(self).items() if isinstance(at, Path)}
        frames = tuple(frame.absolute() for frame in self.frames)
        sides = tuple(side._replace(source=side.source.absolute()) for side in self.side_files)
        return replace(self, frames=frames, side_files=sides, **paths)  # type: ignore[arg-type]

    def as_typed(self, message: str) -> str:
        """Replace the absolute paths in a worker's message with those that the user typed."""
        for path in self.reads + self.writes:
            message = message.replace(str(path.absolute()), str(path))
        return message


def as_sequence(frames: Sequence[Job]) -> Job:
    """One job that reads these files, in this order, as one stack, and writes each as its own."""
    return replace(frames[0], frames=tuple(frames))


def renamed(job: Job, format: str | None) -> Job:
    """A job of a mirrored tree, with the name that its output takes in `format`."""
    name = output_name(job.name, format)
    if name == job.name and not job.frames:
        return job
    folder = job.target.parents[len(Path(job.name).parts) - 1]
    frames = tuple(renamed(frame, format) for frame in job.frames)
    return replace(job, target=folder / name, frames=frames)


def names_folder(output: str, *, several: bool) -> bool:
    """Whether `output` is a folder. `several` says that the inputs are a list or a folder."""
    if is_standard_stream(output) or format_of_name(output) == "zarr":
        return False
    if output.endswith(("/", os.sep)) or Path(output).is_dir():
        return True
    return several and not format_of_name(output)


def plan_jobs(inputs: Sequence[Input], output: str, *, mirror: bool) -> list[Job]:
    """A job per input: into a mirrored tree below `output`, or else to that one file.

    The images of one container each add their name to that file's: `out-0.tif`, `out-1.tif`.
    """
    folder = Path(output)
    if not mirror:
        if len(inputs) > 1 and of_one_container(inputs) and not is_standard_stream(output):
            first = with_part(output, part_of(inputs[0].name))
            words = f"it holds {len(inputs)} images, so {output} is written as {first} and so on"
            warn(words, file_of(inputs[0].path), kind="numbered outputs")
            return [
                Job(path, Path(with_part(output, part_of(name))), name) for path, name in inputs
            ]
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


def of_one_container(inputs: Sequence[Input | Job]) -> bool:
    """Whether these are all images of the same file."""
    names = [one.name for one in inputs]
    return all(map(part_of, names)) and len(set(map(file_of, names))) == 1


def refuse_collisions(jobs: Sequence[Job]) -> None:
    """Refuse a plan in which two inputs would be written to one output."""
    sources: dict[str, Path] = {}
    for job in (file for whole in jobs for file in whole.files):
        for target in job.writes:
            key = _location(target)
            if sources.get(key) == job.source and target == job.mask_target:
                raise SettingsError(f"{target} would be both an output and its mask; rename one")
            if key in sources:
                raise SettingsError(
                    f"{sources[key]} and {job.source} would both be written to {target}; "
                    "rename one, or run them apart"
                )
            sources[key] = job.source
        for target, side in job.side_files_written.items():  # `a.png` and `a.tif` may share one.
            if (other := sources.setdefault(_location(target), side.source)) != side.source:
                raise SettingsError(
                    f"{other} and {side.source} would both be written to {target}; run them apart"
                )


def refuse_overwriting(outputs: Iterable[Path | str], inputs: Iterable[Path | str | None]) -> None:
    """Refuse an output that is an input, under any name or link, even with `--overwrite`."""
    outputs, inputs = list(outputs), [path for path in inputs if path is not None]
    # A Zarr is a folder, so one path may be a part of the other.
    for wholes, parts in ((inputs, outputs), (outputs, inputs)):
        zarrs = {file_of(path) for path in wholes if format_of_name(path) == "zarr"}
        folders = {Path(path).resolve(): path for path in zarrs if is_zarr(path)}
        for path in parts if folders else ():
            for folder in folders.keys() & Path(path).resolve().parents:
                raise SettingsError(f"{path} is a part of {folders[folder]}; name another output")
    existing = {identity: path for path in outputs if (identity := _identity(path))}
    for path in inputs if existing else ():
        if path is not None and (identity := _identity(path)) in existing:
            raise SettingsError(
                f"output {existing[identity]} would overwrite the input {path}; name another output"
            )


def input_only_folders(inputs: Iterable[Input], output: Path | str) -> set[Path]:
    """The folders that hold inputs and not their output, up to those that were searched.

    They limit the output's permissions: whoever cannot enter them cannot read the inputs, and so
    must not be able to read the output.
    """
    folders: set[Path] = set()
    for found in inputs:
        if not is_standard_stream(found.path):
            depth = len(Path(file_of(found.name)).parts)
            folders.update(Path(file_of(found.path)).absolute().parents[:depth])
    return folders - set(Path(output).absolute().parents)


def take_shard(items: Sequence[Item], shard: str | None) -> list[Item]:
    """Every Nth item. Shards are cut before skipping, so they do not shift as outputs appear."""
    index, count = map(int, (shard or "1/1").split("/"))
    return list(items[(index - 1) % count :: count])


def _location(path: Path | str) -> str:
    location = os.path.abspath(file_of(path))  # noqa: PTH100  (this also removes any `..`)
    return location.casefold() if IGNORES_CASE else location


def _identity(path: Path | str) -> Hashable:
    """What two names of one file have in common; None if there is no such file."""
    try:
        status = None if is_standard_stream(path) else os.stat(file_of(path))  # noqa: PTH116  (quicker)
    except OSError:
        return None
    # Some network drives number no files.
    return status and (status.st_dev, status.st_ino or _location(os.path.realpath(path)))
