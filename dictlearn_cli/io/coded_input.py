"""What the rows of one matrix in a codes file stand for.

Rows run through the planes or volumes, and within each through its grid of patches. If the input's
channels are not the dictionary's, each patch has one row per channel.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dictlearn_cli.arrays.dictionary import Dictionary
from dictlearn_cli.arrays.patches import PatchGrid
from dictlearn_cli.io.images import Layout

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Rows(NamedTuple):
    """Consecutive codes in CSR form. A patch is `norm * (code @ atoms) + mean`."""

    data: np.ndarray  # float32
    indices: np.ndarray  # int32
    indptr: np.ndarray  # int64 (n + 1,), from 0
    means: np.ndarray  # float32 (n, the dictionary's channels)
    norms: np.ndarray  # float32 (n,)

    def to_csr(self, n_atoms: int) -> "csr_array":
        from scipy.sparse import csr_array

        # SciPy would widen the indices to match, and scikit-learn refuses wide ones.
        narrow = len(self.data) <= np.iinfo(np.int32).max
        indptr = self.indptr.astype(np.int32) if narrow else self.indptr
        return csr_array((self.data, self.indices, indptr), (len(indptr) - 1, n_atoms))


def joined(runs: Sequence[Rows]) -> Rows:
    """Runs of rows, one after another."""
    data, indices, pointers, means, norms = zip(*runs, strict=True)
    indptr = np.concatenate([[0], *map(np.diff, pointers)]).cumsum(dtype=np.int64)
    whole = np.concatenate
    return Rows(whole(data), whole(indices), indptr, whole(means), whole(norms))


class Matrix(NamedTuple):
    """How vectors were stored."""

    format: str  # npy, npz or mat
    dtype: str
    variable: str  # empty if it had no name


@dataclass(frozen=True)
class CodedInput:
    """One coded image; or a patch file or a matrix, which have no layout and no stride."""

    name: str
    patch_size: tuple[int, ...]
    channels: int  # of the input
    n_patches: int
    layout: Layout | None = None
    stride: tuple[int, ...] = ()
    matrix: Matrix | None = None

    @classmethod
    def of_image(
        cls, name: str, layout: Layout, size: tuple[int, ...], stride: tuple[int, ...]
    ) -> "CodedInput":
        parts = layout.volume_count if len(size) == 3 else layout.plane_count
        count = parts * _grid(layout, size, stride).count
        return cls(name, size, layout.channels, count, layout, stride)

    @cached_property
    def grid(self) -> PatchGrid:
        """The patches of each plane or volume of an image."""
        assert self.layout is not None
        return _grid(self.layout, self.patch_size, self.stride)

    @property
    def patch_length(self) -> int:
        return math.prod(self.patch_size) * self.channels

    def describe(self) -> str:
        kind = "vectors" if self.matrix else "patches"
        return self.layout.describe() if self.layout else f"{self.n_patches} {kind}"

    def fits(self, dictionary: Dictionary) -> bool:
        """Whether the atoms can code these patches. Plain vectors need only the right length."""
        if 1 in (len(self.patch_size), len(dictionary.patch_size)):
            return self.patch_length == dictionary.atoms.shape[1]
        return self.patch_size == dictionary.patch_size

    def rows_per_patch(self, dictionary: Dictionary) -> int:
        return 1 if self.patch_length == dictionary.atoms.shape[1] else self.channels

    @property
    def part_count(self) -> int:
        """The planes or volumes of an image. Any other input is one part."""
        return self.n_patches // self.grid.count if self.layout else 1

    def to_patches(self, rows: np.ndarray, dictionary: Dictionary) -> np.ndarray:
        """The inverse of `Dictionary.rows_of`."""
        if self.patch_length == dictionary.atoms.shape[1]:
            return rows
        if (copies := dictionary.channels) > 1:
            rows = np.mean([rows[:, copy::copies] for copy in range(copies)], axis=0)
        together = rows.reshape(-1, self.channels, rows.shape[1]).swapaxes(1, 2)
        return together.reshape(-1, self.patch_length)


def _grid(layout: Layout, size: tuple[int, ...], stride: tuple[int, ...]) -> PatchGrid:
    return PatchGrid((layout.depth, layout.height, layout.width)[-len(size) :], size, stride)
