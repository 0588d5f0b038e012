"""What commands over many files share: finding inputs, choosing the work, and reporting it."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dictlearn_cli.batch import planning
from dictlearn_cli.batch.planning import Job
from dictlearn_cli.batch.runner import open_runner
from dictlearn_cli.cli.call import Call
from dictlearn_cli.cli.command import File
from dictlearn_cli.io import discovery
from dictlearn_cli.io.discovery import Input
from dictlearn_cli.io.streams import is_standard_stream
from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.files import ReadSettings, WriteSettings
from dictlearn_cli.settings.run import BatchSettings, ClusterSettings, ListSettings

if TYPE_CHECKING:
    from dictlearn_cli.batch.rewriting import Edit, Finding

IMAGE_OUTPUT = File(
    "A file for one image, a folder for several, or - for standard output.", required=True
)

# From the findings of an image's parts: fields for `--json`, and words for `-v`.
Summary = Callable[[list["Finding"]], tuple[dict[str, Any], str]]


def find_inputs(call: Call) -> list[Input]:
    """The files that `INPUT...` and `--files-from` stand for."""
    lists, arguments = call.settings(ListSettings), call.arguments["input"]
    output = None if is_standard_stream(call.output) else call.output
    if output and Path(output).is_dir():
        # From the second run on, `photos/*` names the output folder `photos/clean` too.
        others = [word for word in arguments if os.path.normpath(word) != os.path.normpath(output)]
        arguments = others or arguments
    return discovery.find_inputs(
        arguments, files_from=lists.files_from, null=lists.null, exclude=output
    )


def inputs_of_one_output(call: Call) -> list[Input]:
    """For a command that gathers its inputs into one file: those to read, or none to stop.

    It applies `--shard`, `--skip-existing` and `--dry-run`, where the command has them.
    """
    batch, inputs = call.settings(BatchSettings), find_inputs(call)
    planning.refuse_overwriting([call.output], [*(found.path for found in inputs), *call.reads])
    inputs = planning.take_shard(inputs, batch.shard)
    paths = [found.path for found in inputs]
    if not inputs:
        call.report.note("there are no inputs, so nothing is written")
    elif batch.skip_existing and planning.is_up_to_date([call.output], paths):
        call.report.detail(f"{call.output}: up to date")
        call.report.record(output=call.output, status="skipped")
    elif batch.dry_run:
        call.report.result(call.output, inputs=paths, output=call.output, status="planned")
    else:
        refuse_streams_on_cluster(call, paths)
        return inputs
    return []


def refuse_streams_on_cluster(call: Call, paths: Sequence[Path]) -> None:
    """Workers have standard streams of their own."""
    if call.settings(ClusterSettings).scheduler and any(map(is_standard_stream, paths)):
        raise SettingsError("workers cannot use the stream -; name files, or leave scheduler out")


def mirrors(call: Call) -> bool:
    """Whether the output is a folder, in which the tree of the inputs is mirrored."""
    first, *others = call.arguments["input"] or [None]
    several = bool(others) or "files-from" in call.typed or Path(first).is_dir()
    return planning.names_folder(call.output, several=several)


def run_jobs(
    call: Call, jobs: Sequence[Job], make_edit: Callable[[], "Edit"], summarise: Summary
) -> None:
    """Rewrite images. The edit is made, and NumPy imported, only if there is work to do."""
    jobs = _due(call, jobs)
    if not jobs:
        return
    refuse_streams_on_cluster(call, [path for job in jobs for path in job.reads + job.writes])
    from dictlearn_cli.batch.rewriting import Recipe, rewrite_all

    recipe = Recipe(make_edit(), call.settings(ReadSettings), call.settings(WriteSettings).dtype)
    scheduler, reads = call.settings(ClusterSettings).scheduler, [job.source for job in jobs]
    with (
        open_runner(call.threads, scheduler, reads=reads, writes=Path(call.output)) as runner,
        call.report.progress(len(jobs), "file") as bar,
    ):
        for outcome in rewrite_all(jobs, recipe, runner):
            job = outcome.item
            if outcome.error is None:
                layout, (fields, words) = outcome.value.layout, summarise(outcome.value.findings)
                call.report.detail(f"{job.source}: {layout.describe()}; {words}")
                announce(call, job, "written", axes=layout.axes, shape=layout.shape, **fields)
            else:
                call.report.failure(job.source, outcome.error)
            bar.update()


def count_missing(findings: list["Finding"]) -> tuple[dict[str, Any], str]:
    """The summary of `inpaint` and `degrade`."""
    missing = sum(finding["missing"] for finding in findings)
    return {"missing": missing}, f"{missing} pixels missing"


def _due(call: Call, jobs: Sequence[Job]) -> list[Job]:
    batch = call.settings(BatchSettings)
    # Every shard checks the whole plan, since it could overwrite the input of another.
    planning.refuse_collisions(jobs)
    planning.refuse_overwriting(
        (path for job in jobs for path in job.writes),
        [*(path for job in jobs for path in job.reads), *call.reads],
    )
    return [job for job in planning.take_shard(jobs, batch.shard) if is_due(call, job, job.reads)]


def is_due(call: Call, job: Job, reads: Sequence[Path | str]) -> bool:
    """Whether a job is to be run. One that is up to date, or only planned, is reported instead."""
    batch = call.settings(BatchSettings)
    if batch.skip_existing and planning.is_up_to_date(job.writes, reads):
        call.report.detail(f"{job.target}: up to date")
        call.report.record(input=job.source, output=job.target, status="skipped")
        return False
    if batch.dry_run:
        announce(call, job, "planned")
    return not batch.dry_run


def announce(call: Call, job: Job, status: str, **fields: Any) -> None:
    if mask := job.mask_source or job.mask_target:
        fields["mask"] = mask
    paths = "\n".join(map(str, job.writes))
    call.report.result(paths, input=job.source, output=job.target, status=status, **fields)
