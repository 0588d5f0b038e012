"""Reading the full resolution of a multiscale image, or a plain array.

A store may hold many images, as a plate does. Each is named by the path of its group, followed by
its number if that group has several.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import zarr

from dictlearn_cli.io.formats import is_zarr, split_dataset
from dictlearn_cli.io.images.arrays import ArrayFrames, plain_layout
from dictlearn_cli.io.images.calibration import calibration_of
from dictlearn_cli.io.images.frames import numbered
from dictlearn_cli.io.images.layout import Layout
from dictlearn_cli.io.images.losses import name_as_lost
from dictlearn_cli.io.images.pyramid import levels_like
from dictlearn_cli.io.images.zarr.multiscales import plain_version, read_multiscale
from dictlearn_cli.io.stored_provenance import KEY
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.files import ReadSettings

COLOUR_NAMES = ["red", "green", "blue"]
AXIS_NAMES = "_ARRAY_DIMENSIONS"  # where xarray keeps them in Zarr 2
# They describe the old arrays, how those were made, or the store that an image is taken out of.
OUTDATED_ATTRIBUTES = (
    *(KEY, "ome", "multiscales", "omero", "_creator", AXIS_NAMES, "actual_range"),
    *("plate", "well", "scene", "bioformats2raw.layout"),
)
MAX_DEPTH = 8  # of groups: a plate has three. It is a round figure, which ends a loop of links.


def list_images(path: Path) -> list[str]:
    names = _image_names(_open(path))
    return names if len(names) > 1 else []


def open_frames(path: Path, settings: ReadSettings) -> ArrayFrames:
    store, part = split_dataset(path)
    root = _open(store)
    node, number = _find(root, part[1:] if part else _only_name(root, store))
    if isinstance(node, zarr.Array):
        array, layout = node, _array_layout(node, settings)
    else:
        array, layout = _image_layout(node, number, store)
    # An output is one group, so that takes the attributes of all the groups above the image.
    names, attributes = node.path.split("/"), dict[str, Any]()
    above = [root, *(root["/".join(names[:depth])] for depth in range(1, len(names)))]
    for group in [*above, node]:
        attributes |= _lasting(group.attrs)
    layout.metadata["zarr"] |= {"attributes": attributes, "array_attributes": _lasting(array.attrs)}
    if array.fill_value and array.dtype != bool:
        layout.metadata["zarr"]["fill_value"] = [array.dtype.name, array.fill_value.item()]
    if layouts := [key for key in ("plate", "scene") if key in _ome(root)]:
        name_as_lost(layout.metadata, f"{layouts[0]} layout")
    if node is not root and (store / "OME").is_dir():  # as bioformats2raw writes it
        layout.metadata["zarr"].setdefault("members", []).append("OME")
    return ArrayFrames(layout, lambda: array, chunks=array.chunks)


def _open(path: Path) -> Any:
    """Consolidated metadata is a copy, which may be out of date."""
    store = zarr.storage.LocalStore(path, read_only=True)
    is_array = isinstance(node := zarr.open(store, mode="r"), zarr.Array)
    return node if is_array else zarr.open_group(store, mode="r", use_consolidated=False)


def _ome(group: Any) -> dict[str, Any]:
    """From version 0.5 on, the attributes lie under `ome`."""
    return dict(group.attrs.get("ome", group.attrs))


def _lasting(attributes: Any) -> dict[str, Any]:
    return {key: value for key, value in attributes.items() if key not in OUTDATED_ATTRIBUTES}


def _image_names(root: Any) -> list[str]:
    """Those of the multiscale images; or else of the arrays that could be images."""
    nodes = list(_leaves(root, MAX_DEPTH))
    images = [
        f"{node.path}/{number}".strip("/")
        for node in nodes
        if isinstance(node, zarr.Group)
        for number in numbered(len(_ome(node)["multiscales"])) or [""]
    ]
    return images or [
        node.path
        for node in nodes
        if node is root or (2 <= node.ndim <= 5 and node.dtype.kind in "biuf")
    ]


def _leaves(node: Any, depth: int) -> Iterator[Any]:
    """Arrays and multiscale groups. Labels are not pictures to restore."""
    if isinstance(node, zarr.Array) or "multiscales" in _ome(node):
        yield node
    elif depth:
        for name, member in sorted(node.members()):
            if name != "labels":
                yield from _leaves(member, depth - 1)


def _only_name(root: Any, store: Path) -> str:
    """bioformats2raw puts even a single image one level down."""
    if not (names := _image_names(root)):
        raise InputError("it holds no image; check whatever should have written it")
    if len(names) > 1:
        raise InputError(
            f"it holds {len(names)} images, and one is needed here; "
            f"name one, such as {store}:/{names[0]}"
        )
    return names[0]


def _find(root: Any, name: str) -> tuple[Any, int]:
    """The array or the group of an image, and its number in that group."""
    folder, _, last = name.rpartition("/")
    if not name:
        return root, 0
    if isinstance(root, zarr.Group):
        parent = root.get(folder) if folder else root
        count = len(_ome(parent).get("multiscales", ())) if parent is not None else 0
        if last in numbered(count):
            return parent, int(last)
        node = root.get(name)
        if isinstance(node, zarr.Array) or (
            node is not None and len(_ome(node).get("multiscales", ())) == 1
        ):
            return node, 0
    raise InputError("there is no such image in it; dictlearn info lists them")


def _array_layout(array: Any, settings: ReadSettings) -> Layout:
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get(AXIS_NAMES)
    layout = plain_layout(array.shape, array.dtype, "zarr", names, settings.axes)
    layout.metadata["zarr"] = {"version": plain_version(array.metadata.zarr_format)}
    return layout


def _image_layout(group: Any, number: int, store: Path) -> tuple[Any, Layout]:
    """The array at full resolution, and its layout."""
    ome = _ome(group)
    multiscale, omero = ome["multiscales"][number], ome.get("omero", {})
    own_version = ome.get("version") if "ome" in group.attrs else None
    kept = read_multiscale(multiscale, own_version, group.metadata.zarr_format)
    full, *smaller = (group[dataset["path"]] for dataset in multiscale["datasets"])
    letters = kept["letters"]
    if number and len(omero.get("channels", ())) != dict(zip(letters, full.shape, strict=True)).get(
        "C", 1
    ):
        omero = {}  # They are the first image's.
    kept["omero"] = omero
    kept["ome"] = {k: v for k, v in _lasting(group.attrs.get("ome", {})).items() if k != "version"}
    steps = {
        letter: (step, axis.get("unit"))
        for letter, axis, step in zip(letters, kept["axes"], kept["scale"], strict=True)
        if letter in "TZYX" and (axis.get("unit") or step != 1)
    }
    names = [channel.get("label", "") for channel in omero.get("channels", [])]
    metadata = {"zarr": kept, "colour": [name.lower() for name in names] == COLOUR_NAMES}
    metadata |= calibration_of(**steps) | ({"channel_names": names} if any(names) else {})
    metadata |= {"boolean": True} if full.dtype == bool else {}
    dtype = "uint8" if full.dtype == bool else full.dtype.name
    layout = Layout(full.shape, letters, dtype, "zarr", metadata=metadata)
    sizes = [tuple(level.shape[letters.index(axis)] for axis in "YX") for level in smaller]
    metadata.update(levels_like((layout.height, layout.width), sizes))
    _list_members(group, store, metadata)
    return full, layout


def _list_members(group: Any, store: Path, metadata: dict[str, Any]) -> None:
    """Note the paths in the store of what else an image's folder has, such as labels and tables."""
    levels = (one["path"] for image in _ome(group)["multiscales"] for one in image["datasets"])
    skipped = {"zarr.json", *(path.split("/")[0] for path in levels)}
    for member in sorted((store / group.path).iterdir()):
        if member.name in skipped or member.name.startswith("."):
            continue
        node = group.get(member.name) if is_zarr(member) else None
        if member.name.isdecimal() or (node is not None and "multiscales" in _ome(node)):
            name_as_lost(metadata, f"other image {member.name} (give it as an input)")
        else:
            metadata["zarr"].setdefault("members", []).append(member.relative_to(store).as_posix())
