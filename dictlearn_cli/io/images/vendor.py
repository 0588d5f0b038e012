"""The files of microscopes' makers, through their BioIO readers. They are written as OME-TIFF.

A file holds scenes. If they are alike, they lie along an axis R; `file.lif:/2` names one alone.
"""

from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from dictlearn_cli.io.formats import format_of_contents, split_dataset
from dictlearn_cli.io.images.calibration import calibration_of
from dictlearn_cli.io.images.frames import FrameReader
from dictlearn_cli.io.images.layout import Layout
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.files import ReadSettings


class VendorFrames(FrameReader):
    def __init__(self, path: Path) -> None:
        file, chosen = split_dataset(path)
        self._format = str(format_of_contents(path))
        # An absolute path, as the reader would take some relative ones for URLs.
        self._reader = import_module(f"bioio_{self._format}").Reader(file.absolute())
        if self._format == "czi":
            _list_unnamed_scenes(self._reader, file)
        count = len(self._reader.scenes)
        numbers = [f"/{number}" for number in range(count)]
        if chosen and chosen not in numbers:
            raise InputError(f"there is no such scene; they are numbered from 0 to {count - 1}")
        self._scenes = [numbers.index(chosen)] if chosen else list(range(count))
        first, *others = map(self._scene_layout, self._scenes)
        if any(other != first for other in others):
            raise InputError(
                f"its {count} scenes differ in shape or calibration, so they are not one stack; "
                f"name each, from {file}:/0 to {file}:/{count - 1}"
            )
        self._scene = first
        stacked = replace(first, shape=(len(self._scenes), *first.shape), axes="R" + first.axes)
        self.layout = stacked if others else first

    def read_frame(self, index: int) -> np.ndarray:
        scene, index = divmod(index, self._scene.frame_count)
        if self._reader.current_scene_index != self._scenes[scene]:
            self._reader.set_scene(self._scenes[scene])
        axes = self._scene.frame_axes
        position = np.unravel_index(index, [self._scene.size(axis) for axis in axes])
        chosen = {axis: int(at) for axis, at in zip(self._own_letters(axes), position, strict=True)}
        if self._scene.size("S") == 1:
            return self._reader.get_image_data("YX", **chosen)
        frame = self._reader.get_image_data("YXS", **chosen)
        return frame[..., ::-1] if self._format == "czi" else frame  # A CZI stores BGR.

    def _scene_layout(self, number: int) -> Layout:
        reader = self._reader
        reader.set_scene(number)
        # R is a rotation in a CZI, and a scene here.
        sizes = dict(zip(reader.dims.order.replace("R", "A"), map(int, reader.shape), strict=True))
        axes = "".join(axis for axis in sizes if axis not in "YXS" and sizes[axis] > 1)
        axes += "YX" + "S" * (sizes.get("S", 1) > 1)
        steps = {axis: (getattr(reader.physical_pixel_sizes, axis), "um") for axis in "ZYX"}
        steps = {axis: (abs(step or 0), unit) for axis, (step, unit) in steps.items()}
        metadata = calibration_of(**steps, T=(_seconds_between_frames(reader), "s"))
        metadata["channel_names"] = list(map(str, reader.channel_names or []))
        metadata["colour"] = "S" in axes
        shape, dtype = tuple(sizes[axis] for axis in axes), np.dtype(reader.dtype).name
        return Layout(shape, axes, dtype, self._format, metadata=metadata)

    def _own_letters(self, axes: str) -> str:
        return axes.replace("A", "R") if "R" in self._reader.dims.order else axes


def open_frames(path: Path, settings: ReadSettings) -> VendorFrames:
    return VendorFrames(path)


def _list_unnamed_scenes(reader: Any, file: Path) -> None:
    """BioIO counts the scenes that the XML names, and Zeiss's own library writes no names."""
    blocks = import_module("aicspylibczi").CziFile(file).get_dims_shape()
    count = sum(len(range(*block.get("S", (0, 1)))) for block in blocks)
    if len(reader.scenes) < count:
        reader._implementation._scenes = tuple(f"Image:{number}" for number in range(count))
    if len(reader.scenes) < count:
        raise InputError(f"only {len(reader.scenes)} of its {count} scenes can be read; split it")


def _seconds_between_frames(reader: Any) -> float | None:
    if interval := reader.time_interval:
        return interval.total_seconds()
    times = reader.xarray_dask_data.coords.get("T")
    known = times is not None and times.size > 1 and times.dtype.kind == "f"
    return float(times[1] - times[0]) if known else None
