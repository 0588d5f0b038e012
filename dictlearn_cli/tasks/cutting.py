"""The per-file work of sampling: counting a file's patches, and cutting some of them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dictlearn_cli.arrays.chunks import Chunk
from dictlearn_cli.arrays.colour import with_channels
from dictlearn_cli.arrays.dictionary import describe_patches
from dictlearn_cli.arrays.image import Pixels, declared_invalid
from dictlearn_cli.arrays.patches import PatchGrid, extract
from dictlearn_cli.io.formats import format_of_contents
from dictlearn_cli.io.images import ImageSource, Layout, open_image
from dictlearn_cli.io.images.file_image import FileImage
from dictlearn_cli.io.patch_file import CutPatches, read_header, read_rows
from dictlearn_cli.io.vectors import open_vectors
from dictlearn_cli.models.dictionary.sampling import Draw
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.settings.patches import DEFAULT_PATCH_SIZE, SamplingSettings, VectorSettings
from dictlearn_cli.tasks.vector_hint import refuse_matrix_file

# Float images mark missing pixels with NaN, infinity, or the ends of the float32 range.
_NO_DATA = 1e34
# A large plane is read in cells: as high as a usual tile, and wide, as strips span the plane.
_CELL_ROWS, _CELL_SAMPLES = 512, 2**24
# Planes of at most this many samples cost less to read than to ask for, so they come many at once.
_SMALL_PLANE = 2**14


@dataclass(frozen=True)
class SamplingRules:
    """What all files share."""

    sampling: SamplingSettings
    reading: ReadSettings
    vectors: VectorSettings = field(default_factory=VectorSettings)
    nodata: float | None = None
    channels: int = 1  # of the result
    default_size: tuple[int, ...] = DEFAULT_PATCH_SIZE

    def size_in(self, layout: Layout) -> tuple[int, ...]:
        """The size of the patches of an image."""
        if self.sampling.whole:
            return layout.height, layout.width
        return self.sampling.size or self.default_size


class Source(NamedTuple):
    """An image, a patch file or a matrix, as its header describes it."""

    path: Path
    n_patches: int
    size: tuple[int, ...]
    channels: int
    reading: str  # how the file was understood, in words
    planes: int = 0  # none in a patch file or a matrix
    plane_samples: int = 0  # read at a time
    is_matrix: bool = False
    mask: Path | None = None


def survey(files: tuple[Path, Path | None], rules: SamplingRules, _threads: int) -> Source:
    """Read the header of an input, which comes with its mask. A small image has no patches."""
    path, mask = files
    if format_of_contents(path) == "hdf5":
        if mask is not None:
            raise InputError(f"{path}: a mask is for images; give it to extract-patches instead")
        count, size, channels = read_header(path, rules.sampling.size)
        return Source(path, count, size, channels, f"{count:,} {describe_patches(size, channels)}")
    if rules.vectors.vectors:
        vectors = open_vectors(path, rules.vectors.variable)
        size, channels = vectors.geometry(rules.sampling.size)
        vectors.check_values()
        reading = f"{len(vectors):,} {describe_patches(size, channels)}"
        return Source(path, len(vectors), size, channels, reading, is_matrix=True)
    refuse_matrix_file(path)
    with open_image(path, rules.reading) as image:
        layout, (rows, columns) = image.layout, _cell(image)
    grid = _plane_grid(layout, rules)
    count = len(_slabs(layout, rules)) * grid.count if grid.padded_shape == grid.shape else 0
    size, samples = rules.size_in(layout), rows * columns * layout.channels
    return Source(
        path,
        count,
        size,
        layout.channels,
        layout.describe(),
        layout.plane_count,
        samples,
        mask=mask,
    )


def cut(task: tuple[Source, Draw], rules: SamplingRules, _threads: int) -> CutPatches:
    """The patches of one draw, less those that touch an invalid pixel."""
    source, draw = task
    numbers = draw.numbers(rules.sampling.seed)
    with np.errstate(over="ignore", invalid="ignore"):
        if source.planes:
            with open_image(source.path, rules.reading) as image:
                slabs = zip(*_cut_image(image, source.mask, numbers, rules), strict=True)
                patches, planes, positions = map(np.concatenate, slabs)
        else:
            if source.is_matrix:
                patches = open_vectors(source.path, rules.vectors.variable).rows(numbers)
            else:
                patches = read_rows(source.path, numbers)
            nodata = [] if rules.nodata is None else [rules.nodata]
            if patches.size and (invalid := declared_invalid(patches, nodata)) is not None:
                patches[invalid] = np.nan
            planes, positions = np.zeros(len(numbers), int), np.outer(numbers, (1, 0))
        patches = with_channels(patches, source.channels, rules.channels)
    whole = (np.abs(patches) < _NO_DATA).all(axis=1)
    kept = slice(None) if whole.all() else whole
    return CutPatches(patches[kept], draw.source, planes[kept], positions[kept])


def _cut_image(
    image: ImageSource, mask: Path | None, numbers: np.ndarray, rules: SamplingRules
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Slab by slab and cell by cell, so that no more is in memory than a patch is deep.

    A patch with an invalid pixel comes out as NaN.
    """
    grid, slabs = _plane_grid(image.layout, rules), _slabs(image.layout, rules)
    cell = np.array(_cell(image))
    small = rules.sampling.whole or math.prod(grid.shape) * image.layout.channels <= _SMALL_PLANE
    unmarked = not image.layout.alpha and {mask, image.layout.nodata, rules.nodata} == {None}
    if small and unmarked and len(slabs) > 1 and slabs.shape[1] == 1:
        planes, corners = numbers // grid.count, grid.corners(numbers % grid.count)
        wanted, places = np.unique(planes, return_inverse=True)
        at = np.column_stack([places, corners])
        yield extract(image.planes(wanted).pixels, at, (1, *grid.size)), planes, corners
        return

    marked = FileImage(image, rules.reading, rules.nodata, [mask] if mask else [])

    @lru_cache(slabs.shape[1])
    def read(index: int, top: int, left: int) -> Pixels:
        bottom, right = np.add((top, left), cell) + grid.size - 1
        return marked.read(Chunk([index], (slice(top, bottom), slice(left, right))))

    for group in np.split(numbers, np.flatnonzero(np.diff(numbers // grid.count)) + 1):
        slab, corners = slabs[group[0] // grid.count].tolist(), grid.corners(group % grid.count)
        values = len(slab) * math.prod(grid.size) * image.layout.channels
        patches = np.empty((len(group), values), np.float32)
        origins = corners // cell * cell
        keys = origins[:, 0] * image.layout.width + origins[:, 1]
        for key in np.unique(keys).tolist():
            inside, origin = keys == key, divmod(key, image.layout.width)
            at = corners[inside] - origin
            patches[inside] = np.hstack([_extract(read(z, *origin), at, grid.size) for z in slab])
        yield patches, np.full(len(group), slab[0]), corners


def _extract(plane: Pixels, corners: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    values, invalid = plane[:2]
    patches = extract(values[0], corners, size)
    if invalid is not None:
        patches[extract(invalid[0], corners, size).any(axis=1)] = np.nan
    return patches


def _cell(image: ImageSource) -> tuple[int, int]:
    height, width, channels = image.layout.height, image.layout.width, image.layout.channels
    if not image.by_region or height * width * channels <= _CELL_SAMPLES:
        return height, width
    return min(height, _CELL_ROWS), min(width, max(_CELL_SAMPLES // (_CELL_ROWS * channels), 1))


def _plane_grid(layout: Layout, rules: SamplingRules) -> PatchGrid:
    size = rules.size_in(layout)[-2:]
    return PatchGrid((layout.height, layout.width), size, rules.sampling.stride or 1)


def _slabs(layout: Layout, rules: SamplingRules) -> np.ndarray:
    """(n_slabs, depth): the planes that patches reach across. For 2-D patches, each one alone."""
    planes, size = np.arange(layout.plane_count), rules.size_in(layout)
    if len(size) == 2:
        return planes[:, None]
    depth, axes = size[0], layout.stack_axes
    if depth > layout.depth:
        return np.empty((0, depth), int)
    if layout.depth > 1:
        planes = planes.reshape([layout.size(axis) for axis in axes])
        planes = np.moveaxis(planes, axes.index(layout.depth_axis), -1)
    (starts,) = PatchGrid((layout.depth,), (depth,), rules.sampling.stride or 1).starts
    volumes = planes.reshape(-1, layout.depth)
    return volumes[:, starts[:, None] + np.arange(depth)].reshape(-1, depth)
