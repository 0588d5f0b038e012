"""Reading the full resolution of a multiscale image, or a plain array."""

from pathlib import Path
from typing import Any

import numpy as np
import zarr

from dictlearn_cli.io.images.arrays import ArrayFrames, plain_layout
from dictlearn_cli.io.images.calibration import calibration_of
from dictlearn_cli.io.images.layout import Layout
from dictlearn_cli.io.images.pyramid import levels_like
from dictlearn_cli.io.stored_provenance import KEY
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.files import ReadSettings

COLOUR_NAMES = ["red", "green", "blue"]
# They describe the old arrays, or how those were made.
OUTDATED_ATTRIBUTES = (KEY, "ome", "multiscales", "omero", "_creator")


def open_frames(path: Path, settings: ReadSettings) -> ArrayFrames:
    node = zarr.open(zarr.storage.LocalStore(path, read_only=True), mode="r")
    if isinstance(node, zarr.Array):
        names = getattr(node.metadata, "dimension_names", None) or node.attrs.get(
            "_ARRAY_DIMENSIONS"
        )
        layout = plain_layout(node.shape, node.dtype, "zarr", names, settings.axes)
        layout.metadata["zarr"] = {"version": _version(node)}
        return ArrayFrames(layout, lambda: node, chunks=node.chunks)
    group = _only_image(node, path)
    multiscale = _ome(group)["multiscales"][0]
    full, *smaller = (group[dataset["path"]] for dataset in multiscale["datasets"])
    layout = _layout(group, multiscale, full)
    sizes = [tuple(level.shape[layout.axes.index(axis)] for axis in "YX") for level in smaller]
    layout.metadata.update(levels_like((layout.height, layout.width), sizes))
    return ArrayFrames(layout, lambda: full, chunks=full.chunks)


def _ome(group: Any) -> dict[str, Any]:
    """Version 0.5 keeps its attributes under `ome`."""
    return dict(group.attrs.get("ome", group.attrs))


def _version(node: Any) -> str:
    return "0.4" if node.metadata.zarr_format == 2 else "0.5"


def _only_image(group: Any, path: Path) -> Any:
    """bioformats2raw puts even a single image one level down."""
    if "multiscales" in _ome(group):
        return group
    members = dict(group.members(max_depth=2))
    images = sorted(name for name, node in members.items() if "multiscales" in _ome(node))
    if len(images) == 1:
        return members[images[0]]
    names = images or sorted(name for name, node in members.items() if isinstance(node, zarr.Array))
    if not names:
        raise InputError("it holds no image; check whatever should have written it")
    raise InputError(
        f"it holds {len(names)} {'images' if images else 'arrays'} and is not one OME-Zarr image; "
        f"name one, such as {path / names[0]}"
    )


def _layout(group: Any, multiscale: dict[str, Any], array: Any) -> Layout:
    # Before version 0.4 an axis was only a name, and before 0.3 there were always five.
    axes = [
        {"name": one} if isinstance(one, str) else one for one in multiscale.get("axes", "tczyx")
    ]
    letters = _letters(axes)
    scale, shift = np.ones(len(axes)), np.zeros(len(axes))
    for owner in (multiscale["datasets"][0], multiscale):
        for step in owner.get("coordinateTransformations", []):
            scale, shift = scale * step.get("scale", 1), shift * step.get("scale", 1)
            shift += step.get("translation", 0)
    steps = {
        letter: (step, axis.get("unit"))
        for letter, axis, step in zip(letters, axes, scale, strict=True)
        if letter in "TZYX" and (axis.get("unit") or step != 1)
    }
    kept = {
        "version": _version(group),
        "letters": letters,
        "axes": axes if all("type" in axis for axis in axes if axis["name"] in "tzyx") else None,
        "scale": scale.tolist(),
        "translation": shift.tolist(),
        "name": multiscale.get("name"),
        "omero": (omero := _ome(group).get("omero", {})),
        "attributes": {
            key: it for key, it in group.attrs.items() if key not in OUTDATED_ATTRIBUTES
        },
    }
    names = [channel.get("label", "") for channel in omero.get("channels", [])]
    metadata = {"zarr": kept, "colour": [name.lower() for name in names] == COLOUR_NAMES}
    metadata |= calibration_of(**steps) | ({"channel_names": names} if any(names) else {})
    if "labels" in group:
        metadata["dropped"] = ["labels"]
    metadata |= {"boolean": True} if array.dtype == bool else {}
    dtype = "uint8" if array.dtype == bool else array.dtype.name
    return Layout(array.shape, letters, dtype, "zarr", metadata=metadata)


def _letters(axes: list[dict[str, Any]]) -> str:
    """Our letters for the axes: by name, or else by type. The last spatial axes are Y and X."""
    named = "".join(axis["name"].upper() for axis in axes)
    if len(named) == len(axes) and set("YX") <= set(named) <= set("TCZYX"):
        return named
    space = iter("ZYX"[-sum(axis.get("type") == "space" for axis in axes) :])
    of_type = {"time": "T", "channel": "C"}
    return "".join(
        next(space) if axis.get("type") == "space" else of_type.get(axis.get("type", ""), "R")
        for axis in axes
    )
