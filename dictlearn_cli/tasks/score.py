"""The work of `score`: the pipeline of `denoise`, with maps for outputs and scores to report."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from dictlearn_cli.arrays.tally import Tally
from dictlearn_cli.batch.planning import Job
from dictlearn_cli.batch.run import Run
from dictlearn_cli.compute.devices import namespace_for
from dictlearn_cli.io.images import Layout
from dictlearn_cli.io.images.masks import map_layout
from dictlearn_cli.io.streams import input_name
from dictlearn_cli.restore.pipeline import Report
from dictlearn_cli.restore.score import Score, best_of, total_tallies
from dictlearn_cli.settings.files import ReadSettings, WriteSettings
from dictlearn_cli.settings.warning import warn
from dictlearn_cli.tasks.restore import restore_files
from dictlearn_cli.tasks.restore_task import Task


def score_files(
    run: Run,
    jobs: Sequence[Job],
    scorer: Score,
    names: Sequence[str],
    reading: ReadSettings,
    format: str | None,
    nodata: float | None,
) -> None:
    """`names` are those of the scorer's dictionaries, as typed."""
    if run.scheduler is None:
        namespace_for(scorer.device)  # A missing GPU is an error before any work.
    task = Task(
        scorer,
        reading,
        WriteSettings(format=format),
        nodata,
        map_layout=partial(map_layout, dtype="uint8" if len(names) > 1 else "float32"),
        writes=scorer.maps,
    )
    restore_files(run, jobs, task, partial(_announce, names, scorer))


def _announce(
    names: Sequence[str],
    scorer: Score,
    run: Run,
    job: Job,
    layout: Layout,
    reports: dict[int, Report],
) -> None:
    """With 2-D patches, each plane has a report, and each file of a sequence its own scores."""
    run.report.detail(f"{job.source}: {layout.describe()}")
    by_plane, count = scorer.size[0] == 1, layout.plane_count // len(job.files)
    for number, file in enumerate(job.files):
        own = (
            [reports[at] for at in range(number * count, (number + 1) * count)] if by_plane else []
        )
        tallies = total_tallies(own or list(reports.values()))
        fields = _fields(names, tallies)
        if fields["best"] is None:
            warn("no pixel is valid, so it has no score", input_name(file.source))
        if len(own) > 1:
            fields["planes"] = [_fields(names, report.tallies) for report in own]
        files = {"input": file.source} | ({"output": file.target} if scorer.maps else {})
        files |= {"mask": file.mask_source} if file.mask_source else {}
        status = "written" if scorer.maps else "scored"
        run.report.result(_lines(file, fields), **files, status=status, **fields)


def _fields(names: Sequence[str], tallies: Sequence[Tally]) -> dict[str, Any]:
    best = best_of(tallies)
    scores = [
        {
            "dictionary": name,
            "objective": tally.objective,
            "relative_error": tally.relative_error,
            "nonzeros": tally.nonzeros,
        }
        for name, tally in zip(names, tallies, strict=True)
    ]
    return {"best": None if best is None else names[best], "scores": scores}


def _lines(file: Job, fields: dict[str, Any]) -> str:
    """One for each dictionary, the best first."""
    return "\n".join(
        f"{file.source}: {one['dictionary']}: objective {one['objective']:.4g}, "
        f"relative error {one['relative_error']:.3g}, {one['nonzeros']:.1f} non-zeros"
        + (" (best)" if place == 0 and fields["best"] and len(fields["scores"]) > 1 else "")
        for place, one in enumerate(sorted(fields["scores"], key=lambda one: one["objective"]))
    )
