"""Rebuilding images from their codes: each pixel is the mean of the patches that cover it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath

import numpy as np

from dictlearn_cli.arrays.patches import OverlapAverage
from dictlearn_cli.arrays.preprocessing import Preprocessing
from dictlearn_cli.batch import planning
from dictlearn_cli.batch.choice import open_runner
from dictlearn_cli.batch.planning import Job
from dictlearn_cli.batch.provenance import Record
from dictlearn_cli.batch.run import Run
from dictlearn_cli.batch.selection import announce, in_format, is_due
from dictlearn_cli.compute.parallel import map_in_order
from dictlearn_cli.io.coded_input import CodedInput
from dictlearn_cli.io.codes_file import CodesReader, Key, RowsReader, open_codes
from dictlearn_cli.io.damage import reporting_damage
from dictlearn_cli.io.discovery import Input
from dictlearn_cli.io.formats import format_of_name
from dictlearn_cli.io.images import Layout, RasterTile, write_image
from dictlearn_cli.io.images.reading import check_size
from dictlearn_cli.io.images.samples import convert_samples, keep_nodata_apart
from dictlearn_cli.io.patch_file import PatchBatch, write_patches
from dictlearn_cli.io.vectors import write_vectors
from dictlearn_cli.settings.errors import DictlearnError, SettingsError
from dictlearn_cli.settings.files import WriteSettings
from dictlearn_cli.settings.patches import MATRIX_SUFFIXES
from dictlearn_cli.settings.validity import nodata_value
from dictlearn_cli.settings.warning import warn

RUN_VALUES = 2**20  # Decoded at a time: a round 4 MB of float32, which bounds the memory.


def reconstruct_files(
    run: Run, source: str, writing: WriteSettings, limit: int, fill: bool | None
) -> None:
    with open_codes(source) as codes, open_runner(run.threads) as runner:
        due = _due(run, codes, writing)
        shared = Rebuilding(codes, writing, limit, fill, run.provenance.begin([codes.path]))
        with run.report.progress(len(due), "file") as bar:
            for outcome in runner.map(rebuild, due, shared):
                _, job = outcome.item
                if outcome.error is not None:
                    run.report.failure(job.name, outcome.error)
                else:
                    if outcome.value is not None:
                        run.report.detail(f"{job.name}: {outcome.value.describe()}")
                    shared.record.finish([job.target])
                    announce(run, job, "written")
                bar.update()


def _due(run: Run, codes: CodesReader, writing: WriteSettings) -> list[tuple[Key, Job]]:
    planned = _planned(run, codes, writing)
    planning.refuse_overwriting((job.target for _, job in planned), [codes.path, *run.reads])
    shard = planning.take_shard(planned, run.batch.shard)
    return [(key, job) for key, job in shard if is_due(run, job, [codes.path])]


@dataclass(frozen=True)
class Rebuilding:
    """What all entries share."""

    codes: CodesReader
    writing: WriteSettings
    max_pixels: int
    fill: bool | None
    record: Record

    def nodata_of(self, entry: CodedInput) -> float | None:
        """The input's own nodata value, or else the one that `encode` was given."""
        own = entry.layout.nodata if entry.layout else None
        return (
            nodata_value(self.codes.dictionary.settings.get("nodata", "nan"))
            if own is None
            else own
        )

    def fills(self, entry: CodedInput) -> bool:
        return self.nodata_of(entry) is None if self.fill is None else self.fill


def _planned(run: Run, codes: CodesReader, writing: WriteSettings) -> list[tuple[Key, Job]]:
    """A key and a job for each entry. A job's source is the entry's name, for messages."""
    names = [safe_name(name, f"{number:06}") for number, name in enumerate(codes.keys.values())]
    output = run.output
    # A single entry goes to a file only if the name has a suffix, or is a device.
    several = len(names) > 1 or not (Path(output).suffix or Path(output).exists())
    mirror = planning.names_folder(output, several=several)
    jobs = planning.plan_jobs([Input(Path(name), name) for name in names], output, mirror=mirror)
    jobs = in_format(run, jobs, writing)
    planning.refuse_collisions(jobs)
    return list(zip(codes.keys, jobs, strict=True))


def safe_name(stored: str, fallback: str) -> str:
    """A relative path that stays inside any folder, whatever name the file has stored."""
    path = PurePath(stored.replace("\0", ""))  # On Windows, it knows of drives and backslashes.
    name = "/".join(step for step in path.parts[bool(path.anchor) :] if step != "..")
    return fallback if name in ("", "-") else name


def rebuild(item: tuple[Key, Job], shared: Rebuilding, threads: int) -> Layout | None:
    """Write one image and return its layout; or write a patch file or a matrix."""
    (key, job), codes = item, shared.codes
    stored = codes.open(key)
    entry, layout = stored.entry, stored.entry.layout
    if layout is None:
        as_matrix = entry.matrix and job.target.suffix.lower() not in (".h5", ".hdf5")
        (_write_matrix if as_matrix else _write_patch_file)(job.target, stored, shared, threads)
        return None
    check_size(job.name, layout, shared.max_pixels, layout.depth if len(entry.stride) == 3 else 1)
    planes = _planes(stored, layout, shared, threads)
    try:
        with reporting_damage(codes.path):  # Damaged metadata shows only when it is written.
            write_image(job.target, layout, planes, shared.writing, provenance=shared.record.text())
    except SettingsError as error:
        if job.target.name != Path(job.name).name:
            raise
        # The output is named after this entry, so only this entry fails, and not the whole run.
        raise DictlearnError(str(error)) from None
    return layout


