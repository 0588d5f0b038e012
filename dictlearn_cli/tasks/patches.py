"""Reading patches and tiles from files, for `train`, `tune`, `encode` and `extract-patches`.

An image, a patch file and a matrix of vectors all become a source of numbered patches:

    source = open_patches(path, extraction)
    patches = source.read(np.arange(source.count))

Pixels are read through `FileImage`, which decides which are valid. Invalid ones come out as NaN,
and each command chooses what to do with them.
"""

import math
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from dictlearn_cli.arrays.chunks import WHOLE, Chunk
from dictlearn_cli.arrays.image import Image, Pixels, declared_invalid
from dictlearn_cli.arrays.patches import PatchGrid, extract
from dictlearn_cli.io.coded_input import Matrix
from dictlearn_cli.io.formats import format_of_contents
from dictlearn_cli.io.images import Layout, open_image
from dictlearn_cli.io.images.file_image import SAMPLES_PER_READ, FileImage
from dictlearn_cli.io.patch_file import read_header, read_rows
from dictlearn_cli.io.vectors import matrix_format, open_vectors
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.settings.patches import VectorSettings

# Round figures, which bound the memory of one read and change no patch. A plane with more samples
# is read in cells: as high as a usual TIFF tile, and wide, since a strip spans the plane.
_CELL_ROWS, _CELL_SAMPLES = 512, 2**24
# Planes are read together if this many fit one read. Larger ones are better cached singly.
_MIN_TOGETHER = 16


@dataclass(frozen=True)
class Extraction:
    """How files are read as patches."""

    size: tuple[int, ...] | None  # of the patches of an image; None for its whole planes
    stride: int | tuple[int, ...]
    stored_size: tuple[int, ...] | None  # of the rows of a patch file or a matrix, if it is given
    reading: ReadSettings
    vectors: VectorSettings
    nodata: float | None = None


