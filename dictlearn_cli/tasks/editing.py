"""What the commands that turn images into images share: running an edit, and reporting it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from dictlearn_cli.batch.choice import open_runner
from dictlearn_cli.batch.edits import EachPlane, Edit, Finding, PlaneEdit
from dictlearn_cli.batch.planning import Job
from dictlearn_cli.batch.request import Request
from dictlearn_cli.batch.rewriting import Rewriting, rewrite_all
from dictlearn_cli.batch.selection import announce
from dictlearn_cli.settings.files import ReadSettings, WriteSettings
from dictlearn_cli.settings.run import ClusterSettings

# From the findings of an image's pieces: fields for `--json`, and words for `-v`. The field
# `warnings`, a list of sentences, is printed too.
Summary = Callable[[list[Finding]], tuple[dict[str, Any], str]]


def run_edit(
    request: Request, jobs: Sequence[Job], edit: Edit | PlaneEdit, summarise: Summary
) -> None:
    """Rewrite images, on threads or on a cluster."""
    edit = edit if isinstance(edit, Edit) else EachPlane(edit)
    reading, writing = request.settings(ReadSettings), request.settings(WriteSettings)
    rewriting = Rewriting(edit, reading, writing, report=request.report)
    scheduler, reads = request.settings(ClusterSettings).scheduler, [job.source for job in jobs]
    with (
        open_runner(request.threads, scheduler, reads=reads, writes=Path(request.output)) as runner,
        request.report.progress(len(jobs), "file") as bar,
    ):
        for outcome in rewrite_all(jobs, rewriting, runner):
            job = outcome.item
            if outcome.error is None:
                layout, (fields, words) = outcome.value.layout, summarise(outcome.value.findings)
                request.report.detail(f"{job.source}: {layout.describe()}; {words}")
                for doubt in fields.get("warnings", ()):
                    request.report.warn(f"{job.source}: {doubt}")
                announce(request, job, "written", axes=layout.axes, shape=layout.shape, **fields)
            else:
                request.report.failure(job.source, outcome.error)
            bar.update()


def count_missing(findings: list[Finding]) -> tuple[dict[str, Any], str]:
    """The summary of `inpaint` and `degrade`."""
    missing = sum(finding["missing"] for finding in findings)
    return {"missing": missing}, f"{missing} pixels missing"
