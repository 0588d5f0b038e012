"""`dictlearn compare`."""

from dictlearn_cli.cli.call import Call
from dictlearn_cli.cli.command import File, command
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.settings.trials import CompareSettings
from dictlearn_cli.settings.validity import NodataSettings


@command(
    "REFERENCE IMAGE",
    example="dictlearn compare photo.png clean.png\n"
    "dictlearn compare photo.png clean.png -o side-by-side.png\n"
    "dictlearn compare originals/ clean/",
    files={
        "output": File(
            "Also write a picture of both and their difference, each with an enlarged crop. "
            "Of a stack it shows the middle plane."
        )
    },
    groups=[CompareSettings, NodataSettings, ReadSettings],
)
def compare(call: Call) -> None:
    """Measure PSNR, SSIM and the shift of the mean against a reference.

    Two folders are compared image by image, by name, and the last line has the means.
    Only pixels that are valid in both count: not NaN, nodata or fully transparent.
    """
    from dictlearn_cli.tasks.compare import compare_files

    compare_files(call)