@dataclass(frozen=True)
class StoredPatches:
    """The rows of a patch file or of a matrix."""

    count: int
    size: tuple[int, ...]
    channels: int
    rows: Callable[[np.ndarray], np.ndarray]
    nodata: float | None = None
    matrix: Matrix | None = None

    def read(self, numbers: np.ndarray) -> np.ndarray:
        """The patches with these ascending numbers, as float32 rows with NaN where invalid."""
        rows = self.rows(numbers)
        invalid = declared_invalid(rows, [] if self.nodata is None else [self.nodata])
        return _with_nan(Pixels(rows, invalid))

    def origins(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As for an image: the plane, which is 0, and the position, whose row is the number."""
        return np.zeros(len(numbers), int), np.outer(numbers, (1, 0))


class ImagePatches:
    """The patches of an image, numbered by plane or volume, and within each in reading order.

    Threads may share it, so its file stays open until the last reference to it is dropped.
    With `cached`, it keeps its latest reads, for a caller that takes a plane in several parts.
    """

    def __init__(self, image: FileImage, extraction: Extraction, cached: bool) -> None:
        weakref.finalize(self, image.source.close)
        self.layout = layout = image.source.layout
        self.size, self.channels = extraction.size or image.shape[:2], layout.channels
        shape = (layout.depth, layout.height, layout.width)[-len(self.size) :]
        self.grid = PatchGrid(shape, self.size, extraction.stride)  # of one plane or volume
        # For 2-D patches, each plane is a volume of its own.
        planes = np.arange(layout.plane_count)
        self._volumes = layout.volumes if len(self.size) == 3 else planes[:, None]
        self.count = len(self._volumes) * self.grid.count
        self._depth = math.prod(self.size[:-2])
        self._cell = _cell_shape(layout, image.source.by_region)
        self.cell_samples = math.prod(self._cell) * self.channels
        # A run of consecutive patches touches at most two rows of cells in each of its planes.
        kept = 2 * self._depth * math.ceil(layout.width / self._cell[1]) if cached else 0
        self._read_block = lru_cache(kept)(partial(_read_block, image))
        self._lock = threading.Lock()

    def read(self, numbers: np.ndarray) -> np.ndarray:
        """The patches with these numbers, as float32 rows with NaN where invalid.

        A 3-D patch is one 2-D patch from each of its planes. These are grouped by the block that
        holds them (a cell, a plane or some small planes), so that each block is read once.
        """
        planes, corners = self._locate(numbers)
        planes, corners = planes.ravel(), corners.repeat(self._depth, axis=0)
        together = SAMPLES_PER_READ // self.cell_samples
        blocks = (planes - planes.min()) // together if together >= _MIN_TOGETHER else planes
        if self._cell != self.grid.shape[-2:]:
            cells = (blocks, *(corners // self._cell).T)
            blocks = np.ravel_multi_index(cells, [axis.max() + 1 for axis in cells])
        if blocks.min() == blocks.max():
            return self._extract(planes, corners).reshape(len(numbers), -1)
        patches = np.empty((len(planes), math.prod(self.size[-2:]) * self.channels), np.float32)
        order = np.argsort(blocks, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(blocks[order])) + 1):
            patches[rows] = self._extract(planes[rows], corners[rows])
        return patches.reshape(len(numbers), -1)

    def origins(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The plane (n,) and the row and column (n, 2) of each patch's first pixel."""
        planes, corners = self._locate(numbers)
        return planes[:, 0], corners

    def alpha(self, parts: slice) -> np.ndarray:
        """The alpha (n, *grid.shape) of some planes or volumes, of an image that has alpha."""
        with self._lock:
            alpha = self._read_block(tuple(self._volumes[parts].ravel().tolist()), None).alpha
        assert alpha is not None
        return alpha.reshape(-1, *self.grid.shape)

    def _locate(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The planes (n, depth) of the patches, and their corners (n, 2) in those."""
        volumes, within = np.divmod(numbers, self.grid.count)
        corners = self.grid.corners(within)
        if len(self.size) == 2:
            return volumes[:, None], corners
        # A volume that is thinner than a patch is mirrored, as `PatchGrid.pad` would do.
        depths = np.arange(self.layout.depth)
        depths = np.pad(depths, (0, self.grid.padded_shape[0] - len(depths)), mode="symmetric")
        depths = depths[corners[:, :1] + np.arange(self._depth)]
        return self._volumes[volumes[:, None], depths], corners[:, 1:]

    def _extract(self, planes: np.ndarray, corners: np.ndarray) -> np.ndarray:
        """2-D patches that all lie in one block."""
        size, bounds = self.size[-2:], None
        if self._cell != self.grid.shape[-2:]:
            origin = corners[0] // self._cell * self._cell
            bounds, corners = (*origin, *(origin + self._cell + size - 1)), corners - origin
        first = planes.min()  # Counting finds the distinct planes faster than sorting does.
        wanted = first + np.flatnonzero(np.bincount(planes - first))
        with self._lock:
            pixels = self._read_block(tuple(wanted.tolist()), bounds)
        grid = PatchGrid(pixels.values.shape[:3], (1, *size), 1)
        corners = np.column_stack([np.searchsorted(wanted, planes), corners])
        with np.errstate(over="ignore"):  # A float64 beyond float32 becomes infinite.
            patches = extract(grid.pad(pixels.values), corners, grid.size)
        if pixels.invalid is not None:
            patches[extract(grid.pad(pixels.invalid), corners, grid.size) > 0] = np.nan
        return patches


def open_patches(
    path: Path, extraction: Extraction, mask: Path | None = None, *, cached: bool = False
) -> ImagePatches | StoredPatches:
    """Read the header of an image, a patch file or a matrix."""
    if format_of_contents(path) == "hdf5":
        if mask is not None:
            raise InputError(f"{path}: a mask is for images; give it to extract-patches instead")
        header = read_header(path, extraction.stored_size)
        return StoredPatches(*header, partial(read_rows, path), extraction.nodata)
    if extraction.vectors.vectors:
        vectors = open_vectors(path, extraction.vectors.variable)
        size, channels = vectors.geometry(extraction.stored_size)
        dtype = "uint8" if vectors.matrix.dtype == bool else vectors.matrix.dtype.name
        matrix = Matrix(matrix_format(path) or "", dtype, vectors.variable)
        return StoredPatches(len(vectors), size, channels, vectors.rows, extraction.nodata, matrix)
    if path.suffix.lower() in (".npz", ".mat"):
        raise InputError(f"{path}: this is not an image; give --vectors for the rows of its matrix")
    reading, masks = extraction.reading, [mask] if mask else []
    image = FileImage(open_image(path, reading), reading, extraction.nodata, masks)
    return ImagePatches(image, extraction, cached)


def random_tiles(image: Image, size: tuple[int, ...], budget: int, seed: int) -> list[Chunk]:
    """Disjoint tiles of `size` in file order: as many as fit `budget` samples, or else one."""
    (height, width, channels), (rows, columns) = image.shape, size
    grid = math.prod(image.sizes.values()), height // rows, width // columns
    wanted = min(max(budget // (rows * columns * channels), 1), math.prod(grid))
    chosen = np.sort(np.random.default_rng(seed).choice(math.prod(grid), wanted, replace=False))
    corners = np.transpose(np.unravel_index(chosen, grid)) * (1, rows, columns)
    return [Chunk([at], np.s_[y : y + rows, x : x + columns]) for at, y, x in corners.tolist()]


def read_tile(image: Image, tile: Chunk) -> np.ndarray:
    """The values (H, W, C) of one tile, with NaN where they are invalid or infinite."""
    pixels = image.read(tile)
    return _with_nan(Pixels(pixels.values, pixels.unknown))[0]


def _with_nan(pixels: Pixels) -> np.ndarray:
    if pixels.invalid is None or not pixels.invalid.any():
        return pixels.values
    return np.where(pixels.invalid, np.nan, pixels.values)


def _read_block(image: Image, planes: tuple[int, ...], bounds: tuple[int, ...] | None) -> Pixels:
    """`bounds` are top, left, bottom and right: unlike slices, they can be a cache's key."""
    region = np.s_[bounds[0] : bounds[2], bounds[1] : bounds[3]] if bounds else WHOLE
    return image.read(Chunk(planes, region))


def _cell_shape(layout: Layout, by_region: bool) -> tuple[int, int]:
    height, width, channels = layout.height, layout.width, layout.channels
    if not by_region or height * width * channels <= _CELL_SAMPLES:
        return height, width
    return min(height, _CELL_ROWS), min(width, max(_CELL_SAMPLES // (_CELL_ROWS * channels), 1))
