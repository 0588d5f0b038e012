"""What commands over many files share: finding inputs, and choosing the work that is due."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dictlearn_cli.batch import planning
from dictlearn_cli.batch.masks import match_masks
from dictlearn_cli.batch.planning import Job
from dictlearn_cli.batch.provenance import Paths
from dictlearn_cli.batch.run import Run
from dictlearn_cli.io.discovery import Input, find_inputs
from dictlearn_cli.io.formats import check_output_name, format_of_name, is_zarr
from dictlearn_cli.io.side_files import SideFileFinder
from dictlearn_cli.io.streams import is_standard_stream
from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.files import WriteSettings
from dictlearn_cli.settings.run import ListSettings
from dictlearn_cli.settings.warning import warn


@dataclass(frozen=True)
class InputNames:
    """`INPUT...` and `--files-from`, with the `-o` that they are written to."""

    arguments: Sequence[str]
    lists: ListSettings
    output: str

    def find(self, suffixes: tuple[str, ...] | None = None) -> list[Input]:
        """The files that the names stand for, without those in the output folder."""
        arguments, lists = self.arguments, self.lists
        output = None if is_standard_stream(self.output) else self.output
        if output and Path(output).is_dir():
            # From the second run on, `photos/*` names the output folder `photos/clean` too.
            folder = os.path.normpath(output)
            arguments = [at for at in arguments if os.path.normpath(at) != folder] or arguments
        return find_inputs(
            arguments,
            files_from=lists.files_from,
            null=lists.null,
            exclude=output,
            suffixes=suffixes,
        )

    @property
    def mirrored(self) -> bool:
        """Whether the output is a folder, in which the tree of the inputs is mirrored."""
        first, *others = self.arguments or [""]
        is_folder = Path(first).is_dir() and not is_zarr(first)
        several = bool(others) or is_folder or self.lists.files_from is not None
        return planning.names_folder(self.output, several=several)


def inputs_of_one_output(
    run: Run,
    inputs: Sequence[Input],
    *,
    mask: str | None = None,
    checkpoint: Path | None = None,
    init: Path | None = None,
) -> dict[Input, Path | None]:
    """For a command that gathers its inputs into one file: those to read, each with its mask.

    It applies `--shard`, `--skip-existing` and `--dry-run`, and is empty if that leaves no work.
    """
    if planning.names_folder(run.output, several=False):  # better told now than after the work
        raise SettingsError(f"output {run.output} is a folder; name a file")
    batch, masks = run.batch, match_masks(inputs, mask)
    writes: Paths = [run.output, checkpoint] if checkpoint else [run.output]
    planning.refuse_overwriting(
        writes, [*(found.path for found in inputs), *masks.values(), *run.reads, init]
    )
    inputs = planning.take_shard(list(masks), batch.shard)
    paths = [found.path for found in inputs]
    if not inputs:
        run.report.note("there are no inputs, so nothing is written")
    elif batch.skip_existing and run.provenance.is_up_to_date([run.output], paths):
        run.report.detail(f"{run.output}: up to date")
        run.report.record(output=run.output, status="skipped")
    elif not run.claim(writes, [*paths, *planning.input_only_folders(inputs, run.output)]):
        run.report.record(output=run.output, status="skipped")
    elif batch.dry_run:
        run.report.result(run.output, inputs=paths, output=run.output, status="planned")
    else:
        refuse_streams_on_cluster(run, paths)
        return {found: masks[found] for found in inputs}
    return {}


@contextmanager
def recording_one_output(run: Run, paths: Sequence[Path]) -> Iterator[str]:
    """Gives the provenance text to store. Read `paths` and write the output within the block."""
    record, failures = run.provenance.begin(paths), run.report.failures
    yield record.text()
    record.finish([run.output], complete=run.report.failures == failures)


def refuse_streams_on_cluster(run: Run, paths: Sequence[Path]) -> None:
    """A worker cannot reach the standard input or output of the command."""
    if run.scheduler and any(map(is_standard_stream, paths)):
        raise SettingsError("workers cannot use the stream -; name files, or leave scheduler out")


def in_format(run: Run, jobs: Sequence[Job], writing: WriteSettings) -> list[Job]:
    """Outputs in a folder are named after `--format`; the name of a single one must agree."""
    if jobs and Path(run.output) not in jobs[0].target.parents:
        check_output_name(run.output, writing)
    else:
        jobs = [planning.renamed(job, writing.format) for job in jobs]
    formats = (
        format_of_name(file.target) or writing.format or format_of_name(file.name)
        for job in jobs
        for file in job.files
    )
    if jobs and writing.jpeg_quality is not None and {"jpeg", None}.isdisjoint(formats):
        warn("jpeg-quality has no effect, as no output is a JPEG; add --format jpeg")
    return list(jobs)


def due_jobs(
    run: Run, jobs: Sequence[Job], writing: WriteSettings, *, maps: bool = False
) -> list[Job]:
    """The jobs to run, after `--format`, `--shard`, `--skip-existing` and `--dry-run`.

    `maps` says that the outputs are maps of scores or labels, and not pictures.
    """
    batch, jobs = run.batch, in_format(run, jobs, writing)
    find = SideFileFinder(for_maps=maps)
    jobs = [_with_side_files(job, find) for job in jobs]
    # Every shard checks the whole plan, since it could overwrite the input of another.
    planning.refuse_collisions(jobs)
    planning.refuse_overwriting(
        (path for job in jobs for path in (*job.writes, *job.side_files_written)),
        [*(path for job in jobs for path in job.reads), *run.reads],
    )
    due = [job for job in planning.take_shard(jobs, batch.shard) if is_due(run, job, job.reads)]
    refuse_streams_on_cluster(run, [path for job in due for path in job.reads + job.writes])
    return due


def _with_side_files(job: Job, find: SideFileFinder) -> Job:
    if job.frames:
        return planning.as_sequence([_with_side_files(frame, find) for frame in job.frames])
    return replace(job, side_files=sides) if (sides := find(job.source)) else job


def is_due(run: Run, job: Job, reads: Sequence[Path | str]) -> bool:
    """Whether a job is to be run. One that is skipped, or only planned, is reported instead."""
    batch, writes = run.batch, [*job.writes, *job.side_files_written]
    up_to_date = batch.skip_existing and run.provenance.is_up_to_date(writes, reads)
    if up_to_date or not _claim(run, job, reads):
        for file in job.files:
            run.report.detail(f"{file.target}: {'up to date' if up_to_date else 'left alone'}")
            run.report.record(input=file.source, output=file.target, status="skipped")
        return False
    if batch.dry_run:
        for file in job.files:
            announce(run, file, "planned")
    return not batch.dry_run


def _claim(run: Run, job: Job, reads: Paths) -> bool:
    # The source of a job of `reconstruct` is only a name.
    sources = [Input(job.source, job.name)] if job.source in reads else []
    inputs = [*reads, *planning.input_only_folders(sources, job.target)]
    sides = {file.target: file.side_files_written for file in job.files}
    return run.claim(job.writes, inputs, side_files=sides)


def announce(run: Run, job: Job, status: str, **fields: Any) -> None:
    """Report the outputs of one job."""
    if mask := job.mask_source or job.mask_target:
        fields["mask"] = mask
    if sides := job.side_files_written:  # Standard output lists only images, for the next command.
        fields["side_files"] = list(sides)
    paths = "\n".join(map(str, job.writes))
    run.report.result(paths, input=job.source, output=job.target, status=status, **fields)
