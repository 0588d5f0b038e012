"""The work of `train`: from cut patches to a learner, and from its state to a dictionary file."""

import json
import math
import zlib
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from dictlearn_cli.arrays.dictionary import Dictionary
from dictlearn_cli.arrays.preprocessing import Preprocessing
from dictlearn_cli.batch.request import Request
from dictlearn_cli.batch.selection import recording_one_output
from dictlearn_cli.compute.devices import namespace_for, to_host
from dictlearn_cli.io.dictionary_file import save_dictionary
from dictlearn_cli.io.patch_file import CutPatches
from dictlearn_cli.io.provenance import stored_record
from dictlearn_cli.io.resume_group import Progress
from dictlearn_cli.models.dictionary.learner import Learner
from dictlearn_cli.optimise.state import TrainingState
from dictlearn_cli.settings.errors import InputError, SettingsError
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.settings.patches import (
    WHOLE,
    PreprocessingSettings,
    SamplingSettings,
    VectorSettings,
)
from dictlearn_cli.settings.training import LearningPlan
from dictlearn_cli.settings.validity import NodataSettings
from dictlearn_cli.tasks.sampling import drawing_sample
from dictlearn_cli.tasks.training_run import TrainingRun, train_and_report
from dictlearn_cli.tasks.vector_hint import warn_of_vectors


def train_dictionary(
    request: Request,
    plan: LearningPlan,
    masks: dict[Path, Path | None],
    earlier: Dictionary | None,
    resumed: Path | None,
) -> None:
    """`masks` has the inputs as its keys.

    `earlier` is the dictionary that is resumed, or else that of `--init`.
    """
    namespace_for(plan.device)  # A missing GPU is reported before any file is read.
    with recording_one_output(request, list(masks)) as provenance:
        record = _continued(request, resumed, provenance) if resumed else provenance
        _train(request, plan, masks, earlier, resumed, record)


def _continued(request: Request, resumed: Path, provenance: str) -> str:
    """The record of a resumed run, in which a setting that was not typed again is as before."""
    record, before = json.loads(provenance), (stored_record(resumed) or {}).get("settings")
    if isinstance(before, dict):
        untyped = (key for key in record["settings"] if key.replace("_", "-") not in request.typed)
        record["settings"] |= {key: before[key] for key in untyped if key in before}
    return json.dumps(record)


def _train(
    request: Request,
    plan: LearningPlan,
    masks: dict[Path, Path | None],
    earlier: Dictionary | None,
    resumed: Path | None,
    provenance: str,
) -> None:
    whole = request.settings(SamplingSettings).whole
    if not whole:
        warn_of_vectors(request, list(masks))
    with drawing_sample(request, masks, like=earlier) as sample:
        size, channels = sample.size, sample.channels
        if whole and sample.planned == 1:
            raise InputError(
                f"{sample.names[0]}: one whole picture is too little to learn from; give more, or "
                "--vectors for the rows of a matrix, or --axes ZYX for an array of pictures"
            )
        preprocessing = choose_preprocessing(request.settings(PreprocessingSettings), plan, size)
        signals = gather_signals(sample.pieces, sample.planned, size, channels, preprocessing)
    learner = Learner(signals, plan, request.threads)
    settings: dict[str, Any] = {}
    for group in (SamplingSettings, VectorSettings, NodataSettings, ReadSettings):
        settings |= request.settings(group).as_config()
    settings |= learner.plan.as_config() | asdict(preprocessing)
    settings["patch_size"] = WHOLE if whole else size if len(size) > 1 else None
    given = {key: value for key, value in settings.items() if value is not None}
    blank = Dictionary(signals[:0], size, channels, preprocessing, given)

    def write(path: Path | str, progress: Progress) -> None:
        state = progress.state
        atoms, usage = to_host(state.weights), learner.usage(state)
        dictionary = replace(blank, atoms=atoms, usage=usage, history=state.columns())
        save_dictionary(path, dictionary, progress, provenance)

    first = _first_state(learner, blank, None if resumed else earlier)
    identity = "patches or its number of atoms"
    run = TrainingRun(learner.training, first, fingerprint_of(signals), identity, write)
    facts = {"n_atoms": plan.n_atoms, "patch_size": size, "channels": channels}
    train_and_report(request, run, resumed, **facts, n_patches=learner.batches.count)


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
