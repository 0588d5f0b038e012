"""The attributes `patch_size` and `channels`, which tell a volume from a colour patch."""

import math

import h5py
import numpy as np

from dictlearn_cli.arrays.dictionary import patch_geometry, patch_shape

# A round limit, which admits a grey picture of 1024×1024 as one patch.
MAX_PATCH_VALUES = 2**20


def write_geometry(file: h5py.File, size: tuple[int, ...], channels: int) -> None:
    file.attrs["patch_size"] = size
    file.attrs["channels"] = channels


def read_geometry(
    file: h5py.File, shape: tuple[int, ...], hint: tuple[int, ...] | None = None
) -> tuple[tuple[int, ...], int]:
    """The size and channels of the patches in a dataset of `shape`, one patch per row."""
    if not 2 <= len(shape) <= 5 or not 0 < math.prod(shape[1:]) <= MAX_PATCH_VALUES:
        raise ValueError(
            f"the shape {shape} is not one patch per row, within the limit of "
            f"{MAX_PATCH_VALUES:,} values each"
        )
    if "patch_size" not in file.attrs or "format" not in file.attrs:
        return patch_geometry(shape[1:], hint)
    size = tuple(int(side) for side in np.ravel(file.attrs["patch_size"]))
    channels = int(file.attrs["channels"])
    if patch_shape(size, channels) != shape[1:] or not 1 <= len(size) <= 3:
        raise ValueError(f"patch_size {size} and {channels} channels contradict the shape {shape}")
    return size, channels
