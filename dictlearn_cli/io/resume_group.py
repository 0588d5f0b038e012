"""The `history` and `resume` groups, which every file that training writes holds."""

from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from dictlearn_cli.io.checksums import write_array
from dictlearn_cli.io.hdf5 import group, open_any_hdf5, read_array, text
from dictlearn_cli.optimise.state import TrainingState

_PARTS = ("optimiser", "memory", "history", "recent")


class Progress(NamedTuple):
    """The state of a training run, and a checksum of its training data."""

    state: TrainingState
    fingerprint: str


def write_history(file: h5py.File, history: dict[str, np.ndarray]) -> None:
    columns = file.create_group("history", track_order=True)
    for name, column in history.items():
        write_array(columns, name, column)


def read_history(file: h5py.File) -> dict[str, np.ndarray]:
    """Columns of equal length; none for a file without history."""
    if "history" not in file:
        return {}
    columns = group(file, "history")
    history = {name: read_array(columns, name, ndim=1) for name in columns}
    if len(set(map(len, history.values()))) > 1:
        raise ValueError("the columns of history differ in length")
    return history


def write_progress(file: h5py.File, progress: Progress) -> None:
    stored = file.create_group("resume")
    stored.attrs["fingerprint"] = progress.fingerprint
    for part in _PARTS:
        stored.create_group(part, track_order=True)
    for name, array in progress.state.to_arrays().items():
        write_array(stored, name, array)


def load_progress(path: Path | str) -> Progress:
    """The state, in NumPy arrays. The caller checks that the shapes are those of its problem."""
    with open_any_hdf5(path) as file:
        return _read_progress(file)


def _read_progress(file: h5py.File) -> Progress:
    stored = group(file, "resume")
    arrays = {name: read_array(stored, name) for name in stored if name not in _PARTS}
    for part in _PARTS:
        members = group(stored, part)
        ndim = 1 if part in ("history", "recent") else None
        arrays |= {f"{part}/{name}": read_array(members, name, ndim=ndim) for name in members}
    state = TrainingState.from_arrays(arrays)
    numbers = (state.weights, *state.optimiser.values(), *state.memory.values())
    if len(set(map(len, state.history.values()))) > 1 or not all(state.history.values()):
        raise ValueError("the columns of resume/history differ in length")
    if "history" in file and set(group(file, "history")) - set(state.history):
        raise ValueError("resume/history lacks a column")
    if state.step < 0 or not all(np.isfinite(array).all() for array in numbers):
        raise ValueError("resume holds values that are out of range")
    return Progress(state, text(stored.attrs["fingerprint"]))
