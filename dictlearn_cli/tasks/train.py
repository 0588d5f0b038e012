"""The work of `train`: sample patches, learn a dictionary from them, and write it."""

import math
import zlib
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from dictlearn_cli.arrays.dictionary import Dictionary
from dictlearn_cli.arrays.preprocessing import Preprocessing
from dictlearn_cli.batch.run import Run
from dictlearn_cli.batch.selection import recording_one_output
from dictlearn_cli.compute.devices import namespace_for, to_host
from dictlearn_cli.io.dictionary_file import load_learned, save_dictionary
from dictlearn_cli.io.resume_group import Progress
from dictlearn_cli.io.seen_inputs import NO_STAMP, mark_inputs, with_marks
from dictlearn_cli.io.update_group import Learned
from dictlearn_cli.models.dictionary.learner import Learner
from dictlearn_cli.models.dictionary.update import Statistics
from dictlearn_cli.optimise.state import TrainingState
from dictlearn_cli.settings.errors import AllFailed, InputError, SettingsError
from dictlearn_cli.settings.patches import WHOLE, PreprocessingSettings, is_one_pixel
from dictlearn_cli.settings.training import LearningPlan
from dictlearn_cli.settings.validity import NodataSettings
from dictlearn_cli.tasks.checkpoints import Checkpoints
from dictlearn_cli.tasks.sampling import Sample, SamplingPlan, drawing_sample
from dictlearn_cli.tasks.training_run import TrainingSession, train_and_report
from dictlearn_cli.tasks.vector_hint import warn_of_vectors


@dataclass(frozen=True)
class TrainingJob:
    """The inputs and the resolved settings of `train`."""

    masks: dict[Path, Path | None]  # The keys are the inputs.
    sampling: SamplingPlan
    preparing: PreprocessingSettings
    plan: LearningPlan
    checkpoints: Checkpoints


@dataclass(frozen=True)
class TrainingData:
    """The sample of a run, with the learner that holds it."""

    learner: Learner
    blank: Dictionary  # all but the atoms, their usage and the history
    sources: list[Path]  # the inputs that did not fail
    patches_per_signal: float  # how many of their patches each signal of the sample stands for
    fingerprint: str

    @property
    def count(self) -> float:
        """The patches of the inputs that are not flat, whether or not they were drawn."""
        batches = self.learner.batches
        return self.patches_per_signal * (batches.count + len(batches.held_out))

    def dictionary(self, state: TrainingState, statistics: Statistics) -> Dictionary:
        atoms = to_host(state.weights)
        return replace(self.blank, atoms=atoms, usage=statistics.usage, history=state.columns())

    def facts(self) -> dict[str, Any]:
        """What `--json` says of it."""
        return {
            "n_atoms": self.learner.plan.n_atoms,
            "patch_size": self.blank.patch_size,
            "channels": self.blank.channels,
            **{key: self.blank.settings.get(key) for key in ("penalty", "lambda", "sparsity")},
            "n_inputs": len(self.sources),
            "n_patches": self.learner.batches.count,
        }


def train_dictionary(
    run: Run, job: TrainingJob, earlier: Dictionary | None, *, stamped: bool
) -> None:
    """`earlier` is what is resumed, or else `--init`.

    Unless `stamped`, the file holds no hash of any time, so that equal runs give equal bytes.
    """
    paths, resumed = list(job.masks), job.checkpoints.resumed
    if resumed and (before := load_learned(resumed)[1]) and before.updates:
        raise SettingsError(f"{resumed} has been updated, so go on with --update and not --resume")
    with recording_one_output(run, paths) as provenance:
        marks = mark_inputs(paths, job.sampling.vectors.variable)
        if not stamped:
            marks = {path: mark._replace(stamp=NO_STAMP) for path, mark in marks.items()}
        data = gather_data(run, job, earlier)
        learner = data.learner
        seen = with_marks((), marks.values(), (marks[at] for at in data.sources if at in marks))

        def write(path: Path | str, progress: Progress) -> None:
            statistics = learner.statistics(progress.state.weights, data.count)
            dictionary = data.dictionary(progress.state, statistics)
            save_dictionary(path, dictionary, progress, provenance, Learned(statistics, seen, 0))

        def finish(path: str, progress: Progress) -> dict[str, Any]:
            learner.require_codes(progress.state)
            write(path, progress)
            return {}

        session = TrainingSession(
            training=learner.training,
            initial=_initial_state(learner, data.blank, None if resumed else earlier),
            fingerprint=data.fingerprint,
            identity="patches or its number of atoms",
            write=write,
            finish=finish,
        )
        train_and_report(run, session, job.checkpoints, **data.facts())


