"""Dictionary files. A checkpoint is one too."""

import json
from dataclasses import fields, replace
from pathlib import Path

import h5py
import numpy as np

from dictlearn_cli.arrays.dictionary import Dictionary
from dictlearn_cli.arrays.preprocessing import Preprocessing
from dictlearn_cli.io.checksums import write_array
from dictlearn_cli.io.cosines import cosine_dictionary
from dictlearn_cli.io.foreign_atoms import READERS, finite_atoms, import_atoms
from dictlearn_cli.io.formats import format_of_contents
from dictlearn_cli.io.hdf5 import create_hdf5, open_hdf5, read_array, text
from dictlearn_cli.io.patch_geometry import read_geometry, write_geometry
from dictlearn_cli.io.provenance import stored_record
from dictlearn_cli.io.resume_group import (
    Progress,
    read_history,
    write_history,
    write_progress,
)
from dictlearn_cli.io.stored_paths import stored_settings
from dictlearn_cli.io.update_group import Learned, read_learned, write_learned
from dictlearn_cli.settings.coding import MAX_ATOMS
from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.fields import names_dct

KIND, VERSION = "dictionary", 2


def save_dictionary(
    path: Path | str,
    dictionary: Dictionary,
    progress: Progress | None = None,
    provenance: str | None = None,
    learned: Learned | None = None,
) -> None:
    """Write a dictionary. `progress` lets its run be resumed, and `learned` lets it be updated."""
    with create_hdf5(path, KIND, VERSION, provenance) as file:
        write_dictionary(file, dictionary)
        if progress is not None:
            write_progress(file, progress)
        if learned is not None:
            write_learned(file, learned)


def load_dictionary(path: Path | str, patch_size: tuple[int, ...] | None = None) -> Dictionary:
    """Our HDF5 file; or `dct` or the atoms in `.npy` or `.mat`, which `patch_size` shapes."""
    if names_dct(path):
        return cosine_dictionary(patch_size)
    format = format_of_contents(path)
    if format in READERS:
        return import_atoms(path, format, patch_size)
    with open_hdf5(path, KIND, VERSION) as file:
        return _read_any_version(file, path)


def load_learned(path: Path | str) -> tuple[Dictionary, Learned | None]:
    """Our HDF5 file, with what it has learned from, if it says so."""
    with open_hdf5(path, KIND, VERSION) as file:
        dictionary = _read_any_version(file, path)
        return dictionary, read_learned(file, dictionary) if "update" in file else None


def _read_any_version(file: h5py.File, path: Path | str) -> Dictionary:
    dictionary = read_dictionary(file)
    if file.attrs["format_version"] > 1:
        return dictionary
    # Version 1 stored `refit: false` also when nobody chose it. Its record tells which it was.
    typed = (stored_record(path) or {}).get("settings")
    if dictionary.coding.refit or (isinstance(typed, dict) and typed.get("refit") is False):
        return dictionary
    return replace(dictionary, settings=dictionary.settings | {"refit": None})


def write_dictionary(file: h5py.File, dictionary: Dictionary) -> None:
    """Fill the root of a dictionary file, or of a codes file."""
    write_array(file, "atoms", dictionary.shaped_atoms.astype(np.float32))
    write_geometry(file, dictionary.patch_size, dictionary.channels)
    for step in fields(Preprocessing):
        file.attrs[step.name] = int(getattr(dictionary.preprocessing, step.name))
    file.attrs["settings"] = json.dumps(stored_settings(dictionary.settings))
    if dictionary.usage is not None:
        write_array(file, "usage", dictionary.usage.astype(np.float32))
    write_history(file, dictionary.history)


def read_dictionary(file: h5py.File) -> Dictionary:
    """The inverse of `write_dictionary`. It raises `ValueError` for anything that does not fit."""
    stored = read_array(file, "atoms")
    size, channels = read_geometry(file, stored.shape)
    if not 1 <= len(stored) <= MAX_ATOMS:
        raise ValueError(f"it has {len(stored)} atoms, and the limit is 1 to {MAX_ATOMS}")
    usage = read_array(file, "usage").astype(np.float32) if "usage" in file else None
    if usage is not None and (usage.shape != stored.shape[:1] or not np.isfinite(usage).all()):
        raise ValueError("usage is not one number per atom")
    steps = {step.name: bool(file.attrs[step.name]) for step in fields(Preprocessing)}
    settings = dict(json.loads(text(file.attrs["settings"])))
    dictionary = Dictionary(
        finite_atoms(stored),
        size,
        channels,
        Preprocessing(**steps),
        settings,
        usage,
        read_history(file),
    )
    try:
        dictionary.coding.check_fits(len(stored))
    except SettingsError as error:  # the file's fault, not the user's
        raise ValueError(f"its stored {error}") from None
    return dictionary
