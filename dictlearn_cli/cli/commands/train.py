"""`dictlearn train`."""

from dictlearn_cli.cli.call import Call
from dictlearn_cli.cli.command import File, command
from dictlearn_cli.cli.commands.extract_patches import MASK
from dictlearn_cli.settings.coding import CodingSettings, DeviceSettings
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.settings.patches import PreprocessingSettings, SamplingSettings, VectorSettings
from dictlearn_cli.settings.run import BatchSettings, ClusterSettings
from dictlearn_cli.settings.training import (
    STARTS,
    CheckpointSettings,
    LearningPlan,
    LearningSettings,
    OptimiserSettings,
    StoppingSettings,
)
from dictlearn_cli.settings.validity import NodataSettings
from dictlearn_cli.tasks.checkpoints import file_to_resume
from dictlearn_cli.tasks.starts import inherit_training, init_file, masked_inputs


@command(
    "INPUT...",
    example="dictlearn train --penalty l1 sample_data/images/ -o dictionary.h5",
    files={
        "output": File("Dictionary file, or - for standard output.", default="dictionary.h5"),
        "mask": MASK,
    },
    groups=[
        LearningSettings,
        CodingSettings,
        SamplingSettings,
        VectorSettings,
        NodataSettings,
        PreprocessingSettings,
        StoppingSettings,
        OptimiserSettings,
        CheckpointSettings,
        DeviceSettings,
        ReadSettings,
        BatchSettings,
        ClusterSettings,
    ],
    inherits=True,
)
def train(call: Call) -> None:
    """Learn a dictionary from images, vectors or patch files.

    A random sample of the patches is held in memory, so the inputs may be of any size. No
    patch touches an invalid pixel: NaN, nodata, alpha 0, or one that the mask marks.
    """
    init = init_file(call.settings(LearningSettings).init, STARTS)
    resumed = file_to_resume(call.settings(CheckpointSettings), call.output)
    # Settled before a file's settings come in, so that resuming leaves the record as it was.
    _ = call.provenance
    earlier = inherit_training(call, resumed or init, bool(resumed))
    plan = LearningPlan(
        call.settings(LearningSettings),
        call.settings(CodingSettings),
        call.settings(OptimiserSettings),
        call.settings(StoppingSettings),
        call.settings(SamplingSettings).seed,
        call.settings(DeviceSettings).device,
    )
    if masks := masked_inputs(call, init):
        from dictlearn_cli.tasks.train import train_dictionary

        train_dictionary(call, plan, masks, earlier, resumed)
