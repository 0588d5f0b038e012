"""The work of `train`: from cut patches to a learner, and from its state to a dictionary file."""

import math
import zlib
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from dictlearn_cli.arrays.dictionary import Dictionary
from dictlearn_cli.arrays.preprocessing import Preprocessing
from dictlearn_cli.batch.run import Run
from dictlearn_cli.batch.selection import recording_one_output
from dictlearn_cli.compute.devices import namespace_for, to_host
from dictlearn_cli.io.dictionary_file import save_dictionary
from dictlearn_cli.io.patch_file import CutPatches
from dictlearn_cli.io.resume_group import Progress
from dictlearn_cli.models.dictionary.learner import Learner
from dictlearn_cli.optimise.state import TrainingState
from dictlearn_cli.settings.errors import InputError, SettingsError
from dictlearn_cli.settings.patches import (
    WHOLE,
    PreprocessingSettings,
)
from dictlearn_cli.settings.training import LearningPlan
from dictlearn_cli.settings.validity import NodataSettings
from dictlearn_cli.tasks.checkpoints import Checkpoints
from dictlearn_cli.tasks.cutting import SamplingRules
from dictlearn_cli.tasks.sampling import drawing_sample
from dictlearn_cli.tasks.training_run import TrainingSession, train_and_report
from dictlearn_cli.tasks.vector_hint import warn_of_vectors


def train_dictionary(
    run: Run,
    masks: dict[Path, Path | None],
    rules: SamplingRules,
    preparing: PreprocessingSettings,
    plan: LearningPlan,
    checkpoints: Checkpoints,
    earlier: Dictionary | None,
) -> None:
    """`masks` has the inputs as its keys.

    `earlier` is the dictionary that is resumed, or else that of `--init`.
    """
    namespace_for(plan.device)  # A missing GPU is reported before any file is read.
    with recording_one_output(run, list(masks)) as provenance:
        signals, blank = _training_signals(run, masks, rules, preparing, plan, earlier)
        learner = Learner(signals, plan, run.threads)
        settings = _stored_settings(rules, learner.plan, blank)
        blank = replace(blank, settings=settings)

        def write(path: Path | str, progress: Progress) -> None:
            state = progress.state
            atoms, usage = to_host(state.weights), learner.usage(state)
            dictionary = replace(blank, atoms=atoms, usage=usage, history=state.columns())
            save_dictionary(path, dictionary, progress, provenance)

        first = _first_state(learner, blank, None if checkpoints.resumed else earlier)
        identity = "patches or its number of atoms"
        session = TrainingSession(learner.training, first, fingerprint_of(signals), identity, write)
        facts = {
            "n_atoms": plan.n_atoms,
            "patch_size": blank.patch_size,
            "channels": blank.channels,
        }
        train_and_report(run, session, checkpoints, **facts, n_patches=learner.batches.count)


def _training_signals(
    run: Run,
    masks: dict[Path, Path | None],
    rules: SamplingRules,
    preparing: PreprocessingSettings,
    plan: LearningPlan,
    earlier: Dictionary | None,
) -> tuple[np.ndarray, Dictionary]:
    """The preprocessed patches, and a dictionary without atoms that says how they were made."""
    whole = rules.sampling.whole
    if not whole:
        warn_of_vectors(run.report, list(masks), rules.vectors, rules.reading)
    with drawing_sample(run, masks, rules, like=earlier) as sample:
        size, channels = sample.size, sample.channels
        if whole and sample.planned == 1:
            raise InputError(
                f"{sample.names[0]}: one whole picture is too little to learn from; give more, or "
                "--vectors for the rows of a matrix, or --axes ZYX for an array of pictures"
            )
        preprocessing = choose_preprocessing(preparing, plan, size)
        signals = gather_signals(sample.pieces, sample.planned, size, channels, preprocessing)
    return signals, Dictionary(signals[:0], size, channels, preprocessing, {})


def _stored_settings(rules: SamplingRules, plan: LearningPlan, blank: Dictionary) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for group in (rules.sampling, rules.vectors, NodataSettings(rules.nodata), rules.reading):
        settings |= group.as_config()
    settings |= plan.as_config() | asdict(blank.preprocessing)
    size = blank.patch_size
    settings["patch_size"] = WHOLE if rules.sampling.whole else size if len(size) > 1 else None
    return {key: value for key, value in settings.items() if value is not None}


def choose_preprocessing(
    settings: PreprocessingSettings, plan: LearningPlan, size: tuple[int, ...]
) -> Preprocessing:
    """Decide what was left out.

    Plain vectors are taken as they are. Non-negative atoms cannot build patches of mean zero, and
    an error target is in the image's own units.
    """
    of_images = len(size) > 1
    remove_mean = of_images and not plan.learning.positive_atoms
    normalize = of_images and plan.coding.max_error is None
    return Preprocessing(
        remove_mean if settings.remove_mean is None else settings.remove_mean,
        normalize if settings.normalize is None else settings.normalize,
    )


def gather_signals(
    pieces: Iterable[CutPatches],
    most: int,
    size: tuple[int, ...],
    channels: int,
    preprocessing: Preprocessing,
) -> np.ndarray:
    """Preprocess patches as they arrive, into the one array that training holds."""
    signals, count = np.empty((most, math.prod(size) * channels), np.float32), 0
    for cutting in pieces:
        prepared = preprocessing.apply(cutting.patches, channels)[0]
        signals[count : count + len(prepared)] = prepared
        count += len(prepared)
    return signals[:count]


def fingerprint_of(signals: np.ndarray) -> str:
    """Tells whether a resumed run has the data of the run before."""
    return f"{'x'.join(map(str, signals.shape))}:{zlib.crc32(signals.data):08x}"


def _first_state(learner: Learner, blank: Dictionary, init: Dictionary | None) -> TrainingState:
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