def _planes(
    stored: RowsReader, layout: Layout, shared: Rebuilding, threads: int
) -> Iterator[RasterTile]:
    """All the planes, volume by volume. Small ones are rebuilt many at a time."""
    entry, shape = stored.entry, (-1, layout.height, layout.width)
    numbers = iter(layout.volumes.flat if len(entry.stride) == 3 else range(layout.plane_count))
    for parts in _batches(entry.part_count, entry.grid.count * entry.patch_length):
        pixels, alphas = _rebuild_parts(stored, shared, parts, threads), stored.alphas(parts)
        if alphas is not None and shared.nodata_of(entry) is None and not shared.fill:
            pixels[alphas[..., 0] == 0] = 0
        pixels = _marked(pixels, entry, shared)
        for at, plane in enumerate(pixels.reshape(*shape, layout.channels)):
            alpha = None if alphas is None else alphas.reshape(*shape, 1)[at]
            yield RasterTile(int(next(numbers)), layout.whole, plane, alpha)


def _rebuild_parts(
    stored: RowsReader, shared: Rebuilding, parts: range, threads: int
) -> np.ndarray:
    """Some planes, or some volumes if the patches are 3-D."""
    grid, first = stored.entry.grid.stacked(len(parts)), parts.start * stored.entry.grid.count

    def decode(span: slice) -> tuple[np.ndarray, np.ndarray]:
        patches = _patches(stored, shared, range(first + span.start, first + span.stop))
        return grid.corners(span), patches

    average = OverlapAverage(grid, stored.entry.channels)
    for corners, patches in map_in_order(
        decode, grid.chunks(stored.entry.channels, RUN_VALUES), threads
    ):
        average.add(corners, patches)
    return average.finish()


def _patches(stored: RowsReader, shared: Rebuilding, numbers: range) -> np.ndarray:
    """Decode patches: norm · (code @ atoms) + mean, with NaN for the values that stay missing."""
    rows, dictionary = stored.rows(numbers), shared.codes.dictionary
    signals = rows.to_csr(len(dictionary.atoms)) @ dictionary.atoms
    patches = Preprocessing.undo(signals, rows.means, rows.norms)
    if (missing := stored.missing(numbers, patches.shape[1])) is not None:
        if shared.fills(stored.entry):
            # A code says nothing of a patch, or of a channel's mean, that had no known value.
            parts = max(dictionary.preprocessing.free_means(dictionary.channels), 1)
            empty = missing.reshape(len(missing), -1, parts).all(axis=1)
            missing = np.tile(empty, missing.shape[1] // parts)
        patches[missing] = np.nan
    return stored.entry.to_patches(patches, dictionary)


def _marked(values: np.ndarray, entry: CodedInput, shared: Rebuilding) -> np.ndarray:
    """Rebuilt values, with the nodata value for NaN. No other will be rounded to it."""
    nodata, source = shared.nodata_of(entry), entry.layout or entry.matrix
    assert source is not None
    if nodata is None:
        if shared.fills(entry) and np.isnan(values.max()):
            warn("holes that a whole patch fits in stay empty; inpaint fills them", entry.name)
        return values
    stay_missing = np.isnan(values)
    if shared.writing.dtype in (None, source.dtype):
        values = keep_nodata_apart(convert_samples(values, source.dtype), values, np.nan, nodata)
    return np.where(stay_missing, np.float64(nodata), values)


def _write_matrix(target: Path, stored: RowsReader, shared: Rebuilding, threads: int) -> None:
    entry, matrix, suffix = stored.entry, stored.entry.matrix, target.suffix.lower()
    assert matrix is not None
    if suffix not in ("", *MATRIX_SUFFIXES):
        raise DictlearnError(f"{target}: {entry.name} held vectors; name a .npy, .npz or .mat file")
    dtype = shared.writing.dtype or matrix.dtype

    def decode(numbers: range) -> np.ndarray:
        return convert_samples(_marked(_patches(stored, shared, numbers), entry, shared), dtype)

    shape = entry.n_patches, entry.patch_length
    blocks = map_in_order(decode, _batches(*shape), threads)
    write_vectors(target, suffix[1:] or matrix.format, matrix.variable, shape, dtype, blocks)


def _write_patch_file(target: Path, stored: RowsReader, shared: Rebuilding, threads: int) -> None:
    entry = stored.entry
    if format_of_name(target):
        raise DictlearnError(f"{target}: {entry.name} was a patch file; name an .h5 output")

    def decode(numbers: range) -> PatchBatch:
        positions = np.outer(np.arange(numbers.start, numbers.stop), (1, 0))
        return PatchBatch(_patches(stored, shared, numbers), 0, positions[:, 1], positions)

    batches = map_in_order(decode, _batches(entry.n_patches, entry.patch_length), threads)
    contents = [entry.name], batches, entry.n_patches
    write_patches(target, entry.patch_size, entry.channels, *contents, shared.record.text())


def _batches(count: int, values_of_each: int) -> Iterator[range]:
    """Split `range(count)` so that each part has about `RUN_VALUES` values."""
    length = max(RUN_VALUES // values_of_each, 1)
    return (range(start, min(start + length, count)) for start in range(0, count, length))
