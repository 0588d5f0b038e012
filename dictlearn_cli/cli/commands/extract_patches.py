"""`dictlearn extract-patches`."""

from dictlearn_cli.cli.call import Call
from dictlearn_cli.cli.command import File, command
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.settings.patches import SamplingSettings
from dictlearn_cli.settings.run import BatchSettings, ClusterSettings
from dictlearn_cli.settings.validity import NodataSettings
from dictlearn_cli.tasks.starts import masked_inputs

MASK = File(
    "No patch touches a pixel that is not zero in this image. Or a folder, with a mask for each "
    "input, named like it.",
    only_in_section=True,
)


@command(
    "INPUT...",
    example="dictlearn extract-patches sample_data/images/ --max-patches 50000 -o patches.h5",
    files={
        "output": File("Patch file, or - for standard output.", default="patches.h5"),
        "mask": MASK,
    },
    groups=[SamplingSettings, NodataSettings, ReadSettings, BatchSettings, ClusterSettings],
)
def extract_patches(call: Call) -> None:
    """Cut patches from images into a patch file.

    The file holds the pixel values as they are, and where each patch came from. No patch
    touches an invalid pixel: NaN, nodata, alpha 0, or one that the mask marks.
    """
    if masks := masked_inputs(call):
        from dictlearn_cli.tasks.sampling import write_sample

        write_sample(call, masks)
