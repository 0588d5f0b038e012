"""Files in, files out: `denoise`, `inpaint`, `deblur`, `degrade` and `score`, here or on Dask."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dictlearn_cli.arrays.chunks import WHOLE, FinishedPlane
from dictlearn_cli.batch.choice import open_runner
from dictlearn_cli.batch.planning import Job
from dictlearn_cli.batch.provenance import Record
from dictlearn_cli.batch.run import Listener, Run
from dictlearn_cli.batch.runner import Outcome, Runner, attempt
from dictlearn_cli.io import images
from dictlearn_cli.io.images import ImageSource, Layout, RasterTile, write_image
from dictlearn_cli.io.images.file_image import FileImage
from dictlearn_cli.io.images.losses import name_as_lost
from dictlearn_cli.io.images.masks import mask_layout
from dictlearn_cli.io.images.output_files import OutputFiles
from dictlearn_cli.io.images.output_layout import output_layout
from dictlearn_cli.io.images.reading import check_size
from dictlearn_cli.io.side_files import can_have_side_files, writing_side_files
from dictlearn_cli.restore import pipeline
from dictlearn_cli.restore.pipeline import Report, Restored, Restorer, Step
from dictlearn_cli.restore.rounding import Rounding
from dictlearn_cli.settings.errors import DictlearnError, InputError, SettingsError
from dictlearn_cli.settings.files import ReadSettings, WriteSettings
from dictlearn_cli.tasks.restore_summary import announce_restored, recorded_findings

# On a cluster, small chunks travel together until they hold so many samples. Less work than that
# takes about as long as the scheduler spends on a task.
SAMPLES_PER_TASK = 512 * 512


@dataclass(frozen=True)
class Task:
    """What is done to every file of a run."""

    restorer: Restorer
    reading: ReadSettings
    writing: WriteSettings
    nodata: float | None = None
    dither: bool = False  # where rounding to integers would move flux
    masks_mark_missing: bool = False  # rather than invalid pixels
    integers_need_mask: bool = False  # since they cannot mark missing pixels by NaN
    saves_2d_mask: bool = False  # one plane, which applies to every plane of the image
    # For results that are maps: their layout, given the image's.
    map_layout: Callable[[Layout], Layout] | None = None
    writes: bool = True  # Otherwise only the reports are wanted.


class _Shared(NamedTuple):
    """What a thread or a worker is handed with each file."""

    task: Task
    begin_record: Callable[[list[Path]], Record]
    report: Listener | None = None  # None on a cluster's workers
    split_from: int | None = None  # an image of this many batches of steps is shared among workers


class _Planned(NamedTuple):
    """An image that is too large for one worker."""

    plan: list[Step]
    record: Record


class _Written(NamedTuple):
    layout: Layout
    reports: dict[int, Report]


def restore_files(
    run: Run,
    jobs: Sequence[Job],
    task: Task,
    announce: Callable[[Run, Job, Layout, dict[int, Report]], None] = announce_restored,
) -> None:
    """Restore each job's file, or sequence of files, and report it. One failure stops no other."""
    shared = _Shared(task, run.provenance.begin, run.report)
    sources = [file.source for job in jobs for file in job.files]
    output = Path(run.output) if task.writes else None
    with (
        open_runner(run.threads, run.scheduler, reads=sources, writes=output) as runner,
        run.report.progress(len(sources), "file") as bar,
    ):
        if run.scheduler:
            outcomes = _restore_on_cluster(jobs, shared, runner)
        else:
            outcomes = runner.map(restore_file, jobs, shared, size=partial(_sample_count, task))
        for job, outcome in zip(jobs, outcomes, strict=True):
            if outcome.error is None:
                announce(run, job, *outcome.value)
            else:
                run.report.failure(job.source, outcome.error)
                for frame in job.frames[1:]:
                    run.report.record(input=frame.source, status="failed", error=outcome.error)
            bar.update(len(job.files))


