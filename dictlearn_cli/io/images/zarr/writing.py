"""Writing a multiscale image. Version 0.4 lies in a store of Zarr 2, and later ones in Zarr 3."""

import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import zarr

from dictlearn_cli.io import atomic
from dictlearn_cli.io.formats import is_zarr, split_dataset
from dictlearn_cli.io.images.arrays import put_frames
from dictlearn_cli.io.images.frames import Frame, Writing
from dictlearn_cli.io.images.layout import Layout
from dictlearn_cli.io.images.losses import name_as_lost
from dictlearn_cli.io.images.pyramid import each_level
from dictlearn_cli.io.images.zarr.multiscales import describe
from dictlearn_cli.io.images.zarr.reading import COLOUR_NAMES
from dictlearn_cli.io.ownership import state_of
from dictlearn_cli.io.seal import State
from dictlearn_cli.io.stored_provenance import KEY, with_seal
from dictlearn_cli.io.streams import is_standard_stream
from dictlearn_cli.settings.errors import InputError, SettingsError

CHUNK_SIDE = 1024  # as bioformats2raw has by default
# Blosc is the one compressor that all readers of OME-Zarr have.
COMPRESSORS = {
    2: {"id": "blosc", "cname": "zstd", "clevel": 1, "shuffle": 1},
    3: zarr.codecs.BloscCodec(cname="zstd", clevel=1, shuffle="shuffle"),
}
RGB_TINTS = ["FF0000", "00FF00", "0000FF"]


def atomic_output(path: Path | str) -> AbstractContextManager[Path]:
    """An output replaces its whole folder, so even `--overwrite` takes no other image with it."""
    if is_standard_stream(path):
        raise SettingsError("output is -, but an OME-Zarr is a folder; name it, or use format tiff")
    if Path(path).is_dir() and not _is_one_image(Path(path)):
        raise InputError(
            f"{path}: it holds something other than one OME-Zarr image, and an output "
            "replaces all of it; name another, or remove it yourself"
        )
    return atomic.atomic_output(path, folder=True)


def _is_one_image(target: Path) -> bool:
    """An empty folder, an array, or a group of arrays. Only our output may have labels too."""
    if not is_zarr(target):
        return not any(target.iterdir())
    with suppress(ValueError):  # Its attributes are damaged.
        node = zarr.open(zarr.storage.LocalStore(target, read_only=True), mode="r")
        if isinstance(node, zarr.Array):
            return True
        is_image = "multiscales" in node.attrs.get("ome", node.attrs)
        if is_image and any(node.group_keys()):
            return KEY in node.attrs and state_of(target) in (State.UNCHANGED, State.CUT_SHORT)
        return is_image
    return state_of(target) is State.CUT_SHORT


def write_frames(path: Path, layout: Layout, frames: Iterator[Frame], writing: Writing) -> None:
    kept = layout.metadata.get("zarr", {})
    version = (writing.settings.format or "").partition("-")[2] or kept.get("version", "0.5")
    store_format = 2 if version == "0.4" else 3
    order = layout.axes if kept.get("letters") == layout.axes else _standard_order(layout, writing)
    multiscale, names = describe(layout, order, version)
    ome: dict[str, Any] = kept.get("ome", {}) | {"multiscales": [multiscale]}
    if omero := kept.get("omero") or _omero(layout):
        ome["omero"] = omero
    if version != "0.4":
        ome = {"ome": {"version": version} | ome}
    filled_type, fill_value = kept.get("fill_value", (None, 0))
    attributes = kept.get("attributes", {}) | ome | {KEY: with_seal(writing.provenance)}
    store = zarr.storage.LocalStore(path)
    group = _to_its_end(
        zarr.open_group, store, mode="a", zarr_format=store_format, attributes=attributes
    )
    for number, (level, its_frames) in enumerate(each_level(layout, frames, path.parent)):
        array = _to_its_end(
            group.create_array,
            str(number),
            shape=tuple(map(level.size, order)),
            dtype=bool if writing.one_bit else level.dtype,
            overwrite=True,
            chunks=tuple(
                min(level.size(axis), CHUNK_SIDE) if axis in "YX" else 1 for axis in order
            ),
            compressors=COMPRESSORS[store_format],
            fill_value=fill_value if filled_type == level.dtype else 0,
            attributes=None if number else kept.get("array_attributes"),
            chunk_key_encoding={"name": "v2" if store_format == 2 else "default", "separator": "/"},
            dimension_names=None if store_format == 2 else names,
        )
        put_frames(_WholeWrites(array), order, level, its_frames, CHUNK_SIDE)
    _copy_members(path, layout, writing, same_version=version == kept.get("version"))


def _copy_members(path: Path, layout: Layout, writing: Writing, *, same_version: bool) -> None:
    """Labels and tables stay true. After `inpaint`, all but labels might show the old pixels."""
    for member in layout.metadata.get("zarr", {}).get("members", []):
        name = member.rpartition("/")[2]
        if writing.source and same_version and (name in ("labels", "OME") or not writing.erases):
            source = split_dataset(writing.source)[0] / member
            # Permissions are not copied, since a read-only output could not be replaced.
            for file in filter(Path.is_file, [source, *source.rglob("*")]):
                target = path / name / file.relative_to(source)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, target)
        else:
            name_as_lost(layout.metadata, name)


def _to_its_end(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Call zarr such that a signal waits for the call to end.

    zarr writes on a thread of its own. That would go on after the signal, and make again the
    temporary folder that was just removed.
    """
    with ThreadPoolExecutor(1) as thread:
        thread.submit(int).result()  # A thread that a signal catches starting is not waited for.
        return thread.submit(function, *arguments, **keywords).result()


class _WholeWrites(NamedTuple):
    array: zarr.Array

    def __setitem__(self, index: Any, values: np.ndarray) -> None:
        _to_its_end(self.array.__setitem__, index, values)


def _standard_order(layout: Layout, writing: Writing) -> str:
    """Time, then channels or one axis of any other kind, then space."""
    others = "".join(axis for axis in layout.axes if axis not in "TZYX" and layout.size(axis) > 1)
    if len(others) > 1:
        raise InputError(
            f"{writing.shown}: OME-Zarr cannot hold the axes {layout.axes}; name a .ome.tif output"
        )
    return "".join(axis for axis in f"T{others}ZYX" if axis in layout.axes)


def _omero(layout: Layout) -> dict[str, Any] | None:
    """OMERO's rendering settings, which are the only place for the channels' names."""
    names = COLOUR_NAMES if layout.colour else layout.metadata.get("channel_names", [])
    if len(names) != layout.channels + layout.alpha:
        return None
    whole = np.dtype(layout.dtype).kind != "f"
    low, high = (np.iinfo(layout.dtype).min, np.iinfo(layout.dtype).max) if whole else (0, 1)
    window = {"min": low, "max": high, "start": low, "end": high}
    tints = RGB_TINTS if layout.colour else ["FFFFFF"] * len(names)
    return {
        "channels": [
            {"label": name, "color": tint, "window": window, "active": True}
            for name, tint in zip(names, tints, strict=True)
        ]
    }
