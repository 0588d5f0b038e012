"""Writing the planes of a restored image to its outputs, its saved masks and its side files."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dictlearn_cli.arrays.chunks import WHOLE, FinishedPlane
from dictlearn_cli.batch.planning import Job
from dictlearn_cli.batch.provenance import Record
from dictlearn_cli.batch.run import Listener
from dictlearn_cli.io import images
from dictlearn_cli.io.images import ImageSource, RasterTile, write_image
from dictlearn_cli.io.images.file_image import FileImage
from dictlearn_cli.io.images.losses import name_as_lost
from dictlearn_cli.io.images.masks import mask_layout
from dictlearn_cli.io.images.output_files import OutputFiles
from dictlearn_cli.io.images.output_layout import output_layout
from dictlearn_cli.io.side_files import can_have_side_files, writing_side_files
from dictlearn_cli.restore.pipeline import Report, Step
from dictlearn_cli.settings.errors import InputError, SettingsError
from dictlearn_cli.settings.files import WriteSettings
from dictlearn_cli.tasks.restore_summary import recorded_findings
from dictlearn_cli.tasks.restore_task import Task


def refuse_early(job: Job, image: FileImage, task: Task) -> None:
    """Say what is wrong before the work, and not after it."""
    if not task.writes:
        return
    with _source_of_file(job, 0, image, task) as source:
        layout = task.map_layout(source.layout) if task.map_layout else source.layout
    try:
        output_layout(job.target, layout, task.writing)
    except SettingsError as error:
        if job.target.name != job.source.name:
            raise
        raise InputError(str(error)) from None  # Only this input fails: the name came from it.
    if task.integers_need_mask and not job.mask_source and np.dtype(layout.dtype).kind != "f":
        raise InputError(
            "only a float image can mark missing pixels itself; give --mask, or --find dust"
        )


def _source_of_file(
    job: Job, number: int, whole: FileImage, task: Task
) -> AbstractContextManager[ImageSource]:
    """Each file of a sequence is opened by itself, since it keeps its own metadata."""
    if job.frames:
        return images.open_image(job.frames[number].source, task.reading)
    return nullcontext(whole.source)


@contextmanager
def writing_outputs(
    job: Job,
    image: FileImage,
    plan: list[Step],
    record: Record,
    task: Task,
    listener: Listener | None,
) -> Iterator[Callable[[FinishedPlane, Report], None]]:
    """Gives a function that writes each finished plane to the job's outputs and saved masks."""
    layout, masks = image.source.layout, job.masks_written
    # There is one mask for the whole image, or one for each file of a sequence.
    mask_sizes = {} if task.saves_2d_mask else dict(list(image.sizes.items())[len(masks) > 1 :])
    found: dict[str, Any] | None = None

    def write_output(number: int, tiles: Iterator[RasterTile]) -> None:
        with _source_of_file(job, number, image, task) as source:
            _write_file(job.files[number], source, tiles, task, partial(record.text, **found or {}))

    def write_mask(number: int, tiles: Iterator[RasterTile]) -> None:
        write_image(
            masks[number],
            mask_layout(mask_sizes, image.shape, layout),
            tiles,
            WriteSettings("uint8"),
        )

    def write(plane: FinishedPlane, report: Report) -> None:
        nonlocal found
        if found is None:  # An output records what was found in its first chunk.
            found = recorded_findings(report)
        # The mask goes first, so that no output appears without it.
        if masks and plane.missing is not None:
            mask_files.write(RasterTile(plane.number, plane.region, plane.missing * np.uint8(255)))
        if task.writes:
            alpha = None if task.map_layout else plane.alpha
            outputs.write(RasterTile(plane.number, plane.region, plane.values, alpha))
        advance()

    with (
        OutputFiles(write_output, layout.plane_count // len(job.files), image.shape) as outputs,
        OutputFiles(write_mask, math.prod(mask_sizes.values()), image.shape) as mask_files,
        _progress(plan, layout.plane_count, listener) as advance,
    ):
        yield write
    record.finish(job.writes)


def _write_file(
    job: Job,
    source: ImageSource,
    tiles: Iterator[RasterTile],
    task: Task,
    record: Callable[..., str],
) -> None:
    """One output, with its side files. They would misplace a picture that was turned upright."""
    layout = replace(source.layout, metadata=dict(source.layout.metadata))
    turned = "turned_from" in layout.metadata
    layout = task.map_layout(layout) if task.map_layout else layout
    if job.side_files and (turned or not can_have_side_files(job.target)):
        name_as_lost(layout.metadata, *(side.source.name for side in job.side_files))
    with writing_side_files(
        {} if turned else job.side_files_written, job.target, job.reads
    ) as listed:
        write_image(
            job.target,
            layout,
            tiles,
            task.writing,
            provenance=record(**listed),
            source=None if task.map_layout else source,
            erases=task.masks_mark_missing,
        )


@contextmanager
def _progress(plan: list[Step], planes: int, report: Listener | None) -> Iterator[Callable]:
    """An image that has all the threads to itself gets a bar of its planes, or of its regions."""
    if (
        report is None
        or len(plan) == 1
        or threading.current_thread() is not threading.main_thread()
    ):
        yield lambda: None
        return
    total, unit = (planes, "plane") if plan[0].chunk.region == WHOLE else (len(plan), "region")
    with report.progress(total, unit) as bar:
        yield bar.update
