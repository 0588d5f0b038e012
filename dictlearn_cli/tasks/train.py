"""The work of `train`: from cut patches to a learner, and from its state to a dictionary file."""

import math
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from dictlearn_cli.arrays.preprocessing import Preprocessing
from dictlearn_cli.compute.devices import to_host
from dictlearn_cli.io.dictionary_file import load_progress, save_dictionary
from dictlearn_cli.io.patch_file import Cuttings
from dictlearn_cli.io.resume_group import Progress
from dictlearn_cli.models.dictionary.learner import Learner
from dictlearn_cli.models.dictionary.model import Dictionary
from dictlearn_cli.optimise.state import TrainingState
from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.patches import PreprocessingSettings
from dictlearn_cli.settings.training import Recipe


def choose_preprocessing(
    settings: PreprocessingSettings, recipe: Recipe, size: tuple[int, ...]
) -> Preprocessing:
    """Decide what was left out.

    Plain vectors are taken as they are. Non-negative atoms cannot build patches of mean zero, and
    an error target is in the image's own units.
    """
    of_images = len(size) > 1
    remove_mean = of_images and not recipe.learning.positive_atoms
    normalize = of_images and recipe.coding.max_error is None
    return Preprocessing(
        remove_mean if settings.remove_mean is None else settings.remove_mean,
        normalize if settings.normalize is None else settings.normalize,
    )


def gather_signals(
    cuttings: Iterable[Cuttings],
    most: int,
    size: tuple[int, ...],
    channels: int,
    preprocessing: Preprocessing,
) -> np.ndarray:
    """Preprocess patches as they arrive, into the one array that training holds."""
    signals, count = np.empty((most, math.prod(size) * channels), np.float32), 0
    for cutting in cuttings:
        prepared = preprocessing.apply(cutting.patches, channels)[0]
        signals[count : count + len(prepared)] = prepared
        count += len(prepared)
    return signals[:count]


def fingerprint_of(signals: np.ndarray) -> str:
    """Tells whether a resumed run has the data of the run before."""
    return f"{'x'.join(map(str, signals.shape))}:{zlib.crc32(signals.data):08x}"


@dataclass(frozen=True)
class DictionaryRun:
    """A learner, and `blank`: the dictionary that it will fill with atoms, usage and history."""

    learner: Learner
    blank: Dictionary
    fingerprint: str

    def start(self, first: Dictionary | None, name: str) -> TrainingState:
        """From the dictionary `first` in the file `name`, or else as the recipe says."""
        size, channels = self.blank.patch_size, self.blank.channels
        if first is None:
            return self.learner.start(None, size, channels)
        if first.atoms.shape[1] != self.learner.n_features:
            raise SettingsError(
                f"init {name} has {first.describe()}, which does not fit the patches of the "
                "inputs; leave out patch-size, gray and color, or start from another file"
            )
        atoms, count = first.atoms, self.learner.recipe.n_atoms
        if first.usage is not None and len(atoms) > count:
            atoms = atoms[np.argsort(-first.usage, kind="stable")]
        return self.learner.start(atoms[:count])

    def resume(self, path: Path) -> TrainingState:
        state, fingerprint = load_progress(path)
        if fingerprint != self.fingerprint or len(state.weights) != self.learner.recipe.n_atoms:
            raise SettingsError(
                f"{path} cannot be resumed, since its patches or its number of atoms were "
                "different; give the inputs and settings of that run, or leave out resume"
            )
        return TrainingState.from_arrays(state.to_arrays(), self.learner.xp)

    def save(self, path: Path | str, state: TrainingState) -> None:
        dictionary = replace(
            self.blank,
            atoms=to_host(state.weights),
            usage=self.learner.usage(state),
            history={name: np.array(column) for name, column in state.history.items()},
        )
        save_dictionary(path, dictionary, Progress(state, self.fingerprint))
