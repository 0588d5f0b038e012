"""The `update` group of a dictionary file: what `train --update` needs in order to go on."""

from typing import NamedTuple

import h5py
import numpy as np

from dictlearn_cli.arrays.dictionary import Dictionary
from dictlearn_cli.arrays.preprocessing import row_norms
from dictlearn_cli.io.checksums import write_array
from dictlearn_cli.io.hdf5 import group, read_array
from dictlearn_cli.io.seen_inputs import Mark
from dictlearn_cli.models.dictionary.update import Statistics


class Learned(NamedTuple):
    """What a dictionary has learned from so far."""

    statistics: Statistics
    seen: list[Mark]
    updates: int  # since the first training


def write_learned(file: h5py.File, learned: Learned) -> None:
    stored, statistics = file.create_group("update"), learned.statistics
    stored.attrs["count"], stored.attrs["updates"] = statistics.count, learned.updates
    write_array(stored, "energy", statistics.energy)
    write_array(stored, "seen", np.array(learned.seen, np.uint64).reshape(-1, 2))
    if learned.updates:  # Until then, it is the atoms.
        write_array(stored, "reference", statistics.reference)


def read_learned(file: h5py.File, dictionary: Dictionary) -> Learned:
    """The inverse of `write_learned`. It raises `ValueError` for anything that does not fit."""
    stored, atoms, usage = group(file, "update"), dictionary.atoms, dictionary.usage
    count, updates = float(stored.attrs["count"]), int(stored.attrs["updates"])
    energy, seen = read_array(stored, "energy").astype(float), read_array(stored, "seen", ndim=2)
    reference = read_array(stored, "reference").astype(np.float32) if updates else atoms
    if usage is None or energy.shape != usage.shape or reference.shape != atoms.shape:
        raise ValueError("update does not match atoms")
    weights, lengths = np.append(energy, count), row_norms(reference)
    in_range = np.isfinite(weights).all() and weights.min() >= 0 and np.allclose(lengths, 1, 1e-3)
    if not in_range or (seen.dtype, seen.shape[1]) != (np.uint64, len(Mark._fields)):
        raise ValueError("update holds values that are out of range")
    statistics = Statistics(count, energy, usage, reference)
    return Learned(statistics, [Mark(*row) for row in seen.tolist()], updates)
