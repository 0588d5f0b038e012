"""`dictlearn compare`."""

from pathlib import Path

from dictlearn_cli.cli.call import Call
from dictlearn_cli.cli.command import File, command
from dictlearn_cli.io.formats import is_zarr
from dictlearn_cli.settings.errors import SettingsError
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
            "Also write an image of both and their difference, each with an enlarged crop. "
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
    reference, image = call.arguments["reference"], call.arguments["image"]
    output = call.file("output")
    folders = [Path(path).is_dir() and not is_zarr(Path(path)) for path in (reference, image)]
    if any(folders) and not all(folders):
        raise SettingsError("one of the two is a folder; compare two images, or two folders")
    if output is not None:
        if all(folders):
            raise SettingsError("output draws one pair of images; name two files, or leave it out")
        call.run.claim_output(reference, image)
    from dictlearn_cli.tasks.compare import Comparison, compare_folders, compare_images

    reading, nodata = call.settings(ReadSettings), call.settings(NodataSettings).nodata
    how = Comparison(call.settings(CompareSettings), reading, nodata, call.report)
    if all(folders):
        compare_folders(how, reference, image)
    else:
        compare_images(how, reference, image, output)
