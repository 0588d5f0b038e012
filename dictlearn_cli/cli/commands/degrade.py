"""`dictlearn degrade`."""

from functools import partial

from dictlearn_cli.batch.masks import mask_beside, plane_mask_name, saving_masks
from dictlearn_cli.batch.planning import plan_jobs
from dictlearn_cli.batch.selection import due_jobs
from dictlearn_cli.cli.call import Call
from dictlearn_cli.cli.command import IMAGE_OUTPUT, File, command
from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.files import ReadSettings, WriteSettings
from dictlearn_cli.settings.run import BatchSettings
from dictlearn_cli.settings.trials import DegradeSettings


@command(
    "INPUT...",
    example="dictlearn degrade photo.png -o noisy.png --sigma 25\n"
    "dictlearn degrade cells.tif -o dim.tif --gain 8 --offset 100 --sigma 2\n"
    "dictlearn degrade photo.png -o holed.png --missing 0.5 --mask mask.png",
    files={
        "output": IMAGE_OUTPUT,
        "mask": File(
            "File or folder for the masks of --missing. Left out, the output NAME.png has "
            "NAME.mask.png beside it, and the folder NAME has NAME.masks."
        ),
    },
    groups=[DegradeSettings, ReadSettings, WriteSettings, BatchSettings],
)
def degrade(call: Call) -> None:
    """Add noise or drop pixels, to try things out."""
    settings = call.settings(DegradeSettings)
    if settings.sigma is None and settings.gain is None and settings.missing is None:
        raise SettingsError("there is nothing to do; give --sigma, --gain or --missing")
    mirror, writing = call.inputs.mirrored, call.settings(WriteSettings)
    jobs = plan_jobs(call.inputs.find(), call.output, mirror=mirror)
    if settings.missing is not None:
        mask = call.file("mask") or mask_beside(call.output, mirror)
        name_of = partial(plane_mask_name, format=writing.format)
        jobs = saving_masks(jobs, mask, name_of, mirror=mirror, flag="mask")
    if jobs := due_jobs(call.run, jobs, writing):
        from dictlearn_cli.restore.degrade import Degrade
        from dictlearn_cli.tasks.restore import restore_files
        from dictlearn_cli.tasks.restore_task import Task

        task = Task(Degrade(settings), call.settings(ReadSettings), writing, saves_2d_mask=True)
        restore_files(call.run, jobs, task)
