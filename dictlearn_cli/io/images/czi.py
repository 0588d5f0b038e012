"""Zeiss's CZI, with `czifile` for its structure.

The file is a list of subblocks: rectangles of pixels, each with an index along every axis. Those
of a pyramid's smaller levels are passed over. The tiles of a mosaic are not stitched, since their
seams and overlaps would be taken for detail; they lie along an axis M, each with its position.
"""

import math
import re
import warnings
from collections import Counter, defaultdict
from contextlib import ExitStack, suppress
from datetime import datetime
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import czifile
import imagecodecs
import numpy as np

from dictlearn_cli.io.images.calibration import UNITS, calibration_of
from dictlearn_cli.io.images.vendor import (
    Position,
    Scene,
    SceneFrames,
    list_scenes,
    measured_interval,
    scene_layout,
)
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.files import ReadSettings

# Block, view, illumination, rotation, phase, tile, time, channel and depth: in the file's
# letters, and in ours, where R is taken by the scenes.
AXES, OUR_AXES = "BVIRHMTCZ", "BVIAHMTCZ"
TILE, TIME = AXES.index("M"), AXES.index("T")
RAW, JPEG, LZW, JPEG_XR, ZSTD, ZSTD_WITH_HEADER = 0, 1, 2, 4, 5, 6  # the codes of compression
DIMENSIONS = "Metadata/Information/Image/Dimensions"

# For each index along AXES: a subblock's entry, and which of its planes is meant.
Planes = dict[tuple[int, ...], tuple[Any, int]]

# It remarks on every optional segment that a file lacks.
warnings.filterwarnings("ignore", module="czifile")


def list_images(file: Path) -> list[str]:
    return list_scenes(file, _read_scenes)


def open_frames(path: Path, settings: ReadSettings) -> SceneFrames:
    return SceneFrames(path, _read_scenes)


def _read_scenes(path: Path, stack: ExitStack) -> list[Scene]:
    file = stack.enter_context(czifile.CziFile(str(path), multifile=False))
    if file.header.file_part or any(entry.file_part for entry in file.subblock_directory):
        raise InputError("it is one of several parts; save the image as a single file")
    if (text := file.metadata()) is None or file.header.directory_position >= path.stat().st_size:
        raise ValueError("it is cut short")
    xml, scenes = ElementTree.fromstring(text.rstrip("\0")), _planes_by_scene(file)
    in_order = sorted(scenes, key=lambda key: key[0])
    return [_scene(file, text, xml, key[0], scenes[key]) for key in in_order]


def _dimensions(entry: Any) -> dict[str, Any]:
    return {dimension.dimension: dimension for dimension in entry.dimension_entries}


def _planes_by_scene(file: Any) -> dict[tuple[Any, ...], Planes]:
    """Subblocks of another size or type, such as a second camera's, make a scene of their own."""
    scenes: dict[tuple[Any, ...], Planes] = defaultdict(dict)
    tiles: Counter[tuple[Any, ...]] = Counter()
    for entry in sorted(file.subblock_directory, key=lambda entry: entry.mosaic_index or 0):
        dimensions = _dimensions(entry)
        if entry.pyramid_type or dimensions["X"].stored_size < dimensions["X"].size:
            continue
        spans = {axis: range(at.start, at.start + at.size) for axis, at in dimensions.items()}
        size = dimensions["Y"].stored_size, dimensions["X"].stored_size
        scene = spans.get("S", [0])[0], size, entry.dtype
        inner = [axis for axis in spans if axis in AXES and axis != "M"]
        for number, indices in enumerate(product(*map(spans.get, inner))):  # type: ignore[arg-type]
            place = dict.fromkeys(AXES, 0) | dict(zip(inner, indices, strict=True))
            # The file's own tile numbers may be missing, or may run on from plane to plane.
            place["M"] = tiles[scene, indices]
            tiles[scene, indices] += 1
            scenes[scene][tuple(place.values())] = entry, number
    return scenes