def restore_file(job: Job, shared: _Shared, threads: int) -> _Written | _Planned:
    """Read, restore and write one image. A worker hands a large one back to be shared out."""
    task, record = shared.task, shared.begin_record(job.reads if shared.task.writes else [])
    with _opened(job, task) as image:
        _refuse_early(job, image, task)
        plan = task.restorer.plan(image)
        if depths := [len(chunk.planes) for chunk, _ in plan if chunk.is_volume]:
            check_size(job.source, image.source.layout, task.reading.max_pixels, max(depths))
        if shared.split_from and len(_batches(plan, image)) >= shared.split_from:
            return _Planned(plan, record)
        rounding = _rounding(image, task)
        results = pipeline.restore_on_threads(image, task.restorer, rounding, plan, threads)
        with _writing(job, image, plan, record, shared) as write:
            return _Written(image.source.layout, pipeline.restore(plan, results, write))


@contextmanager
def _opened(job: Job, task: Task) -> Iterator[FileImage]:
    if job.frames:
        source = images.open_sequence([frame.source for frame in job.frames], task.reading)
    else:
        source = images.open_image(job.source, task.reading)
    with source:
        masks = job.masks_read
        yield FileImage(source, task.reading, task.nodata, masks, task.masks_mark_missing, job.name)


def _refuse_early(job: Job, image: FileImage, task: Task) -> None:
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


def _rounding(image: FileImage, task: Task) -> Rounding | None:
    dtype = task.writing.dtype or image.source.layout.dtype
    is_float = np.dtype(dtype).kind == "f"
    return (
        None if is_float or task.map_layout else Rounding(dtype, image.nodata_values, task.dither)
    )


def _sample_count(task: Task, job: Job) -> int:
    try:
        with _opened(job, task) as image:
            return math.prod(image.source.layout.shape)
    except (DictlearnError, OSError):
        return 0  # The job itself will say what is wrong.


@contextmanager
def _writing(
    job: Job, image: FileImage, plan: list[Step], record: Record, shared: _Shared
) -> Iterator[Callable[[FinishedPlane, Report], None]]:
    """Gives a function that writes each finished plane to the job's outputs and saved masks."""
    task, layout, masks = shared.task, image.source.layout, job.masks_written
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
        _progress(plan, layout.plane_count, shared.report) as advance,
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


def _restore_on_cluster(jobs: Sequence[Job], local: _Shared, runner: Runner) -> Iterator[Outcome]:
    """Workers take whole files. An image is split if that keeps as many of them busy."""
    remote = local._replace(report=None, split_from=max(2, min(len(jobs), runner.threads)))
    outcomes = runner.map(restore_file, [job.absolute() for job in jobs], remote)
    for job, outcome in zip(jobs, outcomes, strict=True):
        if isinstance(outcome.value, _Planned):
            split = partial(_restore_split, outcome.value, runner, remote)
            outcome = attempt(split, outcome.item, local, 1)
        yield replace(outcome, error=outcome.error and job.as_typed(outcome.error))


def _restore_split(
    planned: _Planned, runner: Runner, remote: _Shared, job: Job, local: _Shared, _threads: int
) -> _Written:
    """Workers read and restore the chunks. They are written here, since a file has one writer."""
    with _opened(job, local.task) as image:
        batches = [(job, steps) for steps in _batches(planned.plan, image)]
        outcomes = runner.map(_restore_batch, batches, remote, size=lambda at: _size(at[1], image))
        results = (result for outcome in outcomes for result in outcome.result())
        with _writing(job, image, planned.plan, planned.record, local) as write:
            return _Written(image.source.layout, pipeline.restore(planned.plan, results, write))


def _restore_batch(batch: tuple[Job, list[Step]], shared: _Shared, threads: int) -> list[Restored]:
    (job, steps), task = batch, shared.task
    with _opened(job, task) as image:
        rounding = _rounding(image, task)
        return list(pipeline.restore_on_threads(image, task.restorer, rounding, steps, threads))


def _batches(plan: list[Step], image: FileImage) -> list[list[Step]]:
    length = max(1, SAMPLES_PER_TASK // _size(plan[:1], image))
    return [plan[start : start + length] for start in range(0, len(plan), length)]


def _size(steps: list[Step], image: FileImage) -> int:
    """About the number of samples in some steps of one plan."""
    chunk = steps[0].chunk
    rows, columns = (
        len(range(side)[span]) for side, span in zip(image.shape[:2], chunk.region, strict=True)
    )
    return len(steps) * len(chunk.planes) * rows * columns * image.shape[2]
