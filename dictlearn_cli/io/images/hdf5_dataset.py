"""One dataset of an HDF5 file, named as `file.h5:/path`. An output file holds nothing else."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import reduce
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from dictlearn_cli.io import atomic, hdf5
from dictlearn_cli.io.formats import split_dataset
from dictlearn_cli.io.images.arrays import ArrayFrames, plain_layout, put_frames
from dictlearn_cli.io.images.calibration import calibration_of, step_in
from dictlearn_cli.io.images.frames import Frame, Writing
from dictlearn_cli.io.images.layout import Layout
from dictlearn_cli.io.stored_provenance import KEY, with_seal
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.files import ReadSettings

# Fiji and ilastik keep the steps along Z, Y and X here.
STEPS = "element_size_um"
CHUNK_SIDE = 512  # A float32 chunk is then 1 MiB, the most that h5py's manual advises.
NAMES_SHOWN = 5  # in an error message, which should fit a line or two


def open_frames(path: Path, settings: ReadSettings) -> ArrayFrames:
    container, name = split_dataset(path)
    with ExitStack() as cleanup:
        file = cleanup.enter_context(hdf5.open_any_hdf5(container))
        *folders, last = str(name).split("/")[1:]
        if file.get(name, getclass=True, getlink=True) is None or not last:
            raise InputError(f"there is no such dataset; it has {_listed(file)}")
        array = hdf5.dataset(reduce(hdf5.group, folders, file), last)
        names = hdf5.text(array.attrs.get("axes", "")) or [axis.label for axis in array.dims]
        layout = plain_layout(array.shape, array.dtype, "hdf5_dataset", names, settings.axes)
        steps = zip("XYZ", np.ravel(array.attrs.get(STEPS, []))[::-1], strict=False)
        layout.metadata.update(calibration_of(**{axis: (step, "um") for axis, step in steps}))
        layout.metadata["hdf5"] = _plain_attributes(array)
        return ArrayFrames(
            layout, lambda: array, chunks=array.chunks, close=cleanup.pop_all().close
        )


def atomic_output(path: Path | str) -> AbstractContextManager[Path]:
    """An output replaces its whole file, so even `--overwrite` takes no other dataset with it."""
    container, name = split_dataset(path)
    if container.is_file() and h5py.is_hdf5(container):
        with suppress(OSError), h5py.File(container, "r", locking=False) as file:  # Or cut short.
            names: list[str] = []
            file.visit_links(names.append)
            if file.attrs or any(not f"{name}/".startswith(f"/{other}/") for other in names):
                raise InputError(
                    f"{container}: it holds other data ({_listed(file)}), and an output replaces "
                    "the whole file; name another"
                )
    return atomic.atomic_output(path)


def write_frames(path: Path, layout: Layout, frames: Iterator[Frame], writing: Writing) -> None:
    sides = {"Y": CHUNK_SIDE, "X": CHUNK_SIDE, layout.sample_axis: layout.frame_shape[2]}
    # Without a cache, a full disk is noticed at the write and not when HDF5 closes the file.
    with hdf5.writing(lambda: h5py.File(path, "w", rdcc_nbytes=0, locking=False)) as file:
        array = file.create_dataset(
            split_dataset(writing.shown)[1],
            layout.shape,
            bool if writing.one_bit else layout.dtype,
            chunks=tuple(min(layout.size(axis), sides.get(axis, 1)) for axis in layout.axes),
            fletcher32=True,
        )
        steps = [step_in(layout.metadata, axis, "micrometer") for axis in "ZYX"]
        if steps[1] and steps[2]:
            array.attrs[STEPS] = [step or 1.0 for step in steps]
        array.attrs.update(layout.metadata.get("hdf5", {}))
        for axis, letter in zip(array.dims, layout.axes, strict=True):
            if not layout.metadata.get("guessed_axes"):
                axis.label = letter.lower()
        array.attrs[KEY] = with_seal(writing.provenance)
        put_frames(array, layout.axes, layout, frames, CHUNK_SIDE)


def _plain_attributes(array: h5py.Dataset) -> dict[str, Any]:
    """Text and numbers. References and scales would point into the old file."""
    kept = {}
    for key in sorted(set(array.attrs) - {KEY, "DIMENSION_LABELS"}):
        with suppress(OSError, TypeError, ValueError):
            if isinstance(value := array.attrs[key], str | bytes):
                kept[key] = hdf5.text(value)
            elif np.asarray(value).dtype.kind in "biuf":
                kept[key] = np.asarray(value).tolist()
    return kept


def _listed(file: h5py.File) -> str:
    names: list[str] = []
    file.visititems(lambda name, it: names.append(f"/{name}") if hasattr(it, "shape") else None)
    more = " and more" * (len(names) > NAMES_SHOWN)
    return ", ".join(names[:NAMES_SHOWN]) + more if names else "no dataset"
