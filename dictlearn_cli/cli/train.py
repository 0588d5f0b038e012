"""`dictlearn train`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dictlearn_cli.cli.batch import inputs_of_one_output
from dictlearn_cli.cli.call import Call
from dictlearn_cli.cli.command import File, command
from dictlearn_cli.errors import SettingsError
from dictlearn_cli.jobs.checkpoints import checkpoint_path, file_to_resume
from dictlearn_cli.jobs.planning import refuse_overwriting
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

if TYPE_CHECKING:
    from dictlearn_cli.dictionary import Dictionary
    from dictlearn_cli.jobs.train import DictionaryRun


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
    checkpoints, init = call.settings(CheckpointSettings), call.settings(LearningSettings).init
    if init not in (*STARTS, "-") and not Path(init).exists():
        raise SettingsError(
            f"init is {init!r}, but must be {', '.join(STARTS)} or an existing file"
        )
    resumed = file_to_resume(checkpoints, call.output)
    earlier = _inherit(call, resumed or (None if init in STARTS else init), bool(resumed))
    recipe = Recipe(
        call.settings(LearningSettings),
        call.settings(CodingSettings),
        call.settings(OptimiserSettings),
        call.settings(StoppingSettings),
        call.settings(SamplingSettings).seed,
        call.settings(DeviceSettings).device,
    )
    paths = [found.path for found in inputs_of_one_output(call)]
    if not paths:
        return
    writes = filter(None, [call.output, checkpoint_path(checkpoints, call.output)])
    refuse_overwriting(writes, [*paths, *call.reads, *([] if init in STARTS else [Path(init)])])
    from dictlearn_cli.cli.watching import in_words, latest_measures, train_and_save

    run = _prepare(call, recipe, paths, earlier)
    state = run.resume(resumed) if resumed else run.start(earlier, init)
    if checkpoints.resume:
        call.report.note(f"resuming at step {state.step}" if resumed else "nothing to resume yet")
    reason = train_and_save(call, run.learner.training, state, run.save)
    measures = latest_measures(state)
    if call.report.on_terminal or call.report.settings.verbose:
        call.report.note(f"step {state.step}, after {state.seconds:.1f} s: {in_words(measures)}")
    call.report.result(
        call.output,
        output=call.output,
        status="written",
        atoms=recipe.n_atoms,
        patch_size=run.blank.patch_size,
        channels=run.blank.channels,
        patches=run.learner.batches.count,
        steps=state.step,
        seconds=state.seconds,
        stopped_by=reason,
        **measures,
    )


def _inherit(call: Call, path: Path | str | None, resuming: bool) -> "Dictionary | None":
    """Take defaults from a file: how its patches were cut and coded, or to resume, all."""
    if path is None:
        call.inherit({})
        return None
    from dictlearn_cli.storage.dictionary_file import load_dictionary

    earlier = load_dictionary(path, call.settings(SamplingSettings).patch_size)
    stored: dict[str, Any] = dict(earlier.settings) if resuming else {}
    if "steps" in call.typed or "epochs" in call.typed:
        stored |= {"steps": None, "epochs": None}
    stored |= call.settings(CodingSettings).following(earlier.coding).as_config()
    stored["atoms"] = len(earlier.atoms)
    kept = ("patch_size", "remove_mean", "normalize", "positive_atoms")
    stored |= {key: earlier.settings[key] for key in kept if key in earlier.settings}
    call.inherit(stored)
    return earlier


def _prepare(
    call: Call, recipe: Recipe, paths: list[Path], earlier: "Dictionary | None"
) -> "DictionaryRun":
    from dictlearn_cli.cli.sampling import drawing_sample
    from dictlearn_cli.devices import namespace_for
    from dictlearn_cli.dictionary import Dictionary
    from dictlearn_cli.jobs import train as job
    from dictlearn_cli.training.learner import Learner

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
