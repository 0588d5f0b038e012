"""Which mask belongs to which image."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

from dictlearn_cli.batch.planning import Job, as_sequence, names_folder, of_one_container
from dictlearn_cli.io.containers import image_names
from dictlearn_cli.io.discovery import Input, find_inputs
from dictlearn_cli.io.fingerprints import part_of
from dictlearn_cli.io.formats import (
    as_own_file,
    format_of_name,
    is_zarr,
    output_name,
    stem_of,
    with_part,
)
from dictlearn_cli.io.streams import is_standard_stream
from dictlearn_cli.settings.errors import SettingsError

# The mask of `a.jpg` is `a_mask.*`, or else `a-mask.*`, and so on.
ENDINGS = ("_mask", "-mask", ".mask", "")

Masks = dict[Input, Path | None]  # inputs, each with its mask


def match_masks(inputs: Sequence[Input], mask: str | None) -> Masks:
    """The inputs that are not masks themselves, each with its mask.

    A file is the mask of them all, and a container has one for each image of another. In a folder,
    an image's mask has its name in any format.
    """
    if mask is None:
        return dict.fromkeys(inputs)
    if Path(mask).is_dir() and not is_zarr(mask):
        by_stem = defaultdict(list)
        for found in find_inputs([mask]):
            by_stem[stem_of(found.name)].append(found)
        matched = {image: _mask_of(image, by_stem, Path(mask)) for image in inputs}
    elif image_names(Path(mask)):
        matched = {one: Path(f"{mask}:{part_of(one.path)}".removesuffix(":")) for one in inputs}
    else:
        matched = dict.fromkeys(inputs, Path(mask))
    masks = {_location(path) for path in set(matched.values())}
    images: Masks = {
        image: path for image, path in matched.items() if _location(image.path) not in masks
    }
    return images or dict(matched)


def saving_masks(
    jobs: Sequence[Job], mask: str, name_of: Callable[[Job], str], *, mirror: bool, flag: str
) -> list[Job]:
    """The jobs, each with the mask that it writes: the file `mask`, or one in that folder.

    `name_of` gives a name in the folder that `match_masks` finds again.
    """
    if is_standard_stream(mask):
        raise SettingsError(f"{flag} cannot go to standard output; name a file or a folder")
    if not names_folder(mask, several=mirror):
        if len(jobs) > 1 and of_one_container(jobs):
            return [_saving(job, [Path(with_part(mask, part_of(job.name)))]) for job in jobs]
        return [_saving(job, [Path(mask)]) for job in jobs]
    # The masks of an earlier run may lie inside an input folder.
    earlier = _location(Path(mask)) + os.sep
    jobs = [job for job in jobs if not _location(job.source).startswith(earlier)] or jobs
    return [_saving(job, [Path(mask, name_of(file)) for file in job.files]) for job in jobs]


def _saving(job: Job, masks: list[Path]) -> Job:
    files = [replace(file, mask_target=mask) for file, mask in zip_longest(job.files, masks)]
    return as_sequence(files) if job.frames else files[0]


def plane_mask_name(job: Job, format: str | None) -> str:
    """For the one plane that `degrade` writes: a PNG, named after the output."""
    return _as_png(output_name(job.name, format))


def full_mask_name(job: Job) -> str:
    """For the mask that `inpaint` saves: a TIFF if the image may be a stack, and else a PNG."""
    name = as_own_file(job.name)
    format = format_of_name(name)
    if format in ("png", "jpeg", "bmp", "pnm"):
        return _as_png(name)
    return name if format == "tiff" else f"{name}.tif"


def mask_beside(output: str, mirror: bool) -> str:
    """Where `degrade` writes its masks unless it is told."""
    if is_standard_stream(output):
        raise SettingsError("output is -, so the mask has no place beside it; give --mask")
    if not mirror:
        return f"{Path(output).with_suffix('')}.mask.png"
    named = Path(output).name not in ("", "..")
    return f"{Path(output) if named else _location(Path(output))}.masks/"


def _mask_of(image: Input, by_stem: dict[str, list[Input]], folder: Path) -> Path:
    name = as_own_file(image.name)
    stems = stem_of(name), name.rpartition(".")[0]  # `a` and `a.ome`, of `a.ome.tif`
    for stem in (name, *(stem + ending for stem in stems for ending in ENDINGS)):
        matches = [
            one for one in by_stem.get(stem, []) if _location(one.path) != _location(image.path)
        ]
        matches = [one for one in matches if one.name == image.name] or matches
        if len(matches) > 1:
            raise SettingsError(
                f"{matches[0].path} and {matches[1].path} could both be the mask of {image.path}; "
                "remove one"
            )
        if matches:
            return matches[0].path
    # There is none. The image fails alone, with a message that names a file to provide.
    return folder / f"{stems[0]}{ENDINGS[0]}.png"


def _as_png(name: str) -> str:
    return name if format_of_name(name) == "png" else f"{name}.png"


def _location(path: Path) -> str:
    return os.path.abspath(path)  # noqa: PTH100  (this also removes any `..`)
