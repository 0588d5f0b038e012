"""Matrices in the files of NumPy, SciPy and MATLAB: `.npy`, `.npz` and `.mat`."""

import io
import math
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from dictlearn_cli.io.hdf5 import MAX_WHOLE_BYTES, read_array


def mat_variables(path: Path) -> dict[str, Any]:
    """Arrays by name, with their axes as MATLAB shows them."""
    if h5py.is_hdf5(path):  # MATLAB's -v7.3, whose axes are reversed
        with h5py.File(path, "r", locking=False) as file:
            names = [name for name in file if file.get(name, getclass=True) is h5py.Dataset]
            return {name: read_array(file, name).T for name in names if file[name].dtype != object}
    from scipy.io import loadmat, whosmat

    dense = [shape for _, shape, kind in whosmat(path) if kind != "sparse"]
    if any(np.float64().itemsize * math.prod(shape) > MAX_WHOLE_BYTES for shape in dense):
        raise ValueError("a variable is past the limit of 2 GiB")
    return {name: value for name, value in loadmat(path).items() if not name.startswith("__")}


def npz_variables(path: Path) -> dict[str, Any]:
    """Arrays by name, without those that are pickled. A sparse matrix of SciPy's has no name."""
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_WHOLE_BYTES:
            raise ValueError("its arrays are past the limit of 2 GiB, which .npy does not have")
    variables = {}
    with np.load(path) as stored:
        if {"format", "shape", "data"} <= set(stored):
            from scipy.sparse import load_npz

            return {"": load_npz(path)}
        for name in stored:
            with suppress(ValueError):
                variables[name] = stored[name]
    return variables


def mat_bytes(variables: dict[str, Any]) -> bytes:
    """A `.mat` file. Its heading has the time of writing until the seal takes its place."""
    from scipy.io import savemat

    savemat(contents := io.BytesIO(), variables)
    return contents.getvalue()


def write_npy(path: Path, shape: tuple[int, int], dtype: str, blocks: Iterable[np.ndarray]) -> None:
    """Write a matrix from blocks of its rows, holding one at a time."""
    header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(np.ascontiguousarray(block, dtype).data for block in blocks)
