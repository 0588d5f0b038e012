"""Writing a codes file, a run of rows at a time. `codes_file` reads it."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from dictlearn_cli.arrays.dictionary import Dictionary
from dictlearn_cli.io.checksums import MAX_BYTES_IN_HEADER, create_array, write_array
from dictlearn_cli.io.coded_input import CodedInput, Rows, joined
from dictlearn_cli.io.codes_file import KIND, VERSION
from dictlearn_cli.io.dictionary_file import write_dictionary
from dictlearn_cli.io.hdf5 import create_hdf5
from dictlearn_cli.io.images.anonymous import anonymous

# With `pack`, a picture of at most so many patches is small, and a group has at most so many.
# They are round figures, which bound the codes that wait in memory for their group to fill.
_SMALL_PICTURE, _MAX_SHARED_PATCHES = 2**12, 2**18


class CodedRun(NamedTuple):
    """Consecutive rows of one input."""

    rows: Rows
    alphas: dict[int, np.ndarray]  # by the first of some consecutive parts: (parts, *shape)
    missing: np.ndarray  # uint8 (n, ⌈m / 8⌉): a bit for each value that was invalid


class CodesWriter:
    """Gives each input a group, but consecutive pictures of one patch and one layout share theirs.

    With `pack`, so do small pictures of many patches.
    """

    def __init__(self, file: h5py.File, dictionary: Dictionary, pack: bool) -> None:
        self._most_patches = _SMALL_PICTURE if pack else 1
        write_dictionary(file, dictionary)
        self._images, self._dictionary = file.create_group("images"), dictionary
        self._shared: CodedInput | None = None
        self._names: list[bytes] = []
        self._runs: list[CodedRun] = []
        self._longest_name = self._groups = self.count = 0

    def add(self, entry: CodedInput, runs: Iterable[CodedRun]) -> int:
        """Store an input and return its number of non-zeros. If `runs` fails, nothing stays."""
        if entry.layout is not None:
            entry = replace(entry, layout=anonymous(entry.layout))
        name, nameless = os.fsencode(entry.name), replace(entry, name="")
        if entry.layout is not None and entry.n_patches <= self._most_patches:
            runs = list(runs)
            # The names must fit the group's header, whose checksum then covers them.
            room = (len(self._names) + 1) * max(self._longest_name, len(name))
            patches = len(self._names) * entry.n_patches
            full = room > MAX_BYTES_IN_HEADER or patches > _MAX_SHARED_PATCHES
            if full or nameless != self._shared:
                self.flush()
            self._shared, self._longest_name = nameless, max(self._longest_name, len(name))
            self._names.append(name)
            self._runs += runs
            nonzeros = sum(len(run.rows.data) for run in runs)
        else:
            self.flush()
            nonzeros = self._write_group(entry, [name], runs)
        self.count += 1
        return nonzeros

    def flush(self) -> None:
        """Write the pictures that wait for others to share their group."""
        if self._shared is not None:
            alphas = [alpha for run in self._runs for alpha in run.alphas.values()]
            rows = joined([run.rows for run in self._runs])
            missing = np.concatenate([run.missing for run in self._runs])
            run = CodedRun(rows, {0: np.concatenate(alphas)} if alphas else {}, missing)
            self._write_group(self._shared, self._names, [run])
        self._shared, self._names, self._runs, self._longest_name = None, [], [], 0

    def _write_group(self, entry: CodedInput, names: list[bytes], runs: Iterable[CodedRun]) -> int:
        key = f"{self._groups:06}"
        try:
            stored = _Group(self._images.create_group(key), entry, names, self._dictionary)
            for run in runs:
                stored.append(run)
        except Exception:
            self._images.pop(key, None)
            raise
        self._groups += 1
        return stored.nonzeros


@contextmanager
def create_codes(
    path: Path | str, dictionary: Dictionary, provenance: str | None = None, *, pack: bool = False
) -> Iterator[CodesWriter]:
    """`dictionary` carries the preprocessing and the settings that the codes are made with."""
    with create_hdf5(path, KIND, VERSION, provenance) as file:
        writer = CodesWriter(file, dictionary, pack)
        yield writer
        writer.flush()


class _Group:
    def __init__(
        self, stored: h5py.Group, entry: CodedInput, names: list[bytes], dictionary: Dictionary
    ) -> None:
        self._stored, self._entry = stored, entry
        self._datasets: dict[str, h5py.Dataset] = {}
        self._n_rows = len(names) * entry.n_patches * entry.rows_per_patch(dictionary)
        self._written = self.nonzeros = 0
        write_array(stored, "shape", np.array([self._n_rows, len(dictionary.atoms)], np.int64))
        attributes: dict[str, object] = (
            {"name": names[0]} if len(names) == 1 else {"names": np.array(names)}
        )
        attributes |= {"patch_size": entry.patch_size, "channels": entry.channels}
        # As strings of fixed length, these are covered by the checksum of the group.
        if entry.layout is not None:
            attributes |= {"layout": np.bytes_(entry.layout.to_json()), "stride": entry.stride}
        if entry.matrix is not None:
            attributes |= {
                key: np.bytes_(at.encode()) for key, at in entry.matrix._asdict().items()
            }
        stored.attrs.update(attributes)

    def append(self, run: CodedRun) -> None:
        rows, first = run.rows, self._written
        if len(rows.norms) == self._n_rows:  # All at once, so nothing has to grow.
            for name, values in rows._asdict().items():
                write_array(self._stored, name, values)
            if run.alphas:
                write_array(self._stored, "alpha", np.concatenate(list(run.alphas.values())))
        else:
            self._put("indptr", first, self.nonzeros + rows.indptr, self._n_rows + 1)
            self._put("means", first, rows.means, self._n_rows)
            self._put("norms", first, rows.norms, self._n_rows)
            self._put("data", self.nonzeros, rows.data)
            self._put("indices", self.nonzeros, rows.indices)
            for part, alpha in run.alphas.items():
                self._put("alpha", part, alpha, self._entry.part_count)
        if run.missing.any():  # What is never written takes no room, and reads as zero.
            self._put("missing", first, run.missing, self._n_rows)
        self._written += len(rows.norms)
        self.nonzeros += len(rows.data)

    def _put(self, name: str, start: int, values: np.ndarray, length: int | None = None) -> None:
        """Without a final `length`, the dataset grows."""
        if name not in self._datasets:
            shape, grows = (length or 0, *values.shape[1:]), length is None
            self._datasets[name] = create_array(
                self._stored, name, shape, values.dtype, grows=grows
            )
        if length is None:
            self._datasets[name].resize((start + len(values),))
        self._datasets[name][start : start + len(values)] = values
