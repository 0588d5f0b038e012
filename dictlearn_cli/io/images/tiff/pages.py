"""Reading a region of a TIFF page, from only the strips or tiles that it touches."""

import itertools
import math
from functools import lru_cache
from typing import Any

import numpy as np
from tifffile import COMPRESSION, TiffFile

from dictlearn_cli.io.images.layout import Region, region_shape
from dictlearn_cli.io.images.orientation import ORIENTATION_TAG

# Both are round figures, which trade memory against decoding a strip twice.
# With larger strips or tiles than this, reading by region saves no memory.
MAX_SEGMENT_BYTES = 2**25
# A strip spans the page, so regions that lie side by side share it through a cache.
STRIP_CACHE_BYTES = 2**27
JPEG_END = b"\xff\xd9"
MAP_TAGS = (33922, 34264, 50844)  # GeoTIFF's tie points and transformation; RPC coefficients


def orientation_of(page: Any) -> int:
    """Maps are not turned, since their coordinates refer to the pixels as they are stored."""
    is_map = any(code in page.tags for code in MAP_TAGS)
    return 1 if is_map else int(page.tags.valueof(ORIENTATION_TAG, 1))


class PageReader:
    """Reads the pages that are laid out like `key`."""

    def __init__(self, file: TiffFile, key: Any) -> None:
        self._file, self._key = file, key
        _, _, height, width, interleaved = key.shaped
        self._segment = (
            (key.tiledepth, key.tilelength, key.tilewidth)
            if key.is_tiled
            else (1, min(key.rowsperstrip, height) or height, width)
        )
        self._counts = [
            -(-side // step) for side, step in zip(key.shaped[:4], (1, *self._segment), strict=True)
        ]
        self._bytes = math.prod(self._segment) * interleaved * key.dtype.itemsize
        self._cached_strip = lru_cache(STRIP_CACHE_BYTES // self._bytes)(self._decode)

    @property
    def by_region(self) -> bool:
        if self._key.is_final:
            return self._key.nbytes <= self._file.filehandle.size
        listed = len(self._key.dataoffsets) >= math.prod(self._counts)
        return listed and self._bytes <= MAX_SEGMENT_BYTES and math.prod(self._counts[2:]) > 1

    def read(self, page: Any, sample: int, depth: int, region: Region) -> np.ndarray:
        """`(h, w, interleaved samples)` of one separate sample, at one depth."""
        if self._key.is_final:
            return self.read_raw(page.dataoffsets[0], sample, depth, region)
        if min(len(page.dataoffsets), len(page.databytecounts)) < math.prod(self._counts):
            raise ValueError("the pixels of a page are missing")
        (rows, columns), (deep, high, wide) = region, self._segment
        pixels = np.empty((*region_shape(region), self._key.shaped[4]), self._key.dtype)
        shared = not self._key.is_tiled and pixels.shape[1] < wide
        for row, column in itertools.product(
            range(rows.start // high, -(-rows.stop // high)),
            range(columns.start // wide, -(-columns.stop // wide)),
        ):
            number = int(np.ravel_multi_index((sample, depth // deep, row, column), self._counts))
            place = page.dataoffsets[number], page.databytecounts[number]
            decode = self._cached_strip if shared else self._decode
            segment = decode(*place, number, page.jpegtables)
            top, left = row * high - rows.start, column * wide - columns.start
            target = pixels[max(top, 0) : top + high, max(left, 0) : left + wide]
            if segment is None:  # A sparse file leaves out the tiles without data.
                target[:] = self._key.nodata
            else:
                inside = segment[depth % deep, max(-top, 0) :, max(-left, 0) :]
                target[:] = inside[: target.shape[0], : target.shape[1]]
        return pixels

    def read_raw(self, offset: int, sample: int, depth: int, region: Region) -> np.ndarray:
        """The same, from a page that lies at `offset` uncompressed and contiguous."""
        _, depths, height, width, interleaved = self._key.shaped
        (rows, columns), handle = region, self._file.filehandle
        dtype = self._key.dtype.newbyteorder(self._file.byteorder)
        pixels = np.empty((*region_shape(region), interleaved), dtype)
        first_row = (sample * depths + depth) * height + rows.start
        for row, run in enumerate(pixels[None] if pixels.shape[1] == width else pixels, first_row):
            handle.seek(offset + (row * width + columns.start) * interleaved * dtype.itemsize)
            if handle.readinto(run.view(np.uint8).data) < run.nbytes:
                raise ValueError("the file is cut short")
        return pixels.astype(self._key.dtype, copy=False)

    def _decode(self, offset: int, size: int, number: int, tables: Any) -> np.ndarray | None:
        if not offset or not size:
            return None
        key, handle = self._key, self._file.filehandle
        handle.seek(offset)
        stored = handle.read(min(size, handle.size))
        # A JPEG decoder fills in with grey whatever is missing.
        is_jpeg = key.compression == COMPRESSION.JPEG and key.jpegheader is None
        if len(stored) < size or (is_jpeg and JPEG_END not in stored):
            raise ValueError("the file is cut short")
        options = {"jpegtables": tables, "jpegheader": key.jpegheader}
        return key.decode(stored, number, _fullsize=key.is_tiled, **options)[0]
