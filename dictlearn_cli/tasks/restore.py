"""Files in, files out: `denoise`, `inpaint`, `deblur`, `degrade` and `score`, here or on Dask."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dictlearn_cli.batch.choice import open_runner
from dictlearn_cli.batch.planning import Job
from dictlearn_cli.batch.provenance import Record
from dictlearn_cli.batch.run import Listener, Run
from dictlearn_cli.batch.runner import Outcome, Runner, attempt
from dictlearn_cli.io.images import Layout
from dictlearn_cli.io.images.file_image import FileImage
from dictlearn_cli.io.images.reading import check_size
from dictlearn_cli.restore import pipeline
from dictlearn_cli.restore.pipeline import Report, Restored, Step
from dictlearn_cli.restore.rounding import Rounding
from dictlearn_cli.settings.errors import DictlearnError
from dictlearn_cli.tasks.restore_outputs import refuse_early, writing_outputs
from dictlearn_cli.tasks.restore_summary import announce_restored
from dictlearn_cli.tasks.restore_task import Task, opened

# On a cluster, small chunks travel together until they hold so many samples. Less work than that
# takes about as long as the scheduler spends on a task.
SAMPLES_PER_TASK = 512 * 512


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
    with opened(job, task) as image:
        refuse_early(job, image, task)
        plan = task.restorer.plan(image)
        if depths := [len(chunk.planes) for chunk, _ in plan if chunk.is_volume]:
            check_size(job.source, image.source.layout, task.reading.max_pixels, max(depths))
        if shared.split_from and len(_batches(plan, image)) >= shared.split_from:
            return _Planned(plan, record)
        rounding = _rounding(image, task)
        results = pipeline.restore_on_threads(image, task.restorer, rounding, plan, threads)
        with writing_outputs(job, image, plan, record, task, shared.report) as write:
            return _Written(image.source.layout, pipeline.restore(plan, results, write))


def _rounding(image: FileImage, task: Task) -> Rounding | None:
    dtype = task.writing.dtype or image.source.layout.dtype
    is_float = np.dtype(dtype).kind == "f"
    return (
        None if is_float or task.map_layout else Rounding(dtype, image.nodata_values, task.dither)
    )


def _sample_count(task: Task, job: Job) -> int:
    try:
        with opened(job, task) as image:
            return math.prod(image.source.layout.shape)
    except (DictlearnError, OSError):
        return 0  # The job itself will say what is wrong.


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
    plan, record = planned
    with opened(job, local.task) as image:
        batches = [(job, steps) for steps in _batches(plan, image)]
        outcomes = runner.map(_restore_batch, batches, remote, size=lambda at: _size(at[1], image))
        results = (result for outcome in outcomes for result in outcome.result())
        with writing_outputs(job, image, plan, record, local.task, local.report) as write:
            return _Written(image.source.layout, pipeline.restore(plan, results, write))


def _restore_batch(batch: tuple[Job, list[Step]], shared: _Shared, threads: int) -> list[Restored]:
    (job, steps), task = batch, shared.task
    with opened(job, task) as image:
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
