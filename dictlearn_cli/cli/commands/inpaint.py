"""`dictlearn inpaint`."""

from dictlearn_cli.batch.masks import full_mask_name, saving_masks
from dictlearn_cli.batch.selection import due_jobs
from dictlearn_cli.batch.sequences import restoring_jobs
from dictlearn_cli.cli.call import Call
from dictlearn_cli.cli.command import (
    IMAGE_OUTPUT,
    PRIOR,
    File,
    command,
    refuse_unused_patch_size,
)
from dictlearn_cli.settings.files import ReadSettings, WriteSettings
from dictlearn_cli.settings.inpainting import InpaintSettings
from dictlearn_cli.settings.patches import ImportSettings
from dictlearn_cli.settings.run import BatchSettings, ClusterSettings
from dictlearn_cli.settings.stacks import StackSettings
from dictlearn_cli.settings.validity import NodataSettings


@command(
    "INPUT...",
    example="dictlearn inpaint scratched.png --mask scratch.png -o mended.png\n"
    "dictlearn inpaint scans/ --mask masks/ --grow 1 -o mended/\n"
    "dictlearn inpaint scans/ --find dust --save-mask found/ -o mended/",
    files={
        "output": IMAGE_OUTPUT,
        "mask": File(
            "An image whose non-zero pixels mark what is missing in every input; or a folder "
            "with a mask for each, named like it."
        ),
        "save_mask": File(
            "Write what was filled as a mask, to check or edit: a file, or a folder for several."
        ),
        "dictionary": PRIOR,
    },
    groups=[
        InpaintSettings,
        StackSettings,
        NodataSettings,
        ImportSettings,
        ReadSettings,
        WriteSettings,
        BatchSettings,
        ClusterSettings,
    ],
)
def inpaint(call: Call) -> None:
    """Fill in missing pixels, scratches and holes.

    Known pixels stay as they are. In a float image, NaN pixels are missing without a mask.
    The planes of a stack are filled from their neighbours too.
    """
    refuse_unused_patch_size(call)
    jobs = restoring_jobs(call.inputs, call.file("mask"), call.settings(StackSettings))
    if saved := call.file("save-mask"):
        mirror = call.inputs.mirrored
        jobs = saving_masks(jobs, saved, full_mask_name, mirror=mirror, flag="save-mask")
    if jobs := due_jobs(call.run, jobs, call.settings(WriteSettings)):
        from dictlearn_cli.io.priors import load_prior
        from dictlearn_cli.restore.inpaint import Inpaint
        from dictlearn_cli.tasks.restore import restore_files
        from dictlearn_cli.tasks.restore_task import Task

        settings = call.settings(InpaintSettings)
        prior = load_prior(call.file("dictionary"), call.settings(ImportSettings).patch_size)
        task = Task(
            Inpaint(settings, call.settings(StackSettings), prior),
            call.settings(ReadSettings),
            call.settings(WriteSettings),
            call.settings(NodataSettings).nodata,
            masks_mark_missing=True,
            integers_need_mask=settings.find is None,
        )
        restore_files(call.run, jobs, task)
