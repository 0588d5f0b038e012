"""`dictlearn denoise`."""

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
from dictlearn_cli.settings.coding import DeviceSettings
from dictlearn_cli.settings.files import ReadSettings, WriteSettings
from dictlearn_cli.settings.patches import ImportSettings
from dictlearn_cli.settings.restoration import DenoiseSettings
from dictlearn_cli.settings.run import BatchSettings, ClusterSettings
from dictlearn_cli.settings.stacks import StackSettings
from dictlearn_cli.settings.validity import NodataSettings


@command(
    "INPUT...",
    example="dictlearn denoise photos/ -o clean/\n"
    "dictlearn denoise noisy.png -o clean.png --sigma 25 --quality fast\n"
    "dictlearn denoise frames/ -o clean/ --sequence",
    files={
        "output": IMAGE_OUTPUT,
        "dictionary": PRIOR,
        "mask": INVALID_MASK,
    },
    groups=[
        DenoiseSettings,
        StackSettings,
        NodataSettings,
        ImportSettings,
        ReadSettings,
        WriteSettings,
        BatchSettings,
        ClusterSettings,
        DeviceSettings,
    ],
)
def denoise(call: Call) -> None:
    """Remove noise from images and stacks.

    The noise is estimated for each image unless --sigma or --gain gives it. A stack has one model
    of its noise, and its planes are denoised with their neighbours in time and depth.
    """
    refuse_unused_patch_size(call)
    jobs = restoring_jobs(call.inputs, call.file("mask"), call.settings(StackSettings))
    if jobs := due_jobs(call.run, jobs, call.settings(WriteSettings)):
        from dictlearn_cli.compute.devices import namespace_for
        from dictlearn_cli.io.priors import load_prior
        from dictlearn_cli.restore.denoise import Denoise
        from dictlearn_cli.tasks.restore import restore_files
        from dictlearn_cli.tasks.restore_task import Task

        device = call.settings(DeviceSettings).device
        if call.run.scheduler is None:
            namespace_for(device)  # A missing GPU is an error before any work.
        prior = load_prior(call.file("dictionary"), call.settings(ImportSettings).patch_size)
        task = Task(
            Denoise(call.settings(DenoiseSettings), call.settings(StackSettings), prior, device),
            call.settings(ReadSettings),
            call.settings(WriteSettings),
            call.settings(NodataSettings).nodata,
            dither=True,
        )
        restore_files(call.run, jobs, task)
