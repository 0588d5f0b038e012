"""Frames of a plain array whose axes may come in any order, such as YXZ."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from dictlearn_cli.io.images.frames import Frame, FrameReader, bands
from dictlearn_cli.io.images.layout import Layout, Region, guess_axes
from dictlearn_cli.settings.errors import InputError


def choose_axes(shape: tuple[int, ...], given: str | None) -> str:
    """The axes that the user gave, or a guess. Two axes can only be a single picture."""
    if given is None or len(shape) == 2:
        return guess_axes(shape)
    if len(given) != len(shape):
        raise InputError(
            f"its shape {shape} has {len(shape)} axes, but --axes is {given}; give one letter each"
        )
    return given


class ArrayFrames(FrameReader):
    """`load` gives anything that is sliced like an array, such as a dataset or a mapped file.

    It is called for each read, so that a file can be mapped anew and does not stay in memory.
    """

    def __init__(self, layout: Layout, load: Callable[[], Any], *, by_region: bool = True) -> None:
        self.layout, self.by_region = layout, by_region
        self._load = load

    def read_region(self, index: int, region: Region) -> np.ndarray:
        stored = self._load()[frame_index(self.layout, index, region)]
        kept = [axis for axis in self.layout.axes if axis not in self.layout.frame_axes]
        order = [kept.index(axis) for axis in "YX" + self.layout.sample_axis if axis in kept]
        return np.array(np.atleast_3d(stored.transpose(order)), self.layout.dtype, order="C")

    def read_frames(self, indices: np.ndarray) -> np.ndarray:
        layout, array = self.layout, self._load()
        if not isinstance(array, np.ndarray) or not layout.frame_axes:
            return super().read_frames(indices)
        array = array.transpose([layout.axes.index(axis) for axis in _frame_order(layout)])
        return np.asarray(array[np.unravel_index(indices, array.shape[: len(layout.frame_axes)])])


def frame_index(layout: Layout, number: int, region: Region) -> tuple[int | slice, ...]:
    """Where a region of a frame lies in the array of `layout`."""
    position = np.unravel_index(number, [layout.size(axis) for axis in layout.frame_axes])
    places: dict[str, Any] = dict(
        zip(layout.frame_axes + "YX", (*map(int, position), *region), strict=True)
    )
    return tuple(places.get(axis, slice(None)) for axis in layout.axes)


def frames_are_contiguous(layout: Layout) -> bool:
    """Whether the array is its frames one after another, with samples interleaved or planar."""
    return layout.axes.startswith(layout.frame_axes) and "YX" in layout.axes


def in_array_order(layout: Layout, frames: Iterator[Frame], scratch: Path) -> Iterator[np.ndarray]:
    """Contiguous pieces which, end to end, are the array of `layout`."""
    if frames_are_contiguous(layout):
        planar = layout.axes.endswith("SYX")
        for frame in frames:
            for samples in range(frame.shape[2]) if planar else [slice(None)]:
                yield from (np.ascontiguousarray(band[..., samples]) for _, band in bands(frame))
        return
    order = _frame_order(layout)
    with tempfile.TemporaryFile(dir=scratch) as spool:
        spool.writelines(band.data for frame in frames for _, band in bands(frame))
        spool.flush()
        for index in range(layout.shape[0]):
            stored = np.memmap(spool, layout.dtype, "r", shape=tuple(map(layout.size, order)))
            yield stored.transpose([order.index(axis) for axis in layout.axes])[index].copy()


def _frame_order(layout: Layout) -> str:
    return layout.frame_axes + "YX" + layout.sample_axis * (layout.sample_axis in layout.axes)
