"""Sparse codes in rows of fixed width (the ELLPACK layout), so threads can fill them at once."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from dictlearn_cli.compute.compiled import kernel, read_only
from dictlearn_cli.compute.devices import Array, namespace_of, to_host
from dictlearn_cli.compute.parallel import run_in_slices
from dictlearn_cli.compute.simd import LANES, item, load, select, splat, store
from dictlearn_cli.compute.tight_loops import keep_rolled, put

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True)
class SparseCodes:
    """Code i is `values[i, :counts[i]]` at the atoms `indices[i, :counts[i]]`, in any order.

    The rest of each row is zero in both arrays, so sums may run over whole rows.
    """

    indices: np.ndarray  # int32 (n_signals, width)
    values: np.ndarray  # float32 (n_signals, width)
    counts: np.ndarray  # int32 (n_signals,)
    n_atoms: int

    @classmethod
    def zeros(cls, n_signals: int, width: int, n_atoms: int) -> "SparseCodes":
        """Empty codes, each with room for `width` non-zeros."""
        shape = (n_signals, width)
        counts = np.zeros(n_signals, np.int32)
        return cls(np.zeros(shape, np.int32), np.zeros(shape, np.float32), counts, n_atoms)

    @classmethod
    def from_dense(cls, dense: Array) -> "SparseCodes":
        """The non-zeros of (n_signals, n_atoms) codes. Only they are fetched from a GPU."""
        rows, columns = namespace_of(dense).nonzero(dense)
        counts = to_host((dense != 0).sum(axis=1))
        codes = cls.zeros(len(dense), int(counts.max(initial=0)), dense.shape[1])
        codes.counts[:] = counts
        used = np.arange(codes.width) < counts[:, None]
        codes.indices[used], codes.values[used] = to_host(columns), to_host(dense[rows, columns])
        return codes

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def width(self) -> int:
        """The most non-zeros that a code can hold."""
        return self.indices.shape[1]

    def with_rows(self, rows: np.ndarray | slice, other: "SparseCodes") -> "SparseCodes":
        """Replace some codes by `other`: in place, unless the rows have to be widened."""
        codes = self
        if other.width > self.width:
            codes = self.zeros(len(self), other.width, self.n_atoms).with_rows(slice(None), self)
        codes.indices[rows, : other.width] = other.indices
        codes.values[rows, : other.width] = other.values
        codes.counts[rows] = other.counts
        return codes

    def times(self, atoms: np.ndarray) -> np.ndarray:
        """The reconstruction, codes @ atoms: float32 (n_signals, n_features)."""
        if len(atoms) != self.n_atoms:
            raise ValueError(f"codes of {self.n_atoms} atoms cannot be applied to {len(atoms)}")
        signals = np.zeros((len(self), atoms.shape[1]), np.float32)
        _add_atoms(self.indices, self.values, self.counts, read_only(atoms), signals)
        return signals

    def to_dense(self) -> np.ndarray:
        """The codes as float32 (n_signals, n_atoms)."""
        dense = np.zeros((len(self), self.n_atoms), np.float32)
        used = np.arange(self.width) < self.counts[:, None]
        dense[np.nonzero(used)[0], self.indices[used]] = self.values[used]
        return dense

    def csr_arrays(self, threads: int = 1) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`data`, `indices` and `indptr` of the CSR matrix, with each row sorted by atom."""
        indptr = np.zeros(len(self) + 1, np.int64)
        np.cumsum(self.counts, out=indptr[1:])
        data, columns = np.empty(indptr[-1], np.float32), np.empty(indptr[-1], np.int32)

        def pack(rows: slice) -> None:
            starts = indptr[rows]
            _pack(self.indices[rows], self.values[rows], self.counts[rows], starts, data, columns)

        run_in_slices(pack, len(self), threads, shortest=4096)
        return data, columns, indptr

    def to_csr(self, threads: int = 1) -> "csr_array":
        """The codes as a SciPy matrix (n_signals, n_atoms)."""
        from scipy.sparse import csr_array

        data, columns, indptr = self.csr_arrays(threads)
        if len(data) <= np.iinfo(np.int32).max:
            # SciPy would otherwise widen the columns to match.
            indptr = indptr.astype(np.int32)
        return csr_array((data, columns, indptr), shape=(len(self), self.n_atoms))


@kernel
def _add_atoms(
    indices: np.ndarray, values: np.ndarray, counts: np.ndarray, atoms: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(counts)):
        for entry in range(counts[row]):
            atom, value = indices[row, entry], values[row, entry]
            for feature in range(atoms.shape[1]):
                out[row, feature] += value * atoms[atom, feature]


@kernel
def _pack(
    indices: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
    starts: np.ndarray,
    data: np.ndarray,
    columns: np.ndarray,
) -> None:
    # Rank sort: an entry's place is the number of smaller indices. It has no branch to mispredict.
    atoms, places = np.zeros((2, indices.shape[1] + LANES), np.float32)
    for row in range(len(counts)):
        count = counts[row]
        for entry in range(count):
            keep_rolled()
            put(atoms, entry, item(indices, (row, entry)))
        for start in range(0, count, LANES):
            own, smaller = load(atoms, start), splat(0)
            for other in range(count):
                keep_rolled()
                smaller += select(own > item(atoms, other), 1, 0)
            store(places, start, smaller)
        for entry in range(count):
            keep_rolled()
            place = starts[row] + np.int32(item(places, entry))
            put(data, place, item(values, (row, entry)))
            put(columns, place, item(indices, (row, entry)))