def _scene(file: Any, text: str, xml: Any, number: int, planes: Planes) -> Scene:
    indices = [sorted(set(along)) for along in zip(*planes, strict=True)]
    first, _ = planes[min(planes)]
    dtype, dimensions = np.dtype(first.dtype), _dimensions(first)
    frame_shape = dimensions["Y"].stored_size, dimensions["X"].stored_size, math.prod(dtype.shape)
    decode = lru_cache(maxsize=1)(_decode)

    def read(place: dict[str, int]) -> np.ndarray:
        key = tuple(along[place.get(a, 0)] for a, along in zip(OUR_AXES, indices, strict=True))
        if key not in planes:  # The acquisition was stopped early, or left it out.
            return np.zeros(frame_shape, dtype.base)
        entry, plane = planes[key]
        return decode(entry).reshape(-1, *frame_shape)[plane]

    pitch = {axis: _micrometres(xml, axis) for axis in "XYZ"}
    # A super-resolved image stores several pixels for each of the file's grid.
    steps = {
        axis: pitch[axis] * dimensions[axis].size / dimensions[axis].stored_size for axis in "XY"
    }
    lengths = {axis: (step, "um") for axis, step in (pitch | steps).items()}
    names = [channel.get("Name", "") for channel in xml.findall(f"{DIMENSIONS}/Channels/Channel")]
    layout = scene_layout(
        dict(zip(OUR_AXES + "YXS", (*map(len, indices), *frame_shape), strict=True)),
        dtype.base,
        "czi",
        [names[at] if at < len(names) else "" for at in indices[AXES.index("C")]],
        text,
        **calibration_of(**lengths, T=(_interval(file, xml, planes, indices[TIME]), "s")),
    )
    images = {key[:TIME]: planes[key][0] for key in sorted(planes, reverse=True)}
    positions = [_position(images.get(key), pitch) for key in product(*indices[:TIME])]
    named = xml.find(f"{DIMENSIONS}/S/Scenes/Scene[@Index='{number}']")
    return Scene(layout, read, "" if named is None else named.get("Name", ""), positions)


def _decode(entry: Any) -> np.ndarray:
    """The pixels of a subblock, with red first. czifile 2019 does not decode zstd itself."""
    data, dtype = entry.data_segment().data(raw=True), np.dtype(entry.dtype)
    if entry.compression == JPEG:
        return imagecodecs.jpeg_decode(data)
    if entry.compression == JPEG_XR:
        return imagecodecs.jpegxr_decode(data)
    if entry.compression == ZSTD_WITH_HEADER:
        # The header's length comes first. Its chunk 1 says if all low bytes precede the high ones.
        header, data = data[: data[0]], imagecodecs.zstd_decode(data[data[0] :])
        if header[1:2] == b"\1" and header[2] & 1 and dtype.base.itemsize == 2:
            data = np.frombuffer(data, np.uint8).reshape(2, -1).T.tobytes()
    elif entry.compression == ZSTD:
        data = imagecodecs.zstd_decode(data)
    elif entry.compression == LZW:
        data = imagecodecs.lzw_decode(data)
    elif entry.compression != RAW:
        raise InputError("its compression is a camera's own; save it uncompressed")
    pixels = np.frombuffer(data, dtype, math.prod(entry.stored_shape[:-1]))
    return pixels[:, [2, 1, 0, 3][: dtype.shape[0]]] if dtype.shape else pixels


def _micrometres(xml: Any, axis: str) -> float:
    """The file has metres, whatever unit it prefers to show, and 0 for a step that is unknown."""
    metres = xml.findtext(f"Metadata/Scaling/Items/Distance[@Id='{axis}']/Value")
    return float(f"{abs(float(metres or 0)) / UNITS['micrometer'].size:.15g}")


def _tag(entry: Any, name: str) -> str:
    """One of the values that a subblock has of its own; empty if it is missing."""
    found = re.search(f"<{name}>([^<]*)<", entry.data_segment().metadata(raw=True))
    return found[1] if found else ""


def _interval(file: Any, xml: Any, planes: Planes, times: list[int]) -> float | None:
    """In seconds: by the subblocks' times, by the file's list of them, or else as planned."""
    first = min(planes)

    def acquired(at: int) -> float:
        entry, _ = planes[(*first[:TIME], times[at], *first[TIME + 1 :])]
        return datetime.fromisoformat(_tag(entry, "AcquisitionTime")).timestamp()

    if len(times) == 1:
        return None
    with suppress(KeyError, ValueError):
        if acquired(0) < acquired(1):
            return measured_interval(len(times), acquired)
    for attachment in file.attachment_directory:
        if attachment.name == "TimeStamps":
            stamps = attachment.data_segment().data()
            if len(stamps) == len(times):
                return measured_interval(len(times), stamps.item)
    return float(xml.findtext(f"{DIMENSIONS}/T/Positions/Interval/Increment") or 0)


def _position(entry: Any, pitch: dict[str, float]) -> Position | None:
    """Where the stage was; or else the subblock's corner on the grid that all of them share."""
    if entry is None:
        return None
    stage = [_tag(entry, f"{name}Position") for name in ("StageX", "StageY", "Focus")]
    if stage[0] and stage[1]:
        return [float(value) if value else None for value in stage]
    if not pitch["X"] or not pitch["Y"]:
        return None
    return [*(_dimensions(entry)[axis].start * pitch[axis] for axis in "XY"), None]
