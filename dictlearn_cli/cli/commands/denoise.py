"""`dictlearn denoise`."""

from dictlearn_cli.batch.planning import plan_jobs
from dictlearn_cli.batch.selection import due_jobs, find_inputs, mirrors
from dictlearn_cli.cli.call import Call
from dictlearn_cli.cli.command import IMAGE_OUTPUT, File, command
from dictlearn_cli.settings.coding import DeviceSettings
from dictlearn_cli.settings.files import ReadSettings, WriteSettings
from dictlearn_cli.settings.patches import ImportSettings
from dictlearn_cli.settings.restoration import DenoiseSettings
from dictlearn_cli.settings.run import BatchSettings, ClusterSettings


@command(
    "INPUT...",
    example="dictlearn denoise photos/ -o clean/\n"
    "dictlearn denoise noisy.png -o clean.png --sigma 25 --quality fast",
    files={
        "output": IMAGE_OUTPUT,
        "dictionary": File("A dictionary or tuned denoiser to use in place of the shipped one."),
    },
    groups=[
        DenoiseSettings,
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

    The noise is estimated for each image unless --sigma gives it. Stacks go plane by plane, or
    volume by volume with a 3-D dictionary.
    """
    if jobs := due_jobs(call, plan_jobs(find_inputs(call), call.output, mirror=mirrors(call))):
        from dictlearn_cli.tasks.denoise import denoise_files

        denoise_files(call, jobs)
