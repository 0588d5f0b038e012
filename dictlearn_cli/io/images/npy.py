"""NumPy's .npy, which does not say what its axes are. Pickled arrays are never loaded."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from dictlearn_cli.io.images.arrays import ArrayFrames, in_array_order, plain_layout
from dictlearn_cli.io.images.frames import Frame, Writing
from dictlearn_cli.io.images.layout import Layout
from dictlearn_cli.settings.files import ReadSettings


def open_frames(path: Path, settings: ReadSettings) -> ArrayFrames:
    array = np.lib.format.open_memmap(path, mode="r")
    order = "C" if array.flags.c_contiguous else "F"
    load = partial(np.memmap, path, array.dtype, "r", array.offset, array.shape, order)
    return ArrayFrames(plain_layout(array.shape, array.dtype, "npy", None, settings.axes), load)


def write_frames(path: Path, layout: Layout, frames: Iterator[Frame], writing: Writing) -> None:
    dtype = np.dtype(bool if writing.one_bit else layout.dtype)
    header = {"descr": dtype.str, "fortran_order": False, "shape": layout.shape}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        blocks = in_array_order(layout, frames, path.parent)
        file.writelines(block.astype(dtype, copy=False).data for block in blocks)
