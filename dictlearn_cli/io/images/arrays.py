"""Frames of a plain array whose axes may come in any order, such as YXZ."""

import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dictlearn_cli.io.images.frames import Frame, FrameReader, bands
from dictlearn_cli.io.images.layout import Layout, Region, guess_axes, region_shape
from dictlearn_cli.settings.errors import InputError

# Both are round figures, which trade memory against decoding a chunk twice.
CACHE_BYTES = 2**27
# With larger chunks than this, reading by region saves no memory.
MAX_CHUNK_PIXELS = 2**24


def choose_axes(shape: tuple[int, ...], given: str | None) -> str:
    """The axes that the user gave, or a guess. Two axes can only be a single picture."""
    if given is None or len(shape) == 2:
        return guess_axes(shape)
    if len(given) != len(shape):
        raise InputError(
            f"its shape {shape} has {len(shape)} axes, but --axes is {given}; give one letter each"
        )
    return given


def plain_layout(
    shape: tuple[int, ...],
    dtype: np.dtype,
    format: str,
    names: Sequence[Any] | None,
    given: str | None,
) -> Layout:
    """The layout of an array. The `names` of its axes are used if they are all axis letters."""
    letters = "".join(str(name).upper() for name in names or "")
    named = len(set(letters)) == len(letters) == len(shape) and set("YX") <= set(letters) <= set(
        "RTZCYXS"
    )
    axes = letters if named else choose_axes(shape, given)
    metadata = {} if named or given else {"guessed_axes": True}
    metadata |= {"boolean": True} if dtype.kind == "b" else {}
    return Layout(
        shape, axes, "uint8" if dtype.kind == "b" else dtype.name, format, metadata=metadata
    )


class ArrayFrames(FrameReader):
    """`load` gives anything that is sliced like an array, such as a dataset or a mapped file.

    It is called for each read, so that a file can be mapped anew and does not stay in memory.
    """

    def __init__(
        self,
        layout: Layout,
        load: Callable[[], Any],
        *,
        chunks: tuple[int, ...] | None = None,
        close: Callable[[], object] = lambda: None,
    ) -> None:
        self.layout, self._load, self._close = layout, load, close
        self.converted = "boolean" in layout.metadata
        self._chunks = dict(zip(layout.axes, chunks or (), strict=False))
        self._blocks: dict[str, np.ndarray] = {}
        self.by_region = self._chunks.get("Y", 1) * self._chunks.get("X", 1) <= MAX_CHUNK_PIXELS

    def read_region(self, index: int, region: Region) -> np.ndarray:
        stored = self._read(frame_index(self.layout, index, region), region)
        kept = [axis for axis in self.layout.axes if axis not in self.layout.frame_axes]
        order = [kept.index(axis) for axis in "YX" + self.layout.sample_axis if axis in kept]
        return np.array(np.atleast_3d(stored.transpose(order)), order="C")

    def read_frames(self, indices: np.ndarray) -> np.ndarray:
        layout, array = self.layout, self._load()
        if not isinstance(array, np.ndarray) or not layout.frame_axes:
            return super().read_frames(indices)
        array = array.transpose([layout.axes.index(axis) for axis in _frame_order(layout)])
        return np.asarray(array[np.unravel_index(indices, array.shape[: len(layout.frame_axes)])])

    def close(self) -> None:
        self._close()

    def _read(self, positions: tuple[Any, ...], region: Region) -> np.ndarray:
        """A chunk is decoded whole, so its other frames are cached, as far as there is room."""
        layout, outer = self.layout, list(positions)
        inner: list[Any] = [slice(None)] * len(positions)
        size = (
            math.prod(region_shape(region))
            * layout.frame_shape[2]
            * np.dtype(layout.dtype).itemsize
        )
        room = whole_room = max(CACHE_BYTES // (2 * layout.size("C") * max(size, 1)), 1)
        for axis in reversed(layout.frame_axes):
            at, length = layout.axes.index(axis), min(self._chunks.get(axis, 1), room)
            first = positions[at] // length * length
            outer[at], inner[at] = slice(first, first + length), positions[at] - first
            room //= length
        if room == whole_room:
            return self._load()[positions]
        if (key := repr(outer)) not in self._blocks:
            self._blocks[key] = self._load()[tuple(outer)]
            while sum(block.nbytes for block in self._blocks.values()) > CACHE_BYTES:
                del self._blocks[next(iter(self._blocks))]
        return self._blocks[key][tuple(inner)]


def put_frames(array: Any, order: str, layout: Layout, frames: Iterator[Frame], rows: int) -> None:
    """Write into an array with the axes `order`, in bands of a multiple of `rows`."""
    inside = "YX" + layout.sample_axis
    for number, frame in enumerate(frames):
        for span, band in bands(frame, rows):
            index = frame_index(layout, number, (span, slice(None)))
            positions = dict(zip(layout.axes, index, strict=True))
            band = band if layout.sample_axis in order else band[..., 0]
            turned = band.transpose([inside.index(axis) for axis in order if axis in inside])
            array[tuple(positions[axis] for axis in order)] = turned


def frame_index(layout: Layout, number: int, region: Region) -> tuple[int | slice, ...]:
    """Where a region of a frame lies in the array of `layout`."""
    position = np.unravel_index(number, [layout.size(axis) for axis in layout.frame_axes])
    positions: dict[str, Any] = dict(
        zip(layout.frame_axes + "YX", (*map(int, position), *region), strict=True)
    )
    return tuple(positions.get(axis, slice(None)) for axis in layout.axes)


def frames_are_contiguous(layout: Layout) -> bool:
    """Whether the array is its frames one after another, with samples interleaved or planar."""
    return layout.axes.startswith(layout.frame_axes) and "YX" in layout.axes


def in_array_order(layout: Layout, frames: Iterator[Frame], scratch: Path) -> Iterator[np.ndarray]:
    """Contiguous blocks which, end to end, are the array of `layout` in C order."""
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