def gather_data(
    run: Run, job: TrainingJob, like: Dictionary | None, *, exactly: bool = False
) -> TrainingData:
    """Draw and preprocess the sample. `like` and `exactly` are those of `drawing_sample`."""
    sampling, plan = job.sampling, job.plan
    namespace_for(plan.device)  # A missing GPU is reported before any file is read.
    if not sampling.sampling.whole:
        warn_of_vectors(run.report, list(job.masks), sampling.vectors, sampling.reading)
    with drawing_sample(run, job.masks, sampling, like=like, exactly=exactly) as sample:
        if sampling.sampling.whole and sample.planned == 1 and not exactly:
            raise InputError(
                f"{sample.names[0]}: one whole picture is too little to learn from; give more, "
                "or --vectors for the rows of a matrix, or --axes ZYX for an array of pictures"
            )
        patches_per_signal = sum(sample.counts.values()) / sample.planned
        preprocessing = _choose_preprocessing(job.preparing, plan, sample.size)
        signals = _gather_signals(sample, preprocessing)
    learner = Learner(signals, plan, run.threads, preprocessing.free_means(sample.channels))
    blank = Dictionary(signals[:0], sample.size, sample.channels, preprocessing)
    # `refit` stays open unless it was chosen, since its default depends on what is encoded.
    settings = _stored_settings(sampling, learner.plan, blank) | {"refit": plan.coding.refit}
    return TrainingData(
        learner,
        replace(blank, settings=settings),
        list(sample.counts),
        patches_per_signal,
        f"{'x'.join(map(str, signals.shape))}:{zlib.crc32(signals.data):08x}",
    )


def _stored_settings(rules: SamplingPlan, plan: LearningPlan, blank: Dictionary) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for group in (rules.sampling, rules.vectors, NodataSettings(rules.nodata), rules.reading):
        settings |= group.as_config()
    settings |= plan.as_config() | asdict(blank.preprocessing)
    size = blank.patch_size
    settings["patch_size"] = WHOLE if rules.sampling.whole else size if len(size) > 1 else None
    return {key: value for key, value in settings.items() if value is not None}


def _choose_preprocessing(
    settings: PreprocessingSettings, plan: LearningPlan, size: tuple[int, ...]
) -> Preprocessing:
    """The steps that the user did not decide.

    Plain vectors are taken as they are. Non-negative atoms cannot build patches of mean zero, and
    an error target is in the image's own units. One pixel is its own mean in each channel.
    """
    of_images = len(size) > 1
    if settings.remove_mean and is_one_pixel(size):
        raise SettingsError("remove-mean would leave nothing of a patch of one pixel; leave it out")
    remove_mean = of_images and not plan.learning.positive_atoms and not is_one_pixel(size)
    normalize = of_images and plan.coding.max_error is None
    return Preprocessing(
        remove_mean if settings.remove_mean is None else settings.remove_mean,
        normalize if settings.normalize is None else settings.normalize,
    )


def _gather_signals(sample: Sample, preprocessing: Preprocessing) -> np.ndarray:
    """Preprocess patches as they arrive, into the one array that training holds.

    An input that fails part of the way is left out whole.
    """
    signals = np.empty((sample.planned, math.prod(sample.size) * sample.channels), np.float32)
    inputs, sources, count = list(sample.counts), np.empty(sample.planned, int), 0
    for batch in sample.batches:
        prepared = preprocessing.apply(batch.patches, sample.channels)[0]
        signals[count : count + len(prepared)] = prepared
        sources[count : count + len(prepared)] = batch.source
        count += len(prepared)
    if not any(sample.counts.values()):
        raise AllFailed
    failed = [number for number, path in enumerate(inputs) if path not in sample.counts]
    return signals[:count][~np.isin(sources[:count], failed)] if failed else signals[:count]


def _initial_state(learner: Learner, blank: Dictionary, init: Dictionary | None) -> TrainingState:
    """From the dictionary `init`, or else as the plan says."""
    if init is None:
        return learner.start(None, blank.patch_size, blank.channels)
    if init.atoms.shape[1] != learner.n_features:
        raise SettingsError(
            f"init {Path(learner.plan.learning.init)} has {init.describe()}, which does not fit "
            "the patches of the inputs; leave out patch-size, gray and color, "
            "or start from another file"
        )
    atoms, count = init.atoms, learner.plan.n_atoms
    if init.usage is not None and len(atoms) > count:
        atoms = atoms[np.argsort(-init.usage, kind="stable")]
    return learner.start(atoms[:count])
