"""`dictlearn denoise`."""

from typing import TYPE_CHECKING, Any

from dictlearn_cli.batch.planning import plan_jobs
from dictlearn_cli.batch.selection import IMAGE_OUTPUT, find_inputs, mirrors, run_jobs
from dictlearn_cli.cli.call import Call
from dictlearn_cli.cli.command import File, command
from dictlearn_cli.settings.coding import DeviceSettings
from dictlearn_cli.settings.files import ReadSettings, WriteSettings
from dictlearn_cli.settings.patches import ImportSettings
from dictlearn_cli.settings.restoration import DenoiseSettings
from dictlearn_cli.settings.run import BatchSettings, ClusterSettings

if TYPE_CHECKING:
    from dictlearn_cli.batch.rewriting import Edit, Finding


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

    def make_edit() -> "Edit":
        from dictlearn_cli.compute.devices import namespace_for
        from dictlearn_cli.io.priors import load_prior
        from dictlearn_cli.tasks.denoise import Denoise

        path, device = call.file("dictionary"), call.settings(DeviceSettings).device
        if call.settings(ClusterSettings).scheduler is None:
            namespace_for(device)  # A missing GPU is an error before any work.
        prior = None if path is None else load_prior(path, call.settings(ImportSettings).patch_size)
        return Denoise(call.settings(DenoiseSettings), prior, device)

    jobs = plan_jobs(find_inputs(call), call.output, mirror=mirrors(call))
    run_jobs(call, jobs, make_edit, _summarise)


def _summarise(noise: list["Finding"]) -> tuple[dict[str, Any], str]:
    """The commonest model and each channel's median level, beside what each plane showed."""
    from statistics import median, mode

    model = mode(part["model"] for part in noise)
    sigma = [median(levels) for levels in zip(*(part["sigma"] for part in noise), strict=True)]
    words = f"{model} noise, sigma {', '.join(f'{level:.4g}' for level in sigma)}"
    return {"model": model, "sigma": sigma, "noise": noise}, words
