"""`dictlearn train`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from dictlearn_cli.cli.call import Call
from dictlearn_cli.cli.command import File, command
from dictlearn_cli.settings.coding import CodingSettings, DeviceSettings
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.settings.patches import PreprocessingSettings, SamplingSettings
from dictlearn_cli.settings.run import BatchSettings, ClusterSettings
from dictlearn_cli.settings.training import (
    STARTS,
    CheckpointSettings,
    LearningSettings,
    OptimiserSettings,
    Recipe,
    StoppingSettings,
)
from dictlearn_cli.tasks.checkpoints import file_to_resume
from dictlearn_cli.tasks.starts import init_file, resumed_settings, training_inputs

if TYPE_CHECKING:
    from dictlearn_cli.models.dictionary.model import Dictionary
    from dictlearn_cli.tasks.train import DictionaryRun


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
    earlier = _inherit(call, resumed or init, bool(resumed))
    recipe = Recipe(
        call.settings(LearningSettings),
        call.settings(CodingSettings),
        call.settings(OptimiserSettings),
        call.settings(StoppingSettings),
        call.settings(SamplingSettings).seed,
        call.settings(DeviceSettings).device,
    )
    paths = training_inputs(call, init)
    if not paths:
        return
    from dictlearn_cli.tasks.training_run import train_and_report

    run = _prepare(call, recipe, paths, earlier)
    train_and_report(
        call,
        run.learner.training,
        run.resume(resumed) if resumed else run.start(earlier, str(init)),
        run.save,
        n_atoms=recipe.n_atoms,
        patch_size=run.blank.patch_size,
        channels=run.blank.channels,
        n_patches=run.learner.batches.count,
    )


def _inherit(call: Call, path: Path | None, resuming: bool) -> "Dictionary | None":
    """Take defaults from a file: how its patches were cut and coded, or to resume, all."""
    if path is None:
        call.inherit({})
        return None
    from dictlearn_cli.io.dictionary_file import load_dictionary

    earlier = load_dictionary(path, call.settings(SamplingSettings).patch_size)
    stored = resumed_settings(call, earlier.settings) if resuming else {}
    stored |= call.settings(CodingSettings).following(earlier.coding).as_config()
    stored["atoms"] = len(earlier.atoms)
    kept = ("patch_size", "remove_mean", "normalize", "positive_atoms")
    stored |= {key: earlier.settings[key] for key in kept if key in earlier.settings}
    call.inherit(stored)
    return earlier


def _prepare(
    call: Call, recipe: Recipe, paths: list[Path], earlier: "Dictionary | None"
) -> "DictionaryRun":
    from dictlearn_cli.compute.devices import namespace_for
    from dictlearn_cli.models.dictionary.learner import Learner
    from dictlearn_cli.models.dictionary.model import Dictionary
    from dictlearn_cli.tasks import train as job
    from dictlearn_cli.tasks.sampling import drawing_sample

    namespace_for(recipe.device)  # A missing GPU is reported before any file is read.
    with drawing_sample(call, paths, like=earlier) as sample:
        size, channels = sample.size, sample.channels
        preprocessing = job.choose_preprocessing(call.settings(PreprocessingSettings), recipe, size)
        signals = job.gather_signals(sample.cuttings, sample.planned, size, channels, preprocessing)
    learner = Learner(signals, recipe, call.threads)
    settings = call.settings(SamplingSettings).as_config() | call.settings(ReadSettings).as_config()
    settings |= learner.recipe.as_config() | asdict(preprocessing)
    settings["patch_size"] = size if len(size) > 1 else None
    given = {key: value for key, value in settings.items() if value is not None}
    blank = Dictionary(signals[:0], size, channels, preprocessing, given)
    return job.DictionaryRun(learner, blank, job.fingerprint_of(signals))
