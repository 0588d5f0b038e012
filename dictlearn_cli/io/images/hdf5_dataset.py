"""One dataset of an HDF5 file, named as `file.h5:/path`. An output holds no other dataset."""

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
from dictlearn_cli.io.images.losses import name_as_lost
from dictlearn_cli.io.ownership import state_of
from dictlearn_cli.io.seal import State
from dictlearn_cli.io.stored_provenance import KEY, with_seal
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.files import ReadSettings

# Fiji and ilastik keep the steps along Z, Y and X here.
STEPS = "element_size_um"
# The old provenance, and the statistics of netCDF and of Imaris.
OUTDATED_ATTRIBUTES = (KEY, "actual_range", "HistogramMin", "HistogramMax")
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
        layout.metadata["hdf5"] = {
            key: _as_json(node, key) for node in _nodes_down_to(array) for key in _lasting(node)
        }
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
            others = any(not f"{name}/".startswith(f"/{other}/") for other in names)
            if others or (file.attrs and state_of(path) is State.FOREIGN):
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
        array.attrs[KEY] = with_seal(writing.provenance)
        steps = [step_in(layout.metadata, axis, "micrometer") for axis in "ZYX"]
        if steps[1] and steps[2]:
            array.attrs[STEPS] = [step or 1.0 for step in steps]
        if not layout.metadata.get("guessed_axes"):
            for axis, letter in zip(array.dims, layout.axes, strict=True):
                axis.label = letter.lower()
        if writing.source:
            _copy_attributes(writing.source, array, layout)
        else:
            plain = layout.metadata.get("hdf5", {}).items()
            array.attrs.update({key: value for key, value in plain if value is not None})
            if "T" in layout.metadata.get("calibration", {}):
                name_as_lost(layout.metadata, "time between frames")
        put_frames(array, layout.axes, layout, frames, CHUNK_SIDE)


def _copy_attributes(source: Path, array: h5py.Dataset, layout: Layout) -> None:
    """In their own types. Groups are paired from the dataset up, and the root gets any others'."""
    container, name = split_dataset(source)
    with h5py.File(container, "r", locking=False) as file:
        old, new = _nodes_down_to(file[name]), _nodes_down_to(array)
        for depth, node in enumerate(old):
            target = new[max(depth + len(new) - len(old), 0) if depth else 0]
            for key in _lasting(node):
                try:
                    _copy_attribute(node, key, target)
                except (OSError, RuntimeError, TypeError, ValueError):
                    name_as_lost(layout.metadata, f"HDF5 attribute {key}")


def _copy_attribute(node: Any, key: str, target: Any) -> None:
    stored = node.attrs.get_id(key)
    if stored.get_type().detect_class(h5py.h5t.REFERENCE):
        raise TypeError("it points into the old file, as dimension scales do")
    target.attrs.create(key, node.attrs[key], dtype=stored.dtype)


def _nodes_down_to(array: h5py.Dataset) -> list[Any]:
    """The root, each group on the way, and the dataset."""
    names = array.name.split("/")
    return [array.file["/".join(names[:depth]) or "/"] for depth in range(1, len(names) + 1)]


def _lasting(node: Any) -> list[str]:
    """The names of its attributes. Those of the root of a file of ours describe that format."""
    is_our_root = node.name == "/" and hdf5.stored_kind(node)
    return [] if is_our_root else [key for key in node.attrs if key not in OUTDATED_ATTRIBUTES]


def _as_json(node: Any, key: str) -> Any:
    """An attribute of text or numbers; None for any other."""
    with suppress(OSError, TypeError, ValueError):
        if isinstance(value := node.attrs[key], str | bytes):
            return hdf5.text(value)
        if np.asarray(value).dtype.kind in "biuf":
            return np.asarray(value).tolist()
    return None


def _listed(file: h5py.File) -> str:
    names: list[str] = []
    file.visititems(lambda name, it: names.append(f"/{name}") if hasattr(it, "shape") else None)
    more = " and more" * (len(names) > NAMES_SHOWN)
    return ", ".join(names[:NAMES_SHOWN]) + more if names else "no dataset"
