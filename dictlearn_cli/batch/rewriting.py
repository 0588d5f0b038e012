"""Reading an image, editing it piece by piece, and writing it as it was laid out."""

import math
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from itertools import groupby, starmap
from operator import itemgetter
from typing import Any

from dictlearn_cli.batch.edits import Edit, Edited, Finding, Survey
from dictlearn_cli.batch.planning import Job
from dictlearn_cli.batch.provenance import Provenance, Record
from dictlearn_cli.batch.request import Listener
from dictlearn_cli.batch.runner import SAMPLES_PER_THREAD, LocalRunner, Outcome, Runner, attempt
from dictlearn_cli.io.images import (
    ImageSource,
    Layout,
    Piece,
    Slab,
    open_image,
    open_sequence,
    output_layout,
    read_layout,
    write_image,
)
from dictlearn_cli.settings.errors import DictlearnError, InputError, SettingsError
from dictlearn_cli.settings.files import ReadSettings, WriteSettings

# On a cluster, small pieces travel in runs of at least so many samples.
SAMPLES_PER_TASK = 512 * 512


@dataclass(frozen=True)
class Rewriting:
    """All that the jobs of one run share."""

    edit: Edit
    reading: ReadSettings
    writing: WriteSettings
    provenance: Provenance
    split_from: int | None = None  # an image of this many runs of pieces is shared among workers
    report: Listener | None = None  # absent on a cluster's workers


@dataclass(frozen=True)
class Rewritten:
    """How an image was read, and what the edit found in its pieces."""

    layout: Layout
    findings: list[Finding] = field(default_factory=list)


