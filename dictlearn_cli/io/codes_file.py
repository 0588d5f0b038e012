"""Codes files: the atoms, and under `images` one numbered group per input with its CSR matrix.

Both directions go a run of rows at a time. Every index is checked as it is read.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from dictlearn_cli.arrays.dictionary import Dictionary
from dictlearn_cli.io.coded_input import CodedInput, Rows
from dictlearn_cli.io.damage import reporting_damage
from dictlearn_cli.io.dictionary_file import read_dictionary, write_dictionary
from dictlearn_cli.io.hdf5 import create_hdf5, dataset, group, open_hdf5, read_array, text
from dictlearn_cli.io.images import Layout

KIND, VERSION = "codes", 1
LONGEST_CHUNK = 2**16


class RowsWriter:
    """Takes the rows of one entry in order."""

    def __init__(self, stored: h5py.Group, entry: CodedInput, dictionary: Dictionary) -> None:
        self._stored, self._entry = stored, entry
        self._datasets: dict[str, h5py.Dataset] = {}
        self._n_rows = entry.n_patches * entry.rows_per_patch(dictionary)
        self._written = 0
        self.nonzeros = 0
        stored["shape"] = np.array([self._n_rows, len(dictionary.atoms)], np.int64)
        stored.attrs["name"] = os.fsencode(entry.name)
        stored.attrs["patch_size"], stored.attrs["channels"] = entry.patch_size, entry.channels
        if entry.layout is not None:
            # As a string of fixed length, it is covered by the checksum of the group.
            stored.attrs["layout"] = np.bytes_(entry.layout.to_json())
            stored.attrs["stride"] = entry.stride

    def append(self, rows: Rows) -> None:
        if len(rows.norms) == self._n_rows:  # All at once, so nothing has to grow.
            for name, values in rows._asdict().items():
                self._stored[name] = values
        else:
            first = self._written
            self._put("indptr", first, self.nonzeros + rows.indptr, self._n_rows + 1)
            self._put("means", first, rows.means, self._n_rows)
            self._put("norms", first, rows.norms, self._n_rows)
            self._put("data", self.nonzeros, rows.data)
            self._put("indices", self.nonzeros, rows.indices)
        self._written += len(rows.norms)
        self.nonzeros += len(rows.data)

    def put_alpha(self, part: int, alpha: np.ndarray) -> None:
        self._put("alpha", part, alpha[None, ..., 0], self._entry.alpha_shape()[0])

    def _put(self, name: str, start: int, values: np.ndarray, length: int | None = None) -> None:
        """Without a final `length`, the dataset grows."""
        if name not in self._datasets:
            growth = {"maxshape": (None,), "chunks": (LONGEST_CHUNK,)} if length is None else {}
            shape = (length or 0, *values.shape[1:])
            self._datasets[name] = self._stored.create_dataset(name, shape, values.dtype, **growth)
        if length is None:
            self._datasets[name].resize((start + len(values),))
        self._datasets[name][start : start + len(values)] = values


class CodesWriter:
    def __init__(self, file: h5py.File, dictionary: Dictionary) -> None:
        write_dictionary(file, dictionary)
        self._images, self._dictionary = file.create_group("images"), dictionary
        self.count = 0

    @contextmanager
    def entry(self, entry: CodedInput) -> Iterator[RowsWriter]:
        """Add an entry, which is taken out again if the block fails."""
        key = f"{self.count:06}"
        try:
            yield RowsWriter(self._images.create_group(key), entry, self._dictionary)
        except Exception:
            self._images.pop(key, None)
            raise
        self.count += 1


class RowsReader:
    """The codes of one entry. Its shapes have been checked against each other."""

    def __init__(self, path: Path | str, stored: h5py.Group, dictionary: Dictionary) -> None:
        self._path, self._n_atoms = path, len(dictionary.atoms)
        n_rows, n_atoms = map(int, read_array(stored, "shape", ndim=1))
        self.entry = entry = _read_entry(stored, n_rows, dictionary)
        self._rows_per_patch = entry.rows_per_patch(dictionary)
        if (n_rows, n_atoms) != (entry.n_patches * self._rows_per_patch, self._n_atoms):
            raise ValueError(f"the shape of {stored.name} does not fit its patches and the atoms")
        self.n_rows, self.nonzeros = n_rows, len(dataset(stored, "data", ndim=1))
        shapes: dict[str, tuple[int, ...]] = {
            "data": (self.nonzeros,),
            "indices": (self.nonzeros,),
            "indptr": (n_rows + 1,),
            "means": (n_rows, dictionary.channels),
            "norms": (n_rows,),
        }
        if entry.layout is not None and entry.layout.alpha:
            shapes["alpha"] = entry.alpha_shape()
        self._datasets = {name: dataset(stored, name) for name in shapes}
        for name, found in self._datasets.items():
            if found.shape != shapes[name] or (name[:3] == "ind" and found.dtype.kind not in "iu"):
                raise ValueError(f"{found.name} has the wrong shape or type")

    def rows(self, patches: range) -> Rows:
        """The rows of a run of patches."""
        start, stop = (end * self._rows_per_patch for end in (patches.start, patches.stop))
        with reporting_damage(self._path), np.errstate(over="ignore", invalid="ignore"):
            indptr = self._datasets["indptr"][start : stop + 1].astype(np.int64)
            counts = np.diff(indptr)
            in_range = indptr.min() >= 0 and indptr.max() <= self.nonzeros
            if not in_range or counts.min() < 0 or counts.max() > self._n_atoms:
                raise ValueError("indptr is out of order or out of range")
            entries, own = slice(indptr[0], indptr[-1]), slice(start, stop)
            indices = self._datasets["indices"][entries]
            if indices.min(initial=0) < 0 or indices.max(initial=0) >= self._n_atoms:
                raise ValueError(f"indices are out of range for {self._n_atoms} atoms")
            data, means, norms = (
                self._datasets[name][span].astype(np.float32, copy=False)
                for name, span in (("data", entries), ("means", own), ("norms", own))
            )
            if not all(np.isfinite(values).all() for values in (data, means, norms)):
                raise ValueError("the codes hold NaN or infinity")
        return Rows(data, indices.astype(np.int32, copy=False), indptr - indptr[0], means, norms)

    def alpha(self, part: int) -> np.ndarray | None:
        with reporting_damage(self._path):
            return self._datasets["alpha"][part][..., None] if "alpha" in self._datasets else None


class CodesReader:
    """`dictionary` has the atoms and how they were used; `keys` lists the entries in order."""

    def __init__(self, path: Path | str, file: h5py.File) -> None:
        self.path, self.dictionary = path, read_dictionary(file)
        self._images = group(file, "images")
        self.keys = sorted(self._images, key=lambda key: (len(key), key))
        if not self.keys:
            raise ValueError("it holds no codes")

    def name(self, key: str) -> str:
        """An entry's stored name, which may be any text at all."""
        with reporting_damage(self.path):
            return text(group(self._images, key).attrs["name"])

    def open(self, key: str) -> RowsReader:
        with reporting_damage(self.path):
            return RowsReader(self.path, group(self._images, key), self.dictionary)


