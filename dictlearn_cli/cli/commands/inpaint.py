"""`dictlearn inpaint`."""

from dataclasses import replace

from dictlearn_cli.batch.masks import match_masks
from dictlearn_cli.batch.planning import plan_jobs
from dictlearn_cli.batch.selection import due_jobs, find_inputs, mirrors
from dictlearn_cli.cli.call import Call
from dictlearn_cli.cli.command import IMAGE_OUTPUT, File, command
from dictlearn_cli.settings.files import ReadSettings, WriteSettings
from dictlearn_cli.settings.patches import ImportSettings
from dictlearn_cli.settings.run import BatchSettings, ClusterSettings


@command(
    "INPUT...",
    example="dictlearn inpaint scratched.png --mask scratch.png -o mended.png\n"
    "dictlearn inpaint scans/ --mask masks/ -o mended/",
    files={
        "output": IMAGE_OUTPUT,
        "mask": File(
            "An image whose non-zero pixels mark what is missing in every input; or a folder "
            "with a mask for each, named like it."
        ),
        "dictionary": File("A dictionary or tuned denoiser to use in place of the shipped one."),
    },
    groups=[ImportSettings, ReadSettings, WriteSettings, BatchSettings, ClusterSettings],
)
def inpaint(call: Call) -> None:
    """Fill in missing pixels, scratches and holes.

    Known pixels stay as they are. In a float image, NaN pixels are missing without a mask.
    """
    masks = match_masks(find_inputs(call), call.file("mask"))
    jobs = plan_jobs(list(masks), call.output, mirror=mirrors(call))
    jobs = [replace(job, mask_source=mask) for job, mask in zip(jobs, masks.values(), strict=True)]
    if jobs := due_jobs(call, jobs):
        from dictlearn_cli.tasks.inpaint import inpaint_files

        inpaint_files(call, jobs)
