"""Plain vectors: the rows of a matrix in a `.npy`, `.npz` or `.mat` file."""

import threading
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from dictlearn_cli.arrays.dictionary import patch_geometry
from dictlearn_cli.io.atomic import atomic_output
from dictlearn_cli.io.damage import reporting_damage
from dictlearn_cli.io.formats import format_of_contents
from dictlearn_cli.io.matrices import mat_bytes, mat_variables, npz_variables, write_npy
from dictlearn_cli.io.patch_geometry import MAX_PATCH_VALUES
from dictlearn_cli.io.streams import first_bytes, input_name, readable_path
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.patches import USUAL_VARIABLE, size_text

_loading = threading.Lock()


@dataclass(frozen=True)
class Vectors:
    """The matrix of a file. That of a `.npy` file is mapped, and any other is in memory."""

    path: Path
    matrix: Any  # dense, or sparse by rows
    variable: str  # empty where the file has no names

    def __len__(self) -> int:
        return self.matrix.shape[0]

    def geometry(self, size: tuple[int, ...] | None) -> tuple[tuple[int, ...], int]:
        """The size and channels of the rows: as patches of `size`, if that is given."""
        found, channels = patch_geometry(self.matrix.shape[1:], size)
        if size and found != size:
            raise InputError(
                f"{input_name(self.path)}: rows of {found[0]} values are not patches of "
                f"{size_text(size)}; correct patch-size, or leave it out"
            )
        return found, channels

    def rows(self, numbers: np.ndarray) -> np.ndarray:
        """The rows with these numbers, as float32. NaN marks a missing value."""
        with reporting_damage(self.path), np.errstate(over="ignore"):
            taken = self.matrix[numbers]
            dense = taken if isinstance(taken, np.ndarray) else taken.toarray()
            rows = np.ascontiguousarray(dense, np.float32)
        if (infinite := np.isinf(rows).any(axis=1)).any():
            raise InputError(
                f"{input_name(self.path)}: row {numbers[infinite.argmax()]} (from 0) holds "
                "infinity or a value too large for float32; remove it, or make it NaN"
            )
        return rows


def matrix_format(path: Path) -> str | None:
    """`npy`, `npz` or `mat`, by the file's contents; None for any other."""
    format = format_of_contents(path)
    if format is None and first_bytes(path).startswith(b"PK"):
        return "npz" if zipfile.is_zipfile(readable_path(path)) else None
    return format if format in ("npy", "mat") else None


def open_vectors(path: Path, variable: str | None) -> Vectors:
    """`variable` chooses among the arrays of a `.npz` or `.mat` file."""
    name, format = input_name(path), matrix_format(path)
    if format is None:
        raise InputError(
            f"{name}: vectors are read from .npy, .npz or .mat files, and this is none; "
            "for pictures, give --no-vectors"
        )
    local = readable_path(path)
    with reporting_damage(path):
        if format == "npy":
            arrays = {"": np.lib.format.open_memmap(local, mode="r")}
        else:
            with _loading:
                status = local.stat()
                arrays = _loaded(local.absolute(), format, status.st_ctime_ns, status.st_size)
    chosen = _chosen(name, arrays, variable)
    matrix, what = arrays[chosen], f"{name}: {chosen or 'the array'}"
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"{what} holds {matrix.dtype} values; give real numbers")
    if matrix.ndim != 2 or 0 in matrix.shape:
        pictures = ", or for a .npy of pictures --patch-size whole" * (matrix.ndim > 2)
        raise InputError(
            f"{what} has the shape {matrix.shape}; give a matrix with a vector in each row"
            + pictures
        )
    if matrix.shape[1] > MAX_PATCH_VALUES:
        raise InputError(
            f"{what} has rows of {matrix.shape[1]:,} values, past the limit of "
            f"{MAX_PATCH_VALUES:,}; is it transposed?"
        )
    return Vectors(path, matrix, chosen)


def write_vectors(
    path: Path, format: str, variable: str, shape: tuple[int, int], dtype: str, blocks: Iterable
) -> None:
    """Write runs of rows as a dense matrix that `open_vectors` reads."""
    with atomic_output(path) as temporary:
        if format == "npy":
            return write_npy(temporary, shape, dtype, blocks)
        variables: dict[str, Any] = {variable or USUAL_VARIABLE: np.concatenate(list(blocks))}
        with temporary.open("wb") as file:
            file.write(mat_bytes(variables)) if format == "mat" else np.savez(file, **variables)
    return None


@lru_cache(1)
def _loaded(path: Path, format: str, *_state: int) -> dict[str, Any]:
    """Cached, since each chunk of rows opens the file and these formats can only be read whole."""
    from scipy.sparse import csr_array, issparse

    arrays = (mat_variables if format == "mat" else npz_variables)(path)
    for name, array in arrays.items():
        if issparse(array):
            if hasattr(array, "check_format"):  # SciPy's loops trust the indices.
                array.check_format()
            arrays[name] = csr_array(array)
    return arrays


def _chosen(name: str, arrays: dict[str, Any], variable: str | None) -> str:
    if variable is not None:
        if variable not in arrays:
            found = f"only {', '.join(arrays)}" if any(arrays) else "no names at all"
            raise InputError(f"{name}: it has no {variable}, but {found}; correct variable")
        return variable
    numeric = {key: array.shape for key, array in arrays.items() if array.dtype.kind in "biufc"}
    # MATLAB stores a list of labels, or one number, as a matrix too.
    matrices = [key for key, shape in numeric.items() if sum(side > 1 for side in shape) > 1]
    if len(candidates := matrices or list(arrays)) == 1:
        return candidates[0]
    if USUAL_VARIABLE in candidates:
        return USUAL_VARIABLE
    if not candidates:
        raise InputError(f"{name}: it has no array of numbers; save the vectors as a matrix")
    raise InputError(f"{name}: it has {', '.join(candidates)}; choose one with --variable")
