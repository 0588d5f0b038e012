"""Frames of a plain array whose axes may come in any order, such as YXZ."""

import tempfile
from collections.abc import Callable, Iterator

import numpy as np

from dictlearn_cli.io.images.layout import Layout, guess_axes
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


class ArrayFrames:
    """`load` maps the array anew for each frame, so pages once read do not stay in memory."""

    def __init__(self, layout: Layout, load: Callable[[], np.ndarray]) -> None:
        self.layout = layout
        self._load = load

    def read_frame(self, index: int) -> np.ndarray:
        layout = self.layout
        array = self._load().transpose([layout.axes.index(axis) for axis in _frame_order(layout)])
        position = np.unravel_index(index, array.shape[: len(layout.frame_axes)])
        return np.array(array[position], layout.dtype, order="C")

    def close(self) -> None:
        pass


def frames_are_contiguous(layout: Layout) -> bool:
    """Whether the array is its frames one after another, with samples interleaved or planar."""
    return layout.axes.startswith(layout.frame_axes) and "YX" in layout.axes


def in_array_order(layout: Layout, frames: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    """Contiguous pieces which, end to end, are the array of `layout`."""
    if frames_are_contiguous(layout):
        planar = layout.axes.endswith("SYX")
        for frame in frames:
            yield np.ascontiguousarray(np.moveaxis(frame, 2, 0)) if planar else frame
        return
    order = _frame_order(layout)
    with tempfile.TemporaryFile() as spool:
        spool.writelines(frame.data for frame in frames)
        spool.flush()
        for index in range(layout.shape[0]):
            stored = np.memmap(spool, layout.dtype, "r", shape=tuple(map(layout.size, order)))
            yield stored.transpose([order.index(axis) for axis in layout.axes])[index].copy()


def _frame_order(layout: Layout) -> str:
    return layout.frame_axes + "YX" + layout.sample_axis * (layout.sample_axis in layout.axes)