@dataclass(frozen=True)
class Surveyed:
    """An image whose pieces are yet to be edited."""

    job: Job
    layout: Layout
    survey: Survey
    record: Record

    @property
    def samples_per_piece(self) -> int:
        return max(1, math.prod(self.layout.shape) // len(self.survey.pieces))

    @property
    def runs(self) -> list[Sequence[Any]]:
        pieces, length = self.survey.pieces, max(1, SAMPLES_PER_TASK // self.samples_per_piece)
        return [pieces[start : start + length] for start in range(0, len(pieces), length)]


def rewrite_all(jobs: Sequence[Job], rewriting: Rewriting, runner: Runner) -> Iterator[Outcome]:
    """An outcome per job, in order, whose value is a `Rewritten`."""
    if isinstance(runner, LocalRunner):
        yield from runner.map(rewrite, jobs, rewriting, size=lambda job: _size(job, rewriting))
        return
    # Split an image if that keeps as many threads busy as going file by file would.
    remote = replace(rewriting, split_from=max(2, min(len(jobs), runner.threads)), report=None)
    outcomes = runner.map(rewrite, [job.absolute() for job in jobs], remote)
    for job, outcome in zip(jobs, outcomes, strict=True):
        if isinstance(outcome.value, Surveyed):
            outcome = attempt(_rewrite_split, outcome.value, (rewriting, remote, runner), 1)
        yield Outcome(job, outcome.value, outcome.error and job.as_typed(outcome.error))


def rewrite(job: Job, rewriting: Rewriting, threads: int) -> Rewritten | Surveyed:
    """The per-file function, the same on local threads and on a cluster."""
    record = rewriting.provenance.begin(job.reads)
    with _open(job, rewriting) as image, closing(LocalRunner(threads)) as runner:
        _refuse_unwritable(job, image.layout, rewriting)
        work = Surveyed(job, image.layout, rewriting.edit.survey(image, job, threads), record)
        if rewriting.split_from and len(work.runs) >= rewriting.split_from:
            return work

        def edit(piece: Any, shared: Any, threads: int) -> Any:
            return rewriting.edit.edit(image, job, piece, shared, threads)

        size = threads * SAMPLES_PER_THREAD if work.survey.one_at_a_time else work.samples_per_piece
        outcomes = runner.map(edit, work.survey.pieces, work.survey.shared, size=lambda _: size)
        return _write(work, rewriting, map(_value, outcomes))


def _rewrite_split(
    work: Surveyed, shared: tuple[Rewriting, Rewriting, Runner], _threads: int
) -> Rewritten:
    """Workers read and edit the pieces; they are written here, since a file has one writer."""
    rewriting, remote, runner = shared
    runs = [(work.job, run, work.survey.shared) for run in work.runs]
    outcomes = runner.map(
        _edit_run, runs, remote, size=lambda run: len(run[1]) * work.samples_per_piece
    )
    return _write(work, rewriting, (piece for run in map(_value, outcomes) for piece in run))


def _edit_run(
    item: tuple[Job, Sequence[Any], Any], rewriting: Rewriting, threads: int
) -> list[Any]:
    job, pieces, shared = item
    with _open(job, rewriting) as image:
        return [rewriting.edit.edit(image, job, piece, shared, threads) for piece in pieces]


def _open(job: Job, rewriting: Rewriting) -> ImageSource:
    if job.frames:
        return open_sequence([frame.source for frame in job.frames], rewriting.reading)
    return open_image(job.source, rewriting.reading)


def _refuse_unwritable(job: Job, layout: Layout, rewriting: Rewriting) -> None:
    """Better told before the survey than after it."""
    layout = read_layout(job.source, rewriting.reading) if job.frames else layout
    try:
        output_layout(job.target, layout, rewriting.writing)
    except SettingsError as error:
        if job.target.name != job.source.name:
            raise
        raise InputError(str(error)) from None  # a name taken from this input: the rest may do


def _write(work: Surveyed, rewriting: Rewriting, results: Iterator[Any]) -> Rewritten:
    done, job, text = Rewritten(work.layout), work.job, work.record.text(**work.survey.found)

    def parts(advance: Callable[[Edited], Any]) -> Iterator[Slab | Piece]:
        for piece in work.survey.join(results):
            done.findings.extend(piece.findings)
            advance(piece)
            yield from piece.slabs
            del piece  # Free it before the next is computed.

    with ExitStack() as bars:
        edited = parts(_progress(work, rewriting.report, bars))
        if job.frames:
            for frame, its_parts in _by_frame(work, edited):
                layout = read_layout(frame.source, rewriting.reading)
                write_image(frame.target, layout, its_parts, rewriting.writing, provenance=text)
        else:
            write_image(job.target, work.layout, edited, rewriting.writing, provenance=text)
    work.record.finish(job.writes)
    return done


def _by_frame(
    work: Surveyed, parts: Iterable[Slab | Piece]
) -> Iterator[tuple[Job, Iterator[Slab | Piece]]]:
    """Share out the planes of a sequence, whole or in regions but in order, among its files."""
    planes_per_file = work.layout.plane_count // len(work.job.frames)

    def placed(count: int, part: Slab | Piece) -> tuple[int, Slab | Piece]:
        if isinstance(part, Slab):
            return count // planes_per_file, part
        number, index = divmod(part.index, planes_per_file)
        return number, part._replace(index=index)

    for number, group in groupby(starmap(placed, enumerate(parts)), itemgetter(0)):
        yield work.job.frames[number], map(itemgetter(1), group)


def _progress(work: Surveyed, report: Listener | None, bars: ExitStack) -> Callable[[Edited], Any]:
    """An image that has all the threads to itself gets a bar of its planes, or of its regions."""
    pieces, planes = len(work.survey.pieces), work.layout.plane_count
    if report is None or pieces == 1 or threading.current_thread() is not threading.main_thread():
        return lambda _: None
    if pieces > planes:
        bar = bars.enter_context(report.progress(pieces, "region"))
        return lambda _: bar.update()
    bar = bars.enter_context(report.progress(planes, "plane"))
    return lambda piece: bar.update(sum(math.prod(slab.pixels.shape[:-3]) for slab in piece.slabs))


def _value(outcome: Outcome) -> Any:
    if outcome.error is not None:
        raise DictlearnError(outcome.error)
    return outcome.value


def _size(job: Job, rewriting: Rewriting) -> int:
    try:
        with _open(job, rewriting) as image:
            return math.prod(image.layout.shape)
    except (DictlearnError, OSError):
        return 0  # The job itself will say what is wrong.
