"""`dictlearn deblur`."""

from pathlib import Path

from dictlearn_cli.batch.planning import refuse_overwriting
from dictlearn_cli.batch.selection import due_jobs
from dictlearn_cli.batch.sequences import restoring_jobs
from dictlearn_cli.cli.call import Call
from dictlearn_cli.cli.command import (
    IMAGE_OUTPUT,
    INVALID_MASK,
    PRIOR,
    command,
    refuse_unused_patch_size,
)
from dictlearn_cli.settings.deblurring import PSF_FORMS, DeblurSettings, PsfSettings
from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.files import ReadSettings, WriteSettings
from dictlearn_cli.settings.patches import ImportSettings
from dictlearn_cli.settings.run import BatchSettings, ClusterSettings
from dictlearn_cli.settings.stacks import StackSettings
from dictlearn_cli.settings.validity import NodataSettings


@command(
    "INPUT...",
    example="dictlearn deblur shaken.png --psf motion:15,30 -o sharp.png\n"
    "dictlearn deblur stacks/ --psf bead.tif -o sharp/ --dtype float32",
    files={
        "output": IMAGE_OUTPUT,
        "dictionary": PRIOR,
        "mask": INVALID_MASK,
    },
    groups=[
        PsfSettings,
        DeblurSettings,
        StackSettings,
        NodataSettings,
        ImportSettings,
        ReadSettings,
        WriteSettings,
        BatchSettings,
        ClusterSettings,
    ],
)
def deblur(call: Call) -> None:
    """Undo a known blur, and remove the noise.

    The noise is estimated for each image unless --sigma or --gain gives it. A 3-D PSF deblurs each
    volume as a whole; a 2-D one takes a stack plane by plane, with one model of its noise.
    """
    if (psf := call.settings(PsfSettings).psf) is None:
        raise SettingsError(f"psf is missing; give --psf as {PSF_FORMS}")
    refuse_unused_patch_size(call)
    jobs = restoring_jobs(call.inputs, call.file("mask"), call.settings(StackSettings))
    # The PSF may lie in the folder of the images.
    jobs = [job for job in jobs if job.source.absolute() != Path(psf).absolute()] or jobs
    refuse_overwriting((path for job in jobs for path in job.writes), [psf])
    if jobs := due_jobs(call.run, jobs, call.settings(WriteSettings)):
        from dictlearn_cli.io.priors import load_prior
        from dictlearn_cli.io.psf_file import load_psf
        from dictlearn_cli.restore.deblur import Deblur
        from dictlearn_cli.tasks.restore import restore_files
        from dictlearn_cli.tasks.restore_task import Task

        prior = load_prior(call.file("dictionary"), call.settings(ImportSettings).patch_size)
        settings = call.settings(DeblurSettings), call.settings(StackSettings)
        task = Task(
            Deblur.of(load_psf(psf), *settings, prior, call.settings(WriteSettings).dtype),
            call.settings(ReadSettings),
            call.settings(WriteSettings),
            call.settings(NodataSettings).nodata,
            dither=True,
        )
        restore_files(call.run, jobs, task)
