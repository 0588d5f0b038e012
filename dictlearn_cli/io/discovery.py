"""Finding the input files, and the name that each has in a mirrored output folder."""

import codecs
import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from dictlearn_cli.io.formats import UNSUPPORTED_SUFFIXES, format_of_name, listed_formats
from dictlearn_cli.io.streams import input_name, is_standard_stream, readable_path, unreadable
from dictlearn_cli.settings.errors import InputError, SettingsError

# Folders that operating systems and network drives fill with thumbnails and deleted files.
SYSTEM_FOLDERS = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "#recycle", "lost+found"})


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
) -> list[Input]:
    """Expand files, folders and a list of either, in order, taking each path once.

    A file that is named is taken whatever it is, even if missing, so that it fails alone when it
    is opened. Folders are searched for images, leaving out the output `exclude`. Finding nothing
    is an error, unless the only source is an empty list.
    """
    if sum(map(is_standard_stream, [*arguments, files_from or ""])) > 1:
        raise SettingsError("- is given twice, but standard input can be read only once")
    excluded = _identity(exclude) if exclude is not None else None
    named = _unique([found for path in arguments for found in _expand(Path(path), excluded)])
    if len({found.name for found in named}) < len(named):
        named = _named_from_common_folder([found.path for found in named])
    entries = [] if files_from is None else read_file_list(files_from, null=null)
    listed = [found.path for path in entries for found in _expand(path, excluded)]
    inputs = _unique(named + _named_as_listed(listed))
    if not inputs and (folders := [*arguments, *entries]):
        raise InputError(f"{folders[0]}: no images found; the formats are {listed_formats('and')}")
    return inputs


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


def _identity(path: Path | str) -> tuple[int, int] | None:
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _expand(path: Path, excluded: tuple[int, int] | None) -> Iterator[Input]:
    if os.path.isdir(path) and not is_standard_stream(path):  # noqa: PTH112  (this never raises)
        yield from _search(path, "", {excluded, _identity(path)})
    else:
        yield Input(path, path.name)


def _search(folder: Path, prefix: str, visited: set[tuple[int, int] | None]) -> Iterator[Input]:
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError:
        yield Input(folder, prefix.rstrip("/") or folder.name)  # Opening it reports the cause.
        return
    for entry in entries:
        if entry.name.startswith(".") or entry.name in SYSTEM_FOLDERS:
            continue
        try:
            is_folder, is_file = entry.is_dir(), entry.is_file()
        except OSError:  # A link that leads to itself.
            continue
        if is_folder and (identity := _identity(entry.path)) not in visited:
            # A link to a folder that is searched anyway must not claim its files' names.
            if entry.is_symlink() and _leads_inside(folder / entry.name, prefix):
                continue
            visited.add(identity)
            yield from _search(folder / entry.name, f"{prefix}{entry.name}/", visited)
        elif is_file and format_of_name(entry.name):
            yield Input(folder / entry.name, prefix + entry.name)
        elif is_file and entry.name.lower().endswith(UNSUPPORTED_SUFFIXES):
            suffix = Path(entry.name).suffix.lower()  # Python shows each message once.
            warnings.warn(f"{suffix} files are passed over; convert them to TIFF", stacklevel=1)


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
    return [Input(path, str(path)) for path in paths]


def _named_from_common_folder(paths: list[Path]) -> list[Input]:
    absolute = [os.path.normpath(path.absolute()) for path in paths]
    common = os.path.commonpath({name.rpartition("/")[0] or "/" for name in absolute})
    return [
        Input(path, name[len(common) :].lstrip("/"))
        for path, name in zip(paths, absolute, strict=True)
    ]
