"""Reading codes files: the atoms, and under `images` numbered groups with a CSR matrix each.

Rows are read a run at a time, and every index is checked as it is read.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import h5py
import numpy as np

from dictlearn_cli.arrays.dictionary import Dictionary
from dictlearn_cli.io.coded_input import CodedInput, Matrix, Rows
from dictlearn_cli.io.damage import reporting_damage
from dictlearn_cli.io.dictionary_file import read_dictionary
from dictlearn_cli.io.hdf5 import dataset, group, open_hdf5, read_array, text
from dictlearn_cli.io.images import Layout

KIND, VERSION = "codes", 3

Key = tuple[str, int]  # a group, and a place among the inputs that share it


class RowsReader:
    """The codes of the inputs `names`, one after another. `entry` describes each of them.

    The shapes have been checked against each other.
    """

    def __init__(self, path: Path | str, stored: h5py.Group, dictionary: Dictionary) -> None:
        self._path, self._n_atoms, self._first = path, len(dictionary.atoms), 0
        n_rows, n_atoms = map(int, read_array(stored, "shape", ndim=1))
        self.names = _read_names(stored)
        self.entry = entry = _read_entry(stored, self.names[0], n_rows, dictionary)
        self._rows_per_patch = entry.rows_per_patch(dictionary)
        if (n_rows, n_atoms) != (self.n_rows, self._n_atoms) or not n_rows:
            raise ValueError(f"the shape of {stored.name} does not fit its patches and the atoms")
        self._length = len(dataset(stored, "data", ndim=1))
        shapes: dict[str, tuple[int, ...]] = {
            "data": (self._length,),
            "indices": (self._length,),
            "indptr": (n_rows + 1,),
            "means": (n_rows, dictionary.channels),
            "norms": (n_rows,),
        }
        if entry.layout is not None and entry.layout.alpha:
            shapes["alpha"] = (len(self.names) * entry.part_count, *entry.grid.shape)
        if "missing" in stored:
            shapes["missing"] = (n_rows, -(-dictionary.atoms.shape[1] // 8))
        self._datasets = {name: dataset(stored, name) for name in shapes}
        for name, found in self._datasets.items():
            if found.shape != shapes[name] or (name[:3] == "ind" and found.dtype.kind not in "iu"):
                raise ValueError(f"{found.name} has the wrong shape or type")

    def member(self, place: int) -> "RowsReader":
        """One of the inputs alone."""
        alone, name = copy(self), self.names[place]
        alone.names, alone.entry, alone._first = [name], replace(self.entry, name=name), place
        return alone

    @property
    def n_patches(self) -> int:
        return len(self.names) * self.entry.n_patches

    @property
    def n_rows(self) -> int:
        return self.n_patches * self._rows_per_patch

    @property
    def nonzeros(self) -> int:
        with reporting_damage(self._path):
            start, stop = (self._datasets["indptr"][self._row(at)] for at in (0, self.n_patches))
            return int(stop) - int(start)

    def rows(self, patches: range) -> Rows:
        """The rows of a run of patches."""
        start, stop = self._row(patches.start), self._row(patches.stop)
        with reporting_damage(self._path), np.errstate(over="ignore", invalid="ignore"):
            indptr = self._datasets["indptr"][start : stop + 1].astype(np.int64)
            counts = np.diff(indptr)
            in_range = indptr.min() >= 0 and indptr.max() <= self._length
            if not in_range or counts.min() < 0 or counts.max() > self._n_atoms:
                raise ValueError("indptr is out of order or out of range")
            entries, own = slice(indptr[0], indptr[-1]), slice(start, stop)
            indices, indptr = self._datasets["indices"][entries], indptr - indptr[0]
            if indices.min(initial=0) < 0 or indices.max(initial=0) >= self._n_atoms:
                raise ValueError(f"indices are out of range for {self._n_atoms} atoms")
            data, means, norms = (
                self._datasets[name][span].astype(np.float32, copy=False)
                for name, span in (("data", entries), ("means", own), ("norms", own))
            )
            if not all(np.isfinite(values).all() for values in (data, means, norms)):
                raise ValueError("the codes hold NaN or infinity")
            # Version 1 has no checksums. But no norm is zero, and no code has atom 0 twice.
            repeated = np.flatnonzero((indices[1:] | indices[:-1]) == 0) + 1
            if not norms.all() or not np.isin(repeated, indptr).all():
                raise ValueError("a part of the codes is zeroed")
        return Rows(data, indices.astype(np.int32, copy=False), indptr, means, norms)

    def missing(self, patches: range, length: int) -> np.ndarray | None:
        """Which values (n_rows, length) of a run of patches were invalid; None if none can be."""
        if "missing" not in self._datasets:
            return None
        with reporting_damage(self._path):
            bits = self._datasets["missing"][self._row(patches.start) : self._row(patches.stop)]
            return np.unpackbits(bits, axis=1, count=length).view(bool)

    def alphas(self, parts: range) -> np.ndarray | None:
        """The alpha (parts, *shape, 1) of a run of planes or volumes, if the image has any."""
        if "alpha" not in self._datasets:
            return None
        first = self._first * self.entry.part_count
        with reporting_damage(self._path):
            return self._datasets["alpha"][first + parts.start : first + parts.stop][..., None]

    def _row(self, patch: int) -> int:
        return (self._first * self.entry.n_patches + patch) * self._rows_per_patch


class CodesReader:
    """`dictionary` has the atoms and how they were used. Threads may share it."""

    def __init__(self, path: Path | str, file: h5py.File) -> None:
        self.path, self.dictionary = path, read_dictionary(file)
        self._images = group(file, "images")
        self._groups = sorted(self._images, key=lambda name: (len(name), name))
        self._recent: dict[str, RowsReader] = {}
        self._opening = threading.Lock()
        if not self._groups:
            raise ValueError("it holds no codes")

    @cached_property
    def keys(self) -> dict[Key, str]:
        """The inputs in order, each with its stored name, which may be any text at all."""
        with reporting_damage(self.path):
            return {
                (stored, place): name
                for stored in self._groups
                for place, name in enumerate(_read_names(group(self._images, stored)))
            }

    def open(self, key: Key) -> RowsReader:
        """One input."""
        stored, place = key
        with self._opening:
            if stored not in self._recent:
                self._recent = {stored: self._open_group(stored)}
            return self._recent[stored].member(place)

    def groups(self) -> Iterator[RowsReader]:
        """All the inputs in order, as many at a time as are stored together."""
        return map(self._open_group, self._groups)

    def _open_group(self, name: str) -> RowsReader:
        with reporting_damage(self.path):
            return RowsReader(self.path, group(self._images, name), self.dictionary)


@contextmanager
def open_codes(path: Path | str) -> Iterator[CodesReader]:
    with open_hdf5(path, KIND, VERSION) as file:
        yield CodesReader(path, file)


def _read_names(stored: h5py.Group) -> list[str]:
    if "names" not in stored.attrs:
        return [text(stored.attrs["name"])]
    if not (names := [os.fsdecode(name) for name in stored.attrs["names"]]):
        raise ValueError(f"{stored.name} has no names")
    return names


def _read_entry(stored: h5py.Group, name: str, n_rows: int, dictionary: Dictionary) -> CodedInput:
    attributes = stored.attrs
    size = tuple(map(int, attributes["patch_size"]))
    if "layout" in attributes:
        stride = tuple(map(int, attributes["stride"]))
        if size != dictionary.patch_size or len(size) < 2 or len(stride) != len(size):
            raise ValueError(f"the patches of {stored.name} are not those of the atoms")
        if not all(1 <= step <= side for step, side in zip(stride, size, strict=True)):
            raise ValueError(f"the stride {stride} does not cover the image with patches of {size}")
        return CodedInput.of_image(name, Layout.from_json(text(attributes["layout"])), size, stride)
    entry = CodedInput(name, size, int(attributes["channels"]), n_rows)
    if min(*size, entry.channels) < 1 or not entry.fits(dictionary):
        raise ValueError(f"the patches of {stored.name} are not those of the atoms")
    if "dtype" in attributes:
        matrix = Matrix(*(text(attributes[key]) for key in Matrix._fields))
        if np.dtype(matrix.dtype).kind not in "iuf" or matrix.format not in ("npy", "npz", "mat"):
            raise ValueError(f"{stored.name} is no matrix of real numbers")
        entry = replace(entry, matrix=matrix)
    return replace(entry, n_patches=n_rows // entry.rows_per_patch(dictionary))
