"""What the commands that turn images into images share: running an edit, and reporting it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from dictlearn_cli.batch.choice import open_runner
from dictlearn_cli.batch.edits import Edit, Finding
from dictlearn_cli.batch.planning import Job
from dictlearn_cli.batch.request import Request
from dictlearn_cli.batch.rewriting import Rewriting, Rewritten, rewrite_all
from dictlearn_cli.batch.selection import announce
from dictlearn_cli.settings.files import ReadSettings, WriteSettings
from dictlearn_cli.settings.run import ClusterSettings

# From the findings of an image's pieces: fields for `--json`, and words for `-v`. The field
# `warnings`, a list of sentences, is printed too.
Summary = Callable[[list[Finding]], tuple[dict[str, Any], str]]


def run_edit(request: Request, jobs: Sequence[Job], edit: Edit, summarise: Summary) -> None:
    """Rewrite images, on threads or on a cluster."""
    reading, writing = request.settings(ReadSettings), request.settings(WriteSettings)
    rewriting = Rewriting(edit, reading, writing, request.provenance, report=request.report)
    scheduler, reads = (
        request.settings(ClusterSettings).scheduler,
        [file.source for job in jobs for file in job.files],
    )
    with (
        open_runner(request.threads, scheduler, reads=reads, writes=Path(request.output)) as runner,
        request.report.progress(len(reads), "file") as bar,
    ):
        for outcome in rewrite_all(jobs, rewriting, runner):
            if outcome.error is None:
                _report(request, outcome.item, outcome.value, summarise)
            else:
                request.report.failure(outcome.item.source, outcome.error)
                for frame in outcome.item.frames[1:]:
                    request.report.record(input=frame.source, status="failed", error=outcome.error)
            bar.update(len(outcome.item.files))


def _report(request: Request, job: Job, done: Rewritten, summarise: Summary) -> None:
    fields, words = summarise(done.findings)
    request.report.detail(f"{job.source}: {done.layout.describe()}; {words}")
    for doubt in fields.get("warnings", ()):
        request.report.warn(f"{job.source}: {doubt}")
    # The files of a sequence each have their share of the findings, and lack its first axis.
    share, axes = len(done.findings) // len(job.files), slice(int(bool(job.frames)), None)
    for number, file in enumerate(job.files):
        if job.frames and share:
            fields, _ = summarise(done.findings[number * share : (number + 1) * share])
        shown = {"axes": done.layout.axes[axes], "shape": done.layout.shape[axes]}
        announce(request, file, "written", **shown, **fields)


def count_missing(findings: list[Finding]) -> tuple[dict[str, Any], str]:
    """The summary of `inpaint` and `degrade`."""
    missing = sum(finding["missing"] for finding in findings)
    return {"missing": missing}, f"{missing} pixels missing"
