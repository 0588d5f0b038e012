"""Reading an image, editing it a plane or volume at a time, and writing it as it was laid out."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from dictlearn_cli.batch.planning import Job
from dictlearn_cli.batch.runner import LocalRunner, Outcome, Runner, attempt
from dictlearn_cli.io.images import ImageSource, Layout, Slab, open_image, read_layout, write_image
from dictlearn_cli.settings.errors import DictlearnError, InputError, SettingsError
from dictlearn_cli.settings.files import ReadSettings

Finding = dict[str, Any]  # what an edit learned about one part, ready for JSON
Edited = tuple[Slab, Finding]

# On a cluster, the planes of a stack travel in runs of at least so many samples.
SAMPLES_PER_TASK = 512 * 512


class Edit(Protocol):
    """What a command does to pixels. It is pickled for a cluster."""

    @property
    def volumes(self) -> bool:
        """Whether its parts are volumes `(Z, H, W, C)` and not planes `(H, W, C)`."""

    def apply(
        self, pixels: np.ndarray, job: Job, layout: Layout, index: int, threads: int
    ) -> tuple[np.ndarray, Finding]:
        """The new pixels of part `index` of an image, unrounded."""


@dataclass(frozen=True)
class Rewriting:
    """All that the jobs of one run share."""

    edit: Edit
    reading: ReadSettings
    dtype: str | None
    split_from: int | None = None  # a stack of this many runs of planes is shared among workers


@dataclass(frozen=True)
class Rewritten:
    """How an image was read, and a finding per part; no findings if it is yet to be split."""

    layout: Layout
    findings: list[Finding]


def rewrite_all(jobs: Sequence[Job], rewriting: Rewriting, runner: Runner) -> Iterator[Outcome]:
    """An outcome per job, in order, whose value is a `Rewritten`."""
    if isinstance(runner, LocalRunner):
        yield from runner.map(
            rewrite, jobs, rewriting, size=lambda job: _size(job, rewriting.reading)
        )
        return
    # Split a stack if that keeps as many threads busy as going file by file would.
    rewriting = replace(rewriting, split_from=max(2, min(len(jobs), runner.threads)))
    outcomes = runner.map(rewrite, [job.absolute() for job in jobs], rewriting)
    for job, outcome in zip(jobs, outcomes, strict=True):
        if outcome.error is None and not outcome.value.findings:
            outcome = attempt(_rewrite_split, outcome, (rewriting, runner), 1)
        yield Outcome(job, outcome.value, outcome.error and job.as_typed(outcome.error))


def rewrite(job: Job, rewriting: Rewriting, threads: int) -> Rewritten:
    """The per-file function, the same on local threads and on a cluster."""
    with (
        open_image(job.source, rewriting.reading) as image,
        closing(LocalRunner(threads)) as runner,
    ):
        layout = image.layout
        if rewriting.split_from and len(_runs(layout, rewriting)) >= rewriting.split_from:
            return Rewritten(layout, [])
        count, samples = _count_and_size(layout, rewriting)
        outcomes = runner.map(_edit, range(count), (job, image, rewriting), size=lambda _: samples)
        return _write(job, layout, rewriting, map(_value, outcomes))


def _rewrite_split(opened: Outcome, shared: tuple[Rewriting, Runner], _threads: int) -> Rewritten:
    """Workers read and edit the planes; they are written here, since a file has one writer."""
    job, layout, (rewriting, runner) = opened.item, opened.value.layout, shared
    outcomes = runner.map(_edit_run, [(job, run) for run in _runs(layout, rewriting)], rewriting)
    return _write(job, layout, rewriting, (part for run in map(_value, outcomes) for part in run))


def _edit_run(item: tuple[Job, range], rewriting: Rewriting, threads: int) -> list[Edited]:
    job, indices = item
    with open_image(job.source, rewriting.reading) as image:
        return [_edit(index, (job, image, rewriting), threads) for index in indices]


def _edit(index: int, shared: tuple[Job, ImageSource, Rewriting], threads: int) -> Edited:
    job, image, rewriting = shared
    pixels, alpha = image.volume(index) if rewriting.edit.volumes else image.plane(index)
    pixels, finding = rewriting.edit.apply(pixels, job, image.layout, index, threads)
    return Slab(pixels, alpha), finding


def _write(job: Job, layout: Layout, rewriting: Rewriting, edited: Iterable[Edited]) -> Rewritten:
    findings = []

    def keep_finding(entry: Edited) -> Slab:
        findings.append(entry[1])
        return entry[0]

    try:
        write_image(job.target, layout, map(keep_finding, edited), rewriting.dtype)
    except SettingsError as error:
        if job.target.name != job.source.name:
            raise
        raise InputError(str(error)) from None  # a name taken from this input: the rest may do
    return Rewritten(layout, findings)


def _value(outcome: Outcome) -> Any:
    if outcome.error is not None:
        raise DictlearnError(outcome.error)
    return outcome.value


def _count_and_size(layout: Layout, rewriting: Rewriting) -> tuple[int, int]:
    """The number of parts, and the samples in each."""
    depth = layout.depth if rewriting.edit.volumes else 1
    return layout.plane_count // depth, depth * layout.height * layout.width * layout.channels


def _runs(layout: Layout, rewriting: Rewriting) -> list[range]:
    count, samples = _count_and_size(layout, rewriting)
    length = max(1, SAMPLES_PER_TASK // samples)
    return [range(start, min(start + length, count)) for start in range(0, count, length)]


def _size(job: Job, reading: ReadSettings) -> int:
    try:
        return int(np.prod(read_layout(job.source, reading).shape))
    except (DictlearnError, OSError):
        return 0  # The job itself will say what is wrong.
