"""Patches at a stride of 2, in a polyphase layout: extracting them is copying long rows.

An image is split into its four phases (even or odd row, even or odd column), and each phase of
each channel is flattened to one row. Pixel (i, j) of every patch then lies in one of those rows,
at a fixed distance from the patch's position. Rows wrap around, so that every pixel is in the same
number of patches and there is no border case; callers pad the image instead.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from dictlearn_cli.compute.devices import Array, namespace_of


def split_phases(image: Array) -> Array:
    """(H, W, C), with H and W even, to (4 C, H W / 4)."""
    height, width, channels = image.shape
    cells = image.reshape(height // 2, 2, width // 2, 2, channels)
    return cells.transpose(4, 1, 3, 0, 2).reshape(4 * channels, -1)


def merge_phases(phases: Array, width: int) -> Array:
    cells = phases.reshape(len(phases) // 4, 2, 2, -1, width // 2)
    image = namespace_of(phases).empty((2 * cells.shape[3], width, len(cells)), phases.dtype)
    # One transpose would copy two or three values at a time, which is several times as slow.
    for channel, down, across in np.ndindex(cells.shape[:3]):
        image[down::2, across::2, channel] = cells[channel, down, across]
    return image


@dataclass(frozen=True)
class Lattice:
    """For each value of a patch, the row that holds it and its distance along that row."""

    rows: np.ndarray
    distances: np.ndarray
    reach: int
    n_rows: int

    def extend(self, phases: Array) -> Array:
        """Repeat the start of the rows at their end, for the patches that wrap around."""
        return namespace_of(phases).concatenate([phases, phases[:, : self.reach]], axis=1)

    def wrap(self, extended: Array) -> Array:
        """The adjoint of `extend`. It changes its argument."""
        length = extended.shape[1] - self.reach
        extended[:, : self.reach] += extended[:, length:]
        return extended[:, :length]

    def unfold(self, extended: Array) -> Array:
        """The patches at all positions, as columns."""
        xp, count = namespace_of(extended), extended.shape[1] - self.reach
        return extended[xp.asarray(self.rows)[:, None], self._columns(xp, count)]

    def fold(self, patches: Array) -> Array:
        """The adjoint of `unfold`: the patches, added up where they overlap."""
        xp, (length, count) = namespace_of(patches), patches.shape
        # A product does the adding, since a GPU's scattered sums come in no fixed order.
        moved = xp.zeros((length, count + self.reach), patches.dtype)
        moved[xp.arange(length)[:, None], self._columns(xp, count)] = patches
        return xp.asarray(np.eye(self.n_rows)[:, self.rows], patches.dtype) @ moved

    def _columns(self, xp: Any, count: int) -> Array:
        return xp.asarray(self.distances)[:, None] + xp.arange(count)


@lru_cache(maxsize=64)
def lattice_of(width: int, planes: int, patch_size: int, shift: int) -> Lattice:
    """Odd iterations `shift` the patches by one pixel, so that no phase is favoured."""
    plane, down, across = np.indices((planes, patch_size, patch_size)).reshape(3, -1)
    down, across = down + shift, across + shift
    distances = down // 2 * (width // 2) + across // 2
    rows = 4 * plane + 2 * (down % 2) + across % 2
    return Lattice(rows, distances, int(distances.max()), 4 * planes)
