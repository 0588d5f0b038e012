"""What the files of microscopes' makers share: CZI, ND2 and LIF. They are written as OME-TIFF.

A file holds scenes. If they are alike, they lie along an axis R; `file.lif:/2` names one alone.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dictlearn_cli.io.formats import split_dataset
from dictlearn_cli.io.images.frames import FrameReader, chosen_image, numbered
from dictlearn_cli.io.images.layout import Layout
from dictlearn_cli.io.images.losses import name_as_lost
from dictlearn_cli.settings.errors import InputError

# Round guesses. Scenes whose steps differ by less than these shares have one calibration.
SAME_LENGTH, SAME_INTERVAL = 1e-4, 0.02
# A film has an interval if nine in ten of those measured lie within this share of their median.
REGULAR_INTERVAL = 0.1
TIMED_FRAMES = 50  # Each costs a read, so no more are measured.

Position = list[float | None]  # of the stage along X, Y and Z, in micrometres


class Scene(NamedTuple):
    layout: Layout
    read: Callable[[dict[str, int]], np.ndarray]  # a frame, by its index along each frame axis
    name: str = ""
    # One for each image of its OME-XML, and so for each index along the axes before T, Z and C.
    positions: Sequence[Position | None] = ()


# Opens a file, leaves it to the stack to close, and gives its scenes.
SceneReader = Callable[[Path, ExitStack], list[Scene]]


class SceneFrames(FrameReader):
    def __init__(self, path: Path, read_scenes: SceneReader) -> None:
        file, name = split_dataset(path)
        with ExitStack() as stack:
            scenes = read_scenes(file, stack)
            if not scenes:
                raise InputError("it holds no image")
            if name or not _are_alike(scenes):
                scenes = [scenes[chosen_image(path, len(scenes))]]
            self._scenes, self.layout = scenes, _stacked(scenes)
            self._cleanup = stack.pop_all()

    def read_frame(self, index: int) -> np.ndarray:
        layout = self._scenes[0].layout
        sizes = len(self._scenes), *map(layout.size, layout.frame_axes)
        scene, *place = map(int, np.unravel_index(index, sizes))
        return self._scenes[scene].read(dict(zip(layout.frame_axes, place, strict=True)))

    def close(self) -> None:
        self._cleanup.close()


def list_scenes(file: Path, read_scenes: SceneReader) -> list[str]:
    with ExitStack() as stack:
        scenes = read_scenes(file, stack)
    return [] if _are_alike(scenes) else numbered(len(scenes))


def scene_layout(
    sizes: dict[str, int],
    dtype: np.dtype,
    format: str,
    names: Sequence[str],
    notes: str,
    **metadata: Any,
) -> Layout:
    """Without the axes of length one. `names` are those of the channels.

    `notes` are the microscope's settings in the maker's own words, which OME-XML can hold as text.
    """
    sizes = {axis: int(size) for axis, size in sizes.items() if size > 1 or axis in "YX"}
    metadata |= {"colour": "S" in sizes} | ({"channel_names": list(names)} if any(names) else {})
    metadata |= {"vendor_notes": [notes]} if notes else {}
    if "T" in sizes and "T" not in metadata.get("calibration", {}):
        name_as_lost(metadata, "times of the frames")
    shape, alpha = tuple(sizes.values()), sizes.get("S") == 4
    return Layout(shape, "".join(sizes), dtype.name, format, alpha, metadata)


def measured_interval(count: int, time_of: Callable[[int], float]) -> float | None:
    """The time between the frames of a film; None if they are too irregular to have one."""
    frames = np.unique(np.linspace(0, count - 1, TIMED_FRAMES).astype(int)).tolist()
    if len(frames) < 2:
        return None
    intervals = np.diff([time_of(frame) for frame in frames]) / np.diff(frames)
    median = float(np.median(intervals))
    return median if np.quantile(abs(intervals - median), 0.9) < REGULAR_INTERVAL * median else None


def _are_alike(scenes: list[Scene]) -> bool:
    return all(_is_like(scenes[0].layout, scene.layout) for scene in scenes[1:])


def _is_like(first: Layout, other: Layout) -> bool:
    steps, others = (layout.metadata.get("calibration", {}) for layout in (first, other))
    return (
        first.describe() == other.describe()
        and first.metadata.get("channel_names") == other.metadata.get("channel_names")
        and steps.keys() == others.keys()
        and all(
            math.isclose(
                step, others[axis][0], rel_tol=SAME_INTERVAL if axis == "T" else SAME_LENGTH
            )
            for axis, (step, _) in steps.items()
        )
    )


def _stacked(scenes: list[Scene]) -> Layout:
    first = scenes[0].layout
    images = math.prod(first.size(axis) for axis in first.frame_axes if axis not in "TZC")
    notes = (text for scene in scenes for text in scene.layout.metadata.get("vendor_notes", ()))
    listed: dict[str, list[Any]] = {
        "vendor_notes": list(dict.fromkeys(notes)),
        "image_names": [scene.name for scene in scenes for _ in range(images)],
        "positions": [at for scene in scenes for at in scene.positions or [None] * images],
    }
    layout = replace(first, metadata=first.metadata | {k: v for k, v in listed.items() if any(v)})
    if len(scenes) == 1:
        return layout
    return replace(layout, shape=(len(scenes), *first.shape), axes="R" + first.axes)
