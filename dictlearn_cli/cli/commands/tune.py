"""`dictlearn tune`."""

from dictlearn_cli.cli.call import Call
from dictlearn_cli.cli.command import File, command
from dictlearn_cli.settings.coding import DeviceSettings
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.settings.training import CheckpointSettings, OptimiserSettings, StoppingSettings
from dictlearn_cli.settings.tuning import (
    STARTS,
    ExampleSettings,
    NoisySettings,
    TuningSettings,
    refuse_ignored,
)
from dictlearn_cli.tasks.checkpoints import file_to_resume
from dictlearn_cli.tasks.starts import inherit_tuning, init_file, training_inputs


@command(
    "INPUT...",
    example="dictlearn tune --noisy recordings/ -o denoiser.h5\n"
    "dictlearn tune clean_images/ -o denoiser.h5",
    files={"output": File("Denoiser file, or - for standard output.", default="denoiser.h5")},
    groups=[
        NoisySettings,
        TuningSettings,
        ExampleSettings,
        StoppingSettings,
        OptimiserSettings,
        CheckpointSettings,
        DeviceSettings,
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
    resumed = file_to_resume(call.settings(CheckpointSettings), call.output)
    inherit_tuning(call, resumed)
    tuning, examples = call.settings(TuningSettings), call.settings(ExampleSettings)
    refuse_ignored(tuning, examples, call.settings(NoisySettings), call.settings(OptimiserSettings))
    if paths := training_inputs(call, init_file(tuning.init, STARTS)):
        from dictlearn_cli.tasks.tune import tune_denoiser

        tune_denoiser(call, paths, resumed)
