"""`dictlearn compare`."""

from pathlib import Path

from dictlearn_cli.cli.call import Call
from dictlearn_cli.cli.command import File, command
from dictlearn_cli.io.containers import image_names
from dictlearn_cli.io.formats import is_zarr
from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.settings.trials import CompareSettings
from dictlearn_cli.settings.validity import NodataSettings

PAGE_SUFFIXES = ".html", ".htm"


@command(
    "REFERENCE IMAGE",
    example="dictlearn compare photo.png clean.png\n"
    "dictlearn compare photo.png clean.png -o side-by-side.png\n"
    "dictlearn compare raw/ clean/ -o review.html",
    files={
        "output": File(
            "A page (.html) that shows each pair before, after and what was removed, the most "
            "changed first. Or, for one pair, such a picture; of a stack, its middle plane."
        )
    },
    groups=[CompareSettings, NodataSettings, ReadSettings],
)
def compare(call: Call) -> None:
    """Measure PSNR, SSIM and the shift of the mean against a reference, and show the change.

    Two folders are compared image by image, by name, and the last line has the means.
    Only pixels that are valid in both count: not NaN, nodata or fully transparent.
    """
    reference, image = call.arguments["reference"], call.arguments["image"]
    output = call.file("output")
    paths = [Path(reference), Path(image)]
    folders = [path.is_dir() and not is_zarr(path) for path in paths]
    # A container of images that differ counts as a folder of them.
    if all(is_folder or image_names(path) for is_folder, path in zip(folders, paths, strict=True)):
        folders = [True, True]
    if any(folders) and not all(folders):
        raise SettingsError("one of the two is a folder; compare two images, or two folders")
    is_page = output is not None and (all(folders) or output.lower().endswith(PAGE_SUFFIXES))
    if all(folders) and output not in (None, "-") and not output.lower().endswith(PAGE_SUFFIXES):
        raise SettingsError("the output for two folders is a page; name it as in review.html")
    from dictlearn_cli.tasks.compare import Comparison, compare_folders, compare_images

    reading, nodata = call.settings(ReadSettings), call.settings(NodataSettings).nodata
    how = Comparison(call.settings(CompareSettings), reading, nodata, output, is_page)
    (compare_folders if all(folders) else compare_images)(call.run, how, reference, image)
