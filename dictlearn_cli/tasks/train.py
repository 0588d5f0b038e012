"""The work of `train`: sample patches, learn a dictionary from them, and write it."""

import math
import zlib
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
from dictlearn_cli.io.resume_group import Progress
from dictlearn_cli.models.dictionary.learner import Learner
from dictlearn_cli.optimise.state import TrainingState
from dictlearn_cli.settings.errors import InputError, SettingsError
from dictlearn_cli.settings.patches import WHOLE, PreprocessingSettings
from dictlearn_cli.settings.training import LearningPlan
from dictlearn_cli.settings.validity import NodataSettings
from dictlearn_cli.tasks.checkpoints import Checkpoints
from dictlearn_cli.tasks.sampling import Sample, SamplingPlan, drawing_sample
from dictlearn_cli.tasks.training_run import TrainingSession, train_and_report
from dictlearn_cli.tasks.vector_hint import warn_of_vectors


def train_dictionary(
    run: Run,
    masks: dict[Path, Path | None],
    sampling: SamplingPlan,
    preparing: PreprocessingSettings,
    plan: LearningPlan,
    checkpoints: Checkpoints,
    earlier: Dictionary | None,
) -> None:
    """The keys of `masks` are the inputs. `earlier` is what is resumed, or else `--init`."""
    namespace_for(plan.device)  # A missing GPU is reported before any file is read.
    with recording_one_output(run, list(masks)) as provenance:
        if not sampling.sampling.whole:
            warn_of_vectors(run.report, list(masks), sampling.vectors, sampling.reading)
        with drawing_sample(run, masks, sampling, like=earlier) as sample:
            if sampling.sampling.whole and sample.planned == 1:
                raise InputError(
                    f"{sample.names[0]}: one whole picture is too little to learn from; give more, "
                    "or --vectors for the rows of a matrix, or --axes ZYX for an array of pictures"
                )
            preprocessing = _choose_preprocessing(preparing, plan, sample.size)
            signals = _gather_signals(sample, preprocessing)
        learner = Learner(signals, plan, run.threads, preprocessing.free_means(sample.channels))
        blank = Dictionary(signals[:0], sample.size, sample.channels, preprocessing)
        # `refit` stays open unless it was chosen, since its default depends on what is encoded.
        settings = _stored_settings(sampling, learner.plan, blank) | {"refit": plan.coding.refit}
        blank = replace(blank, settings=settings)

        def write(path: Path | str, progress: Progress) -> None:
            state = progress.state
            atoms, usage = to_host(state.weights), learner.usage(state)
            dictionary = replace(blank, atoms=atoms, usage=usage, history=state.columns())
            save_dictionary(path, dictionary, progress, provenance)

        session = TrainingSession(
            training=learner.training,
            initial=_initial_state(learner, blank, None if checkpoints.resumed else earlier),
            fingerprint=f"{'x'.join(map(str, signals.shape))}:{zlib.crc32(signals.data):08x}",
            identity="patches or its number of atoms",
            write=write,
        )
        facts = {"n_atoms": plan.n_atoms, "patch_size": sample.size, "channels": sample.channels}
        facts |= {key: settings.get(key) for key in ("penalty", "lambda", "sparsity")}
        train_and_report(run, session, checkpoints, **facts, n_patches=learner.batches.count)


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
    an error target is in the image's own units.
    """
    of_images = len(size) > 1
    remove_mean = of_images and not plan.learning.positive_atoms
    normalize = of_images and plan.coding.max_error is None
    return Preprocessing(
        remove_mean if settings.remove_mean is None else settings.remove_mean,
        normalize if settings.normalize is None else settings.normalize,
    )


def _gather_signals(sample: Sample, preprocessing: Preprocessing) -> np.ndarray:
    """Preprocess patches as they arrive, into the one array that training holds."""
    signals = np.empty((sample.planned, math.prod(sample.size) * sample.channels), np.float32)
    count = 0
    for batch in sample.batches:
        prepared = preprocessing.apply(batch.patches, sample.channels)[0]
        signals[count : count + len(prepared)] = prepared
        count += len(prepared)
    return signals[:count]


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
