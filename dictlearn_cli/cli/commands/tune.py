"""`dictlearn tune`."""

from dictlearn_cli.batch.selection import inputs_of_one_output
from dictlearn_cli.cli.call import Call
from dictlearn_cli.cli.command import MISSING_MASK, File, command
from dictlearn_cli.cli.stored_settings import inherit_tuning
from dictlearn_cli.settings.coding import DeviceSettings
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.settings.training import (
    CheckpointSettings,
    OptimiserSettings,
    StoppingSettings,
    init_file,
)
from dictlearn_cli.settings.tuning import (
    STARTS,
    ExampleSettings,
    NoisySettings,
    TuningPlan,
    TuningSettings,
    refuse_ignored,
)
from dictlearn_cli.settings.validity import NodataSettings
from dictlearn_cli.tasks.checkpoints import plan_checkpoints


@command(
    "INPUT...",
    example="dictlearn tune --noisy recordings/ -o denoiser.h5\n"
    "dictlearn tune clean_images/ -o denoiser.h5",
    files={
        "output": File("Denoiser file, or - for standard output.", default="denoiser.h5"),
        "mask": MISSING_MASK,
    },
    groups=[
        NoisySettings,
        TuningSettings,
        ExampleSettings,
        StoppingSettings,
        OptimiserSettings,
        CheckpointSettings,
        DeviceSettings,
        NodataSettings,
        ReadSettings,
    ],
    defaults={"batch-size": 6, "learning-rate": 1.5e-3, "momentum": 0.9},
    inherits=True,
)
def tune(call: Call) -> None:
    """Tune a denoiser to your own kind of images, for denoise -d.

    With --noisy it learns from noisy images or stacks alone, and reports the gain that it expects.
    Otherwise the inputs must be clean, and it learns to remove noise that it adds to them.
    """
    checkpoints = plan_checkpoints(call.settings(CheckpointSettings), call.output)
    call = inherit_tuning(call, checkpoints.resumed)
    plan = TuningPlan(
        call.settings(TuningSettings),
        call.settings(ExampleSettings),
        call.settings(NoisySettings),
        call.settings(OptimiserSettings),
        call.settings(StoppingSettings),
        call.settings(ReadSettings),
        call.settings(DeviceSettings).device,
        call.settings(NodataSettings).nodata,
    )
    refuse_ignored(plan)
    init, found = init_file(plan.denoiser.init, STARTS), call.inputs.find()
    if inputs := inputs_of_one_output(
        call.run, found, mask=call.file("mask"), checkpoint=checkpoints.path, init=init
    ):
        from dictlearn_cli.tasks.tune import tune_denoiser

        tune_denoiser(call.run, inputs, plan, checkpoints)
