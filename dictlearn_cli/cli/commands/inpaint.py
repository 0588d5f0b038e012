"""`dictlearn inpaint`."""

from dataclasses import replace
from typing import TYPE_CHECKING

from dictlearn_cli.batch.masks import match_masks
from dictlearn_cli.batch.planning import plan_jobs
from dictlearn_cli.batch.selection import (
    IMAGE_OUTPUT,
    count_missing,
    find_inputs,
    mirrors,
    run_jobs,
)
from dictlearn_cli.cli.call import Call
from dictlearn_cli.cli.command import File, command
from dictlearn_cli.settings.files import ReadSettings, WriteSettings
from dictlearn_cli.settings.patches import ImportSettings
from dictlearn_cli.settings.run import BatchSettings, ClusterSettings

if TYPE_CHECKING:
    from dictlearn_cli.batch.rewriting import Edit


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

    def make_edit() -> "Edit":
        from dictlearn_cli.io.priors import load_prior
        from dictlearn_cli.tasks.inpaint import Inpaint

        path = call.file("dictionary")
        prior = None if path is None else load_prior(path, call.settings(ImportSettings).patch_size)
        return Inpaint(prior, call.settings(ReadSettings))

    masks = match_masks(find_inputs(call), call.file("mask"))
    jobs = plan_jobs(list(masks), call.output, mirror=mirrors(call))
    jobs = [replace(job, mask_source=mask) for job, mask in zip(jobs, masks.values(), strict=True)]
    run_jobs(call, jobs, make_edit, count_missing)
