"""`dictlearn encode`."""

from dictlearn_cli.batch.selection import inputs_of_one_output
from dictlearn_cli.cli.call import Call
from dictlearn_cli.cli.command import MISSING_MASK, File, command
from dictlearn_cli.cli.stored_settings import inherit_coding
from dictlearn_cli.settings.coding import CodingSettings, DeviceSettings
from dictlearn_cli.settings.encoding import EncodeSettings, EncodingPlan
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.settings.patches import ShapeSettings, VectorSettings
from dictlearn_cli.settings.run import BatchSettings, ClusterSettings
from dictlearn_cli.settings.validity import NodataSettings


@command(
    "INPUT...",
    example="dictlearn encode photos/ -d dictionary.h5 -o codes.h5",
    files={
        "dictionary": File("A dictionary file, atoms as .npy or .mat, or dct.", required=True),
        "output": File("The codes file, or - for standard output.", default="codes.h5"),
        "mask": MISSING_MASK,
    },
    groups=[
        EncodeSettings,
        ShapeSettings,
        VectorSettings,
        CodingSettings,
        NodataSettings,
        ReadSettings,
        DeviceSettings,
        BatchSettings,
        ClusterSettings,
    ],
    inherits=True,
)
def encode(call: Call) -> None:
    """Code images, vectors or patch files with a dictionary.

    All inputs go into one file, with the atoms and all else that `reconstruct` needs. Settings
    that are left out are those that the dictionary was trained with. The codes of image
    patches are refitted, so that they rebuild their picture at its full contrast. A patch
    with invalid pixels is coded from the others.
    """
    call.settings(CodingSettings)  # Settings that contradict each other are told at once.
    if call.file("dictionary") is None:
        call.inheriting({})  # Only --print-config gets here, and this ends it.
    call, dictionary = inherit_coding(call)
    plan = EncodingPlan(
        call.settings(EncodeSettings),
        call.settings(CodingSettings),
        call.settings(ShapeSettings).whole,
        call.settings(VectorSettings),
        call.settings(ReadSettings),
        call.settings(DeviceSettings).device,
        call.settings(NodataSettings).nodata,
    )
    found = call.inputs.find(plan.vectors.suffixes)
    if inputs := inputs_of_one_output(call.run, found, mask=call.file("mask")):
        from dictlearn_cli.tasks.encode import encode_files

        encode_files(call.run, inputs, dictionary, plan)
