"""Rebuilding images from their codes: each pixel is the mean of the patches that cover it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np
from scipy.sparse import csr_array

from dictlearn_cli.arrays.dictionary import Dictionary
from dictlearn_cli.arrays.patches import OverlapAverage
from dictlearn_cli.arrays.preprocessing import Preprocessing
from dictlearn_cli.batch import planning
from dictlearn_cli.batch.choice import open_runner
from dictlearn_cli.batch.planning import Job
from dictlearn_cli.batch.request import Request
from dictlearn_cli.batch.selection import announce, is_due
from dictlearn_cli.compute.parallel import map_in_order
from dictlearn_cli.io.codes_file import CodesReader, RowsReader, open_codes
from dictlearn_cli.io.damage import reporting_damage
from dictlearn_cli.io.discovery import Input
from dictlearn_cli.io.formats import format_of_name
from dictlearn_cli.io.images import Layout, Slab, write_image
from dictlearn_cli.io.images.reading import check_size
from dictlearn_cli.io.patch_file import CutPatches, write_patches
from dictlearn_cli.settings.errors import DictlearnError, SettingsError
from dictlearn_cli.settings.files import LimitSettings, WriteSettings
from dictlearn_cli.settings.run import BatchSettings

RUN_VALUES = 2**20


def reconstruct_files(request: Request) -> None:
    limit, dtype = request.settings(LimitSettings).max_pixels, request.settings(WriteSettings).dtype
    with open_codes(request.arguments["codes"]) as codes, open_runner(request.threads) as runner:
        due = _due(request, codes)
        with request.report.progress(len(due), "file") as bar:
            for outcome in runner.map(rebuild, due, Rebuilding(codes, dtype, limit)):
                _, job = outcome.item
                if outcome.error is not None:
                    request.report.failure(job.name, outcome.error)
                else:
                    if outcome.value is not None:
                        request.report.detail(f"{job.name}: {outcome.value.describe()}")
                    announce(request, job, "written")
                bar.update()


def _due(request: Request, codes: CodesReader) -> list[tuple[str, Job]]:
    planned = plan_outputs(codes, request.output)
    planning.refuse_overwriting((job.target for _, job in planned), [codes.path, *request.reads])
    shard = planning.take_shard(planned, request.settings(BatchSettings).shard)
    return [(key, job) for key, job in shard if is_due(request, job, [codes.path])]


@dataclass(frozen=True)
class Rebuilding:
    """What all entries share."""

    codes: CodesReader
    dtype: str | None
    max_pixels: int


def plan_outputs(codes: CodesReader, output: str) -> list[tuple[str, Job]]:
    """A key and a job for each entry. A job's source is the entry's name, for messages."""
    names = [safe_name(codes.name(key), key) for key in codes.keys]
    # A single entry goes to a file only if the name has a suffix, or is a device.
    several = len(names) > 1 or not (Path(output).suffix or Path(output).exists())
    mirror = planning.names_folder(output, several=several)
    jobs = planning.plan_jobs([Input(Path(name), name) for name in names], output, mirror=mirror)
    planning.refuse_collisions(jobs)
    return list(zip(codes.keys, jobs, strict=True))


def safe_name(stored: str, fallback: str) -> str:
    """A relative path that stays inside any folder, whatever name the file has stored."""
    steps = PurePosixPath(stored.replace("\0", "")).parts
    name = "/".join(step for step in steps if step.strip("/") and step != "..")
    return fallback if name in ("", "-") else name


def rebuild(item: tuple[str, Job], shared: Rebuilding, threads: int) -> Layout | None:
    """Write one image and return its layout; or write a patch file."""
    (key, job), codes = item, shared.codes
    stored = codes.open(key)
    entry, layout = stored.entry, stored.entry.layout
    if layout is None:
        _write_patch_file(job.target, stored, codes.dictionary, threads)
        return None
    check_size(job.name, layout, shared.max_pixels, layout.depth if len(entry.stride) == 3 else 1)
    parts = (
        Slab(_rebuild_part(stored, codes.dictionary, index, threads), stored.alpha(index))
        for index in range(entry.n_patches // entry.grid.count)
    )
    try:
        with reporting_damage(codes.path):  # The metadata is handed on as the file has it.
            write_image(job.target, layout, parts, shared.dtype)
    except SettingsError as error:
        if job.target.name != Path(job.name).name:
            raise
        raise DictlearnError(str(error)) from None  # The name is this entry's; others may do.
    return layout


def _rebuild_part(
    stored: RowsReader, dictionary: Dictionary, index: int, threads: int
) -> np.ndarray:
    grid = stored.entry.grid
    first = index * grid.count

    def decode(run: slice) -> tuple[np.ndarray, np.ndarray]:
        patches = _patches(stored, dictionary, range(first + run.start, first + run.stop))
        return grid.corners(run), patches

    average = OverlapAverage(grid, stored.entry.channels)
    for corners, patches in map_in_order(
        decode, grid.chunks(stored.entry.channels, RUN_VALUES), threads
    ):
        average.add(corners, patches)
    return average.finish()


def _patches(stored: RowsReader, dictionary: Dictionary, numbers: range) -> np.ndarray:
    data, indices, indptr, means, norms = stored.rows(numbers)
    codes = csr_array((data, indices, indptr.astype(np.int32)), (len(norms), len(dictionary.atoms)))
    rows = Preprocessing.undo(codes @ dictionary.atoms, means, norms)
    return stored.entry.to_patches(rows, dictionary)


def _write_patch_file(
    target: Path, stored: RowsReader, dictionary: Dictionary, threads: int
) -> None:
    entry = stored.entry
    if format_of_name(target):
        raise DictlearnError(f"{target}: {entry.name} was a patch file; name an .h5 output")

    def decode(numbers: range) -> CutPatches:
        positions = np.outer(np.arange(numbers.start, numbers.stop), (1, 0))
        return CutPatches(_patches(stored, dictionary, numbers), 0, positions[:, 1], positions)

    pieces = map_in_order(decode, _runs(entry.n_patches, entry.patch_length), threads)
    write_patches(target, entry.patch_size, entry.channels, [entry.name], pieces, entry.n_patches)


def _runs(count: int, patch_length: int) -> Iterator[range]:
    length = max(RUN_VALUES // patch_length, 1)
    return (range(start, min(start + length, count)) for start in range(0, count, length))
