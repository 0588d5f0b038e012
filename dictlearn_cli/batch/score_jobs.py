"""Planning the jobs of `score`, whose outputs are optional and unlike their inputs."""

from dataclasses import replace
from pathlib import Path

from dictlearn_cli.batch import planning
from dictlearn_cli.batch.masks import match_masks
from dictlearn_cli.batch.planning import Job
from dictlearn_cli.batch.run import Run
from dictlearn_cli.batch.selection import InputNames, due_jobs, refuse_streams_on_cluster
from dictlearn_cli.batch.sequences import in_sequences, restoring_jobs
from dictlearn_cli.io.formats import IMAGE_FORMATS, format_of_name, output_name
from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.files import SUFFIX_OF_FORMAT, WriteSettings
from dictlearn_cli.settings.scoring import MapSettings
from dictlearn_cli.settings.stacks import StackSettings

_LOSSY = ("jpeg", "avif", "heic")


def due_score_jobs(
    run: Run, names: InputNames, mask: str | None, maps: MapSettings, labels: bool
) -> list[Job]:
    """The jobs to run. Without an output, their targets mean nothing."""
    stack = StackSettings(sequence=maps.sequence)
    if run.output is None:
        return _without_outputs(run, replace(names, output="-"), mask, stack)
    jobs = restoring_jobs(names, mask, stack)
    if maps.format or not names.mirrored:
        _refuse_unfit(SUFFIX_OF_FORMAT[maps.format] if maps.format else run.output, labels)
    else:
        jobs = [_named_for_map(job, labels) for job in jobs]
    return due_jobs(run, jobs, WriteSettings(format=maps.format), maps=True)


def _without_outputs(
    run: Run, names: InputNames, mask: str | None, stack: StackSettings
) -> list[Job]:
    masks = match_masks(names.find(), mask)
    jobs = [Job(found.path, Path(), found.name, its) for found, its in masks.items()]
    jobs = planning.take_shard(in_sequences(jobs, stack), run.batch.shard)
    if run.batch.dry_run:
        for file in (file for job in jobs for file in job.files):
            run.report.result(file.source, input=file.source, status="planned")
        return []
    refuse_streams_on_cluster(run, [path for job in jobs for path in job.reads])
    return jobs


def _named_for_map(job: Job, labels: bool) -> Job:
    """A job of a mirrored tree, in a format that holds its map exactly."""
    if job.frames:
        return planning.as_sequence([_named_for_map(frame, labels) for frame in job.frames])
    own = format_of_name(job.name)
    if own in ("npy", "nifti", "zarr"):
        return job
    format = "png" if labels and own in ("png", "jpeg", "bmp", "pnm") else "tiff"
    return replace(planning.renamed(job, format), name=output_name(job.name, format))


def _refuse_unfit(name: str, labels: bool) -> None:
    if (format := format_of_name(name)) is None:
        return
    label = IMAGE_FORMATS[format].label
    if labels and format in _LOSSY:
        raise SettingsError(f"{label} would blur the labels; name a .png or .tif output")
    if not labels and IMAGE_FORMATS[format].capacity:
        raise SettingsError(
            f"{label} cannot hold a map of the objective, which is float32; name a .tif or .npy "
            "output, or give several dictionaries for a map of labels"
        )
