"""`dictlearn extract-patches`."""

from dictlearn_cli.batch.selection import inputs_of_one_output
from dictlearn_cli.cli.call import Call
from dictlearn_cli.cli.command import File, command
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.settings.patches import SamplingSettings
from dictlearn_cli.settings.run import BatchSettings, ClusterSettings


@command(
    "INPUT...",
    example="dictlearn extract-patches sample_data/images/ --max-patches 50000 -o patches.h5",
    files={"output": File("Patch file, or - for standard output.", default="patches.h5")},
    groups=[SamplingSettings, ReadSettings, BatchSettings, ClusterSettings],
)
def extract_patches(call: Call) -> None:
    """Cut patches from images into a patch file.

    The file holds the pixel values as they are, and where each patch came from.
    """
    if inputs := inputs_of_one_output(call):
        from dictlearn_cli.tasks.sampling import write_sample

        write_sample(call, [found.path for found in inputs])
