"""Finding the input files, and the name that each has in a mirrored output folder."""

import codecs
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from dictlearn_cli.io.containers import image_names
from dictlearn_cli.io.formats import (
    is_zarr,
    listed_formats,
    missing_extra,
    split_dataset,
)
from dictlearn_cli.io.passed_over import format_to_take, reason_to_name
from dictlearn_cli.io.streams import input_name, is_standard_stream, readable_path, unreadable
from dictlearn_cli.settings.errors import NoInputs, SettingsError
from dictlearn_cli.settings.warning import PassedOver, warn

# Folders that operating systems and network drives fill with thumbnails and deleted files.
SYSTEM_FOLDERS = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "#recycle", "lost+found"})

Identity = tuple[int, int] | None  # of a file, under whatever name


class Input(NamedTuple):
    """A file to read, and its relative name, with `/` between folders."""

    path: Path
    name: str


def find_inputs(
    arguments: Sequence[Path | str],
    *,
    files_from: Path | str | None = None,
    null: bool = False,
    exclude: Path | str | None = None,
    suffixes: tuple[str, ...] | None = None,
) -> list[Input]:
    """Expand files, folders and a list of either, in order, taking each path once.

    A file that is named is taken whatever it is, even if missing, so that it fails alone when it
    is opened. Folders are searched for images, or for `suffixes`, leaving out the output `exclude`.
    A container gives an input for each of its images. Finding nothing is an error, unless the only
    source is an empty list.
    """
    excluded = _identity(exclude) if exclude is not None else None
    search = _Search(excluded, suffixes)
    named = _unique([found for path in arguments for found in search.expand(Path(path))])
    if len({found.name for found in named}) < len(named):
        named = _named_from_common_folder([found.path for found in named])
    entries = [] if files_from is None else read_file_list(files_from, null=null)
    listed = [found.path for path in entries for found in search.expand(path)]
    inputs = _unique(named + _named_as_listed(listed))
    if not inputs and (folders := [*arguments, *entries]):
        if suffixes:
            raise NoInputs(f"{folders[0]}: no {' or '.join(suffixes)} files found")
        raise NoInputs(f"{folders[0]}: no images found; the formats are {listed_formats('and')}")
    return inputs if suffixes else _unique([one for found in inputs for one in _images_in(found)])


def _images_in(found: Input) -> list[Input]:
    names = [] if is_standard_stream(found.path) else image_names(found.path)
    parts = [Input(Path(f"{found.path}:/{name}"), f"{found.name}:/{name}") for name in names]
    return parts or [found]


def read_file_list(path: Path | str, *, null: bool = False) -> list[Path]:
    """The paths in a list: one a line, or separated by NUL."""
    try:
        contents = readable_path(path).read_bytes()
    except OSError as error:
        raise unreadable(path, error) from None
    if contents.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # As PowerShell writes.
        contents = os.fsencode(contents.decode("utf-16", "replace"))
    contents = contents.removeprefix(codecs.BOM_UTF8)
    if not null and b"\0" in contents:
        raise SettingsError(f"{input_name(path)}: the list has NUL characters; add -0")
    entries = contents.split(b"\0") if null else contents.splitlines()
    return [Path(os.fsdecode(entry)) for entry in entries if entry.strip()]


def _identity(path: Path | str) -> Identity:
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


class _Search:
    """Walks folders, and names the images that it has to pass over."""

    def __init__(self, excluded: Identity, suffixes: tuple[str, ...] | None) -> None:
        self._excluded, self._suffixes = excluded, suffixes

    def expand(self, path: Path) -> Iterator[Input]:
        is_folder = os.path.isdir(path) and not is_standard_stream(path)  # noqa: PTH112  (never raises)
        if is_folder and not is_zarr(path):
            yield from self._walk(path, "", {self._excluded, _identity(path)})
        else:
            file, dataset = split_dataset(path)
            yield Input(path, f"{file.name}:{dataset}" if dataset else path.name)

    def _walk(self, folder: Path, prefix: str, visited: set[Identity]) -> Iterator[Input]:
        try:
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError:
            yield Input(folder, prefix.rstrip("/") or folder.name)  # Opening it reports the cause.
            return
        for entry in entries:
            if entry.name.startswith(".") or entry.name in SYSTEM_FOLDERS:
                continue
            path = folder / entry.name
            if entry.is_symlink() and _identity(path) is None:
                # It may stand for a whole disk that is not mounted. Opening it reports the cause.
                yield Input(path, prefix + entry.name)
                continue
            is_folder, is_file = entry.is_dir(), entry.is_file()
            if is_folder and (identity := _identity(entry.path)) not in visited:
                # A link to a folder that is searched anyway must not claim its files' names.
                if entry.is_symlink() and _leads_inside(path, prefix):
                    continue
                visited.add(identity)
                if not is_zarr(entry.path):
                    yield from self._walk(path, f"{prefix}{entry.name}/", visited)
                elif self._takes(path, "zarr"):
                    yield Input(path, prefix + entry.name)
            elif is_file and self._takes(path, format_to_take(path)):
                yield Input(path, prefix + entry.name)

    def _takes(self, path: Path, format: str | None) -> bool:
        if self._suffixes:
            return path.name.lower().endswith(self._suffixes)
        if format is None:
            if reason := reason_to_name(path):
                warn(reason, path, category=PassedOver)
            return False
        if advice := missing_extra(format):
            warn(f"passed over, as {advice}", path, category=PassedOver)
        return advice is None


def _leads_inside(link: Path, prefix: str) -> bool:
    """Whether a link leads into the folder being searched, or loops back to one above it."""
    root, target = link.parents[prefix.count("/")].resolve(), link.resolve()
    return target.is_relative_to(root) or root.is_relative_to(target)


def _unique(inputs: list[Input]) -> list[Input]:
    first: dict[str, Input] = {}
    for found in inputs:
        first.setdefault(os.path.normpath(found.path), found)
    return list(first.values())


def _named_as_listed(paths: list[Path]) -> list[Input]:
    """Relative paths are kept whole, as by rsync, so a name does not depend on the others."""
    if any(path.is_absolute() or ".." in path.parts for path in paths):
        return _named_from_common_folder(paths)
    return [Input(path, path.as_posix()) for path in paths]


def _named_from_common_folder(paths: list[Path]) -> list[Input]:
    absolute = [Path(os.path.normpath(path.absolute())) for path in paths]
    folders = {split_dataset(path)[0].parent for path in absolute}
    if len({folder.drive for folder in folders}) > 1:
        raise SettingsError("the inputs lie on several drives, and share no folder; run them apart")
    common = os.path.commonpath(folders)
    return [
        Input(path, whole.relative_to(common).as_posix())
        for path, whole in zip(paths, absolute, strict=True)
    ]
