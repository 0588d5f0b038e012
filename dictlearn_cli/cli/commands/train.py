"""`dictlearn train`."""

from dictlearn_cli.cli.call import Call
from dictlearn_cli.cli.command import File, command
from dictlearn_cli.settings.coding import CodingSettings, DeviceSettings
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.settings.patches import PreprocessingSettings, SamplingSettings
from dictlearn_cli.settings.run import BatchSettings, ClusterSettings
from dictlearn_cli.settings.training import (
    STARTS,
    CheckpointSettings,
    LearningPlan,
    LearningSettings,
    OptimiserSettings,
    StoppingSettings,
)
from dictlearn_cli.tasks.checkpoints import file_to_resume
from dictlearn_cli.tasks.starts import inherit_training, init_file, training_inputs


@command(
    "INPUT...",
    example="dictlearn train --penalty l1 sample_data/images/ -o dictionary.h5",
    files={"output": File("Dictionary file, or - for standard output.", default="dictionary.h5")},
    groups=[
        LearningSettings,
        CodingSettings,
        SamplingSettings,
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
    """Learn a dictionary from images or patch files.

    A random sample of the patches is held in memory, so the inputs may be of any size.
    """
    init = init_file(call.settings(LearningSettings).init, STARTS)
    resumed = file_to_resume(call.settings(CheckpointSettings), call.output)
    earlier = inherit_training(call, resumed or init, bool(resumed))
    plan = LearningPlan(
        call.settings(LearningSettings),
        call.settings(CodingSettings),
        call.settings(OptimiserSettings),
        call.settings(StoppingSettings),
        call.settings(SamplingSettings).seed,
        call.settings(DeviceSettings).device,
    )
    if paths := training_inputs(call, init):
        from dictlearn_cli.tasks.train import train_dictionary

        train_dictionary(call, plan, paths, earlier, resumed)
