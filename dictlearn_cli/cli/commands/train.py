"""`dictlearn train`."""

from dataclasses import replace

from dictlearn_cli.batch.selection import inputs_of_one_output
from dictlearn_cli.cli.call import Call
from dictlearn_cli.cli.command import MISSING_MASK, File, command
from dictlearn_cli.cli.commands.extract_patches import sampling_plan
from dictlearn_cli.cli.stored_settings import inherit_training, refuse_unused, training_provenance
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
    init_file,
)
from dictlearn_cli.settings.validity import NodataSettings
from dictlearn_cli.tasks.checkpoints import plan_checkpoints


@command(
    "INPUT...",
    example="dictlearn train --penalty l1 sample_data/images/ -o dictionary.h5",
    files={
        "output": File("Dictionary file, or - for standard output.", default="dictionary.h5"),
        "mask": MISSING_MASK,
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

    A random sample of the patches is held in memory, so the inputs may be of any size. Of a
    patch with invalid pixels (NaN, nodata, alpha 0, or masked ones), the others are used.
    """
    init = init_file(call.settings(LearningSettings).init, STARTS)
    checkpoints = plan_checkpoints(call.settings(CheckpointSettings), call.output)
    resumed = checkpoints.resumed
    # The record is of what was typed, so it is made before a file's settings come in.
    run = replace(call.run, provenance=training_provenance(call, resumed))
    call, earlier = inherit_training(call, resumed or init, bool(resumed))
    plan = LearningPlan(
        call.settings(LearningSettings),
        call.settings(CodingSettings),
        call.settings(OptimiserSettings),
        call.settings(StoppingSettings),
        call.settings(SamplingSettings).seed,
        call.settings(DeviceSettings).device,
    )
    refuse_unused(call)
    found = call.inputs.find(call.settings(VectorSettings).suffixes)
    if inputs := inputs_of_one_output(
        run, found, mask=call.file("mask"), checkpoint=checkpoints.path, init=init
    ):
        from dictlearn_cli.tasks.train import train_dictionary

        masks = {one.path: mask for one, mask in inputs.items()}
        rules, preparing = sampling_plan(call), call.settings(PreprocessingSettings)
        train_dictionary(run, masks, rules, preparing, plan, checkpoints, earlier)
