"""`dictlearn extract-patches`."""

from dataclasses import replace
from typing import TYPE_CHECKING

from dictlearn_cli.batch.selection import inputs_of_one_output
from dictlearn_cli.cli.call import Call
from dictlearn_cli.cli.command import MISSING_MASK, File, command
from dictlearn_cli.cli.stored_settings import refuse_unused
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.settings.patches import IncompleteSettings, SamplingSettings, VectorSettings
from dictlearn_cli.settings.run import BatchSettings, ClusterSettings
from dictlearn_cli.settings.validity import NodataSettings

if TYPE_CHECKING:
    from dictlearn_cli.tasks.sampling import SamplingPlan


@command(
    "INPUT...",
    example="dictlearn extract-patches sample_data/images/ --max-patches 50000 -o patches.h5",
    files={
        "output": File("Patch file, or - for standard output.", default="patches.h5"),
        "mask": MISSING_MASK,
    },
    groups=[
        SamplingSettings,
        IncompleteSettings,
        NodataSettings,
        ReadSettings,
        BatchSettings,
        ClusterSettings,
    ],
)
def extract_patches(call: Call) -> None:
    """Cut patches from images into a patch file.

    The file holds the pixel values as they are, and where each patch came from. Without
    --keep-incomplete, no patch touches an invalid pixel: NaN, nodata, alpha 0, or a masked one.
    """
    refuse_unused(call)
    found = call.inputs.find()
    if inputs := inputs_of_one_output(call.run, found, mask=call.file("mask")):
        from dictlearn_cli.tasks.sampling import write_sample

        masks = {one.path: mask for one, mask in inputs.items()}
        keep = call.settings(IncompleteSettings).keep_incomplete
        write_sample(call.run, masks, replace(sampling_plan(call), keep_incomplete=keep))


def sampling_plan(call: Call) -> "SamplingPlan":
    from dictlearn_cli.tasks.sampling import SamplingPlan

    return SamplingPlan(
        call.settings(SamplingSettings),
        call.settings(ReadSettings),
        call.settings(VectorSettings),
        call.settings(NodataSettings).nodata,
    )
