"""`dictlearn degrade`."""

from dictlearn_cli.batch.masks import plan_with_masks
from dictlearn_cli.batch.planning import plan_jobs
from dictlearn_cli.batch.selection import due_jobs, find_inputs, mirrors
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
    inputs, mirror = find_inputs(call.inputs, call.output), mirrors(call.inputs, call.output)
    if settings.missing is None:
        jobs = plan_jobs(inputs, call.output, mirror=mirror)
    else:
        format = call.settings(WriteSettings).format
        jobs = plan_with_masks(inputs, call.output, call.file("mask"), mirror=mirror, format=format)
    if jobs := due_jobs(call.run, jobs, call.settings(WriteSettings)):
        from dictlearn_cli.restore.degrade import Degrade
        from dictlearn_cli.tasks.restore import Task, restore_files

        reading, writing = call.settings(ReadSettings), call.settings(WriteSettings)
        restore_files(
            call.run, jobs, Task(Degrade(settings), reading, writing, saves_one_plane=True)
        )
