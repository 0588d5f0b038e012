"""`dictlearn tune`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from dictlearn_cli.batch.runner import open_runner
from dictlearn_cli.cli.call import Call
from dictlearn_cli.cli.command import File, command
from dictlearn_cli.settings.coding import DeviceSettings
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.settings.training import CheckpointSettings, OptimiserSettings, StoppingSettings
from dictlearn_cli.settings.tuning import STARTS, ExampleSettings, TuningSettings
from dictlearn_cli.tasks.checkpoints import file_to_resume
from dictlearn_cli.tasks.starts import init_file, resumed_settings, training_inputs

if TYPE_CHECKING:
    from dictlearn_cli.tasks.tune import TuningRun


@command(
    "INPUT...",
    example="dictlearn tune clean_images/ -o denoiser.h5",
    files={"output": File("Denoiser file, or - for standard output.", default="denoiser.h5")},
    groups=[
        TuningSettings,
        ExampleSettings,
        StoppingSettings,
        OptimiserSettings,
        CheckpointSettings,
        DeviceSettings,
        ReadSettings,
    ],
    defaults={"batch-size": 6, "learning-rate": 5e-4, "momentum": 0.9},
    inherits=True,
)
def tune(call: Call) -> None:
    """Tune a denoiser to your own kind of images, for denoise -d.

    The inputs must be clean: noise is added to crops of them, and the denoiser learns to remove it.
    """
    resumed = file_to_resume(call.settings(CheckpointSettings), call.output)
    call.inherit(_stored_settings(call, resumed) if resumed else {})
    paths = training_inputs(call, init_file(call.settings(TuningSettings).init, STARTS))
    if not paths:
        return
    from dictlearn_cli.tasks.training_run import train_and_report

    run = _prepare(call, paths)
    model = run.model
    train_and_report(
        call,
        run.training,
        run.resume(resumed) if resumed else run.start(),
        run.save,
        iterations=model.iterations,
        n_atoms=model.n_atoms,
        patch_size=(model.patch_size, model.patch_size),
        channels=model.channels,
    )


def _stored_settings(call: Call, path: Path) -> dict[str, Any]:
    from dictlearn_cli.io.denoiser_file import load_denoiser

    return resumed_settings(call, load_denoiser(path).settings)


def _prepare(call: Call, paths: list[Path]) -> "TuningRun":
    from dictlearn_cli.compute.devices import namespace_for
    from dictlearn_cli.tasks import tune as job

    xp = namespace_for(call.settings(DeviceSettings).device)
    examples = call.settings(ExampleSettings)
    payload = call.settings(ReadSettings), examples, job.MOST_SAMPLES // len(paths)
    pictures = []
    with open_runner(call.threads) as runner:
        for outcome in runner.map(job.read_pictures, paths, payload):
            if outcome.error is None:
                pictures += outcome.value
            else:
                call.report.failure(outcome.item, outcome.error)
    optimiser, stopping = call.settings(OptimiserSettings), call.settings(StoppingSettings)
    settings = call.settings(TuningSettings)
    return job.prepare(pictures, settings, examples, optimiser, stopping, xp, call.threads)
