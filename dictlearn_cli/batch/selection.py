"""What commands over many files share: finding inputs, and choosing the work that is due."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dictlearn_cli.batch import planning
from dictlearn_cli.batch.masks import match_masks
from dictlearn_cli.batch.planning import Job
from dictlearn_cli.batch.request import Request
from dictlearn_cli.io import discovery
from dictlearn_cli.io.discovery import Input
from dictlearn_cli.io.formats import check_output_name, format_of_name, is_zarr
from dictlearn_cli.io.streams import is_standard_stream
from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.files import WriteSettings
from dictlearn_cli.settings.run import BatchSettings, ClusterSettings, ListSettings


def find_inputs(request: Request, suffixes: tuple[str, ...] | None = None) -> list[Input]:
    """The files that `INPUT...` and `--files-from` stand for."""
    lists, arguments = request.settings(ListSettings), request.arguments["input"]
    output = None if is_standard_stream(request.output) else request.output
    if output and Path(output).is_dir():
        # From the second run on, `photos/*` names the output folder `photos/clean` too.
        others = [word for word in arguments if os.path.normpath(word) != os.path.normpath(output)]
        arguments = others or arguments
    return discovery.find_inputs(
        arguments, files_from=lists.files_from, null=lists.null, exclude=output, suffixes=suffixes
    )


def inputs_of_one_output(
    request: Request, suffixes: tuple[str, ...] | None = None, mask: str | None = None
) -> list[Input]:
    """For a command that gathers its inputs into one file: those to read, or none to stop.

    It applies `--shard`, `--skip-existing` and `--dry-run`, where the command has them. What
    `mask` names is no input.
    """
    batch, inputs = request.settings(BatchSettings), find_inputs(request, suffixes)
    planning.refuse_overwriting(
        [request.output], [*(found.path for found in inputs), *request.reads]
    )
    inputs = planning.take_shard(list(match_masks(inputs, mask)), batch.shard)
    paths = [found.path for found in inputs]
    if not inputs:
        request.report.note("there are no inputs, so nothing is written")
    elif batch.skip_existing and request.provenance.is_up_to_date([request.output], paths):
        request.report.detail(f"{request.output}: up to date")
        request.report.record(output=request.output, status="skipped")
    elif batch.dry_run:
        request.report.result(request.output, inputs=paths, output=request.output, status="planned")
    else:
        refuse_streams_on_cluster(request, paths)
        return inputs
    return []


@contextmanager
def recording_one_output(request: Request, paths: Sequence[Path]) -> Iterator[str]:
    """Around the reading of `paths` and the writing of the output, whose provenance it gives."""
    record, failures = request.provenance.begin(paths), request.report.failures
    yield record.text()
    record.finish([request.output], complete=request.report.failures == failures)


def refuse_streams_on_cluster(request: Request, paths: Sequence[Path]) -> None:
    """Workers have standard streams of their own."""
    if request.settings(ClusterSettings).scheduler and any(map(is_standard_stream, paths)):
        raise SettingsError("workers cannot use the stream -; name files, or leave scheduler out")


def mirrors(request: Request) -> bool:
    """Whether the output is a folder, in which the tree of the inputs is mirrored."""
    first, *others = request.arguments["input"] or [None]
    several = (
        bool(others)
        or "files-from" in request.typed
        or (Path(first).is_dir() and not is_zarr(first))
    )
    return planning.names_folder(request.output, several=several)


def in_format(request: Request, jobs: Sequence[Job]) -> list[Job]:
    """Outputs in a folder are named after `--format`; the name of a single one must agree."""
    writing = request.settings(WriteSettings)
    if len(jobs) == 1 and jobs[0].target == Path(request.output):
        check_output_name(request.output, writing)
    else:
        jobs = [planning.renamed(job, writing.format) for job in jobs]
    formats = (
        format_of_name(file.target) or writing.format or format_of_name(file.name)
        for job in jobs
        for file in job.files
    )
    if jobs and writing.jpeg_quality is not None and {"jpeg", None}.isdisjoint(formats):
        request.report.warn("jpeg-quality has no effect, as no output is a JPEG; add --format jpeg")
    return list(jobs)


def due_jobs(request: Request, jobs: Sequence[Job]) -> list[Job]:
    """Those of this shard that are neither up to date nor only planned."""
    batch, jobs = request.settings(BatchSettings), in_format(request, jobs)
    # Every shard checks the whole plan, since it could overwrite the input of another.
    planning.refuse_collisions(jobs)
    planning.refuse_overwriting(
        (path for job in jobs for path in job.writes),
        [*(path for job in jobs for path in job.reads), *request.reads],
    )
    due = [job for job in planning.take_shard(jobs, batch.shard) if is_due(request, job, job.reads)]
    refuse_streams_on_cluster(request, [path for job in due for path in job.reads + job.writes])
    return due


def is_due(request: Request, job: Job, reads: Sequence[Path | str]) -> bool:
    """Whether a job is to be run. One that is up to date, or only planned, is reported instead."""
    batch = request.settings(BatchSettings)
    if batch.skip_existing and request.provenance.is_up_to_date(job.writes, reads):
        for file in job.files:
            request.report.detail(f"{file.target}: up to date")
            request.report.record(input=file.source, output=file.target, status="skipped")
        return False
    if batch.dry_run:
        for file in job.files:
            announce(request, file, "planned")
    return not batch.dry_run


def announce(request: Request, job: Job, status: str, **fields: Any) -> None:
    if mask := job.mask_source or job.mask_target:
        fields["mask"] = mask
    paths = "\n".join(map(str, job.writes))
    request.report.result(paths, input=job.source, output=job.target, status=status, **fields)
