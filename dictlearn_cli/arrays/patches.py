"""Patch extraction from an image or a volume, and its inverse by overlap averaging.

An image is `(*shape, channels)` or just `shape`, with two or three spatial axes. A patch is one
row: its values in C order, channels last. Working chunk by chunk bounds the memory:

    grid = PatchGrid(image.shape[:2], size=(8, 8), stride=4)
    padded, average = grid.pad(image), OverlapAverage(grid, channels)
    for chunk in grid.chunks(channels):
        corners = grid.corners(chunk)
        average.add(corners, process(extract(padded, corners, grid.size)))
    result = average.finish()
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dictlearn_cli.compute.compiled import kernel
from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.patches import size_text

_CHUNK_VALUES = 1 << 20  # 4 MB of float32: a round figure, which bounds the memory of a chunk.


@dataclass(frozen=True)
class PatchGrid:
    """Patches every `stride` pixels, and a last one flush with each edge, numbered in C order."""

    shape: tuple[int, ...]  # the image's spatial axes
    size: tuple[int, ...]
    stride: int | tuple[int, ...]  # one for all axes, or one each

    @property
    def strides(self) -> tuple[int, ...]:
        return self.stride if isinstance(self.stride, tuple) else (self.stride,) * len(self.size)

    @property
    def padded_shape(self) -> tuple[int, ...]:
        """The shape, grown along any axis that is shorter than a patch."""
        return tuple(map(max, self.shape, self.size))

    @cached_property
    def counts(self) -> tuple[int, ...]:
        """The number of patches along each axis."""
        axes = zip(self.padded_shape, self.size, self.strides, strict=True)
        return tuple(-((side - length) // stride) + 1 for length, side, stride in axes)

    @property
    def count(self) -> int:
        return math.prod(self.counts)

    @cached_property
    def starts(self) -> tuple[np.ndarray, ...]:
        """Where the patches begin along each axis."""
        axes = zip(self.counts, self.padded_shape, self.size, self.strides, strict=True)
        return tuple(
            np.minimum(np.arange(count) * min(stride, length), length - side)
            for count, length, side, stride in axes
        )

    def corners(self, which: slice | np.ndarray = slice(None)) -> np.ndarray:
        """The first pixel (n, axes) of the patches with these numbers."""
        numbers = np.arange(*which.indices(self.count)) if isinstance(which, slice) else which
        cells = np.unravel_index(numbers, self.counts)
        return np.stack([at[cell] for at, cell in zip(self.starts, cells, strict=True)], axis=1)

    def chunks(self, channels: int = 1, values: int = _CHUNK_VALUES) -> Iterator[slice]:
        """Runs of patch numbers whose patches hold about `values` values."""
        length = max(values // (math.prod(self.size) * channels), 1)
        for first in range(0, self.count, length):
            yield slice(first, min(first + length, self.count))

    def stacked(self, count: int) -> "PatchGrid":
        """The patches of `count` such images along a new first axis, in the same order."""
        return PatchGrid((count, *self.shape), (1, *self.size), (1, *self.strides))

    def pad(self, image: np.ndarray) -> np.ndarray:
        """The image, mirrored at its far edges where it is smaller than a patch."""
        if self.padded_shape == tuple(self.shape):
            return image
        widths = [(0, new - old) for new, old in zip(self.padded_shape, self.shape, strict=True)]
        return np.pad(image, widths + [(0, 0)] * (image.ndim - len(widths)), mode="symmetric")


def require_full_cover(size: tuple[int, ...], stride: int | tuple[int, ...]) -> None:
    """Refuse a stride that would leave pixels between the patches."""
    if np.any(np.greater(stride, size)):
        steps = stride if isinstance(stride, int) else size_text(stride)
        raise SettingsError(
            f"stride ({steps}) is above the patch size ({size_text(size)}), which would leave "
            f"gaps in the image; use a stride of {min(size)} or less"
        )


def extract(image: np.ndarray, corners: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """The patches at `corners` as float32 rows. Only they are converted, never the whole image."""
    windows = sliding_window_view(image, size + image.shape[len(size) :])
    length = math.prod(windows.shape[image.ndim :])
    return windows[tuple(corners.T)].reshape(-1, length).astype(np.float32, copy=False)


class OverlapAverage:
    """Rebuilds an image from all the patches of a grid: each pixel is the mean of its estimates."""

    def __init__(self, grid: PatchGrid, channels: int) -> None:
        require_full_cover(grid.size, grid.stride)
        self.grid = grid
        self.total = np.zeros((*grid.padded_shape, channels), np.float32)

    def add(self, corners: np.ndarray, patches: np.ndarray) -> None:
        add_patches(self.total, corners, patches, self.grid.size)

    def finish(self) -> np.ndarray:
        """The float32 image `(*shape, channels)`. It divides in place, so call it once."""
        # The number of patches over a pixel is a product of one count per axis.
        for axis, (starts, side) in enumerate(zip(self.grid.starts, self.grid.size, strict=True)):
            cover = np.bincount((starts[:, None] + np.arange(side)).ravel()).astype(np.float32)
            self.total /= cover.reshape(-1, *[1] * (self.total.ndim - axis - 1))
        return self.total[tuple(map(slice, self.grid.shape))]


def add_patches(
    total: np.ndarray, corners: np.ndarray, patches: np.ndarray, size: tuple[int, ...]
) -> None:
    """Add patches into the C-contiguous float32 image `total`: the adjoint of `extract`."""
    shape, channels = total.shape[: len(size)], math.prod(total.shape[len(size) :])
    if not total.flags.c_contiguous or patches.shape != (len(corners), math.prod(size) * channels):
        raise ValueError(f"patches {patches.shape} do not fit a contiguous image {total.shape}")
    # This raises if a patch would reach outside, which the kernel does not check.
    np.ravel_multi_index(tuple((corners + size - 1).T), shape)
    firsts = np.ravel_multi_index(tuple(corners.T), shape) * channels
    lines = np.ravel_multi_index(tuple(np.indices((*size[:-1], 1))), shape).ravel() * channels
    values = np.ascontiguousarray(patches, np.float32)
    _add_lines(total.ravel(), firsts, lines, values.reshape(-1, len(lines), size[-1] * channels))


@kernel
def _add_lines(
    total: np.ndarray, firsts: np.ndarray, lines: np.ndarray, patches: np.ndarray
) -> None:
    for patch in range(len(firsts)):
        for line in range(len(lines)):
            # Unsigned, so that Numba leaves out its check for negative indices.
            start = np.uint64(firsts[patch] + lines[line])
            for value in range(patches.shape[2]):
                total[start + np.uint64(value)] += patches[patch, line, value]