@contextmanager
def create_codes(path: Path | str, dictionary: Dictionary) -> Iterator[CodesWriter]:
    """`dictionary` carries the preprocessing and the settings that the codes are made with."""
    with create_hdf5(path, KIND, VERSION) as file:
        yield CodesWriter(file, dictionary)


@contextmanager
def open_codes(path: Path | str) -> Iterator[CodesReader]:
    with open_hdf5(path, KIND, VERSION) as file:
        yield CodesReader(path, file)


def _read_entry(stored: h5py.Group, n_rows: int, dictionary: Dictionary) -> CodedInput:
    name, size = text(stored.attrs["name"]), tuple(map(int, stored.attrs["patch_size"]))
    if "layout" in stored.attrs:
        stride = tuple(map(int, stored.attrs["stride"]))
        if size != dictionary.patch_size or len(size) < 2 or len(stride) != len(size):
            raise ValueError(f"the patches of {stored.name} are not those of the atoms")
        if not all(1 <= step <= side for step, side in zip(stride, size, strict=True)):
            raise ValueError(f"the stride {stride} does not cover the image with patches of {size}")
        return CodedInput.of_image(
            name, Layout.from_json(text(stored.attrs["layout"])), size, stride
        )
    entry = CodedInput(name, size, int(stored.attrs["channels"]), n_rows)
    if min(*size, entry.channels) < 1 or not entry.fits(dictionary):
        raise ValueError(f"the patches of {stored.name} are not those of the atoms")
    return CodedInput(name, size, entry.channels, n_rows // entry.rows_per_patch(dictionary))
