"""Reading a TIFF page by page."""

import logging
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import TiffFile

from dictlearn_cli.io.images.arrays import ArrayFrames, choose_axes
from dictlearn_cli.io.images.frames import FrameReader
from dictlearn_cli.io.images.layout import Layout
from dictlearn_cli.io.images.orientation import (
    ORIENTATION_TAG,
    mark_upright,
    upright,
    upright_size,
)
from dictlearn_cli.io.images.tiff.colours import Colours
from dictlearn_cli.io.images.tiff.structure import find_structure
from dictlearn_cli.io.images.tiff.tags import read_metadata
from dictlearn_cli.settings.files import ReadSettings

UNKNOWN_AXES = frozenset("QI")

# Damage that loses pixels is raised as an error; tifffile's other remarks are not for users.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class TiffFrames(FrameReader):
    def __init__(self, file: TiffFile, settings: ReadSettings) -> None:
        self._file = file
        self._structure = structure = find_structure(file)
        self._page = page = structure.pages[0].keyframe
        self._colours = colours = Colours(page, intensities=file.is_imagej or file.is_ome)
        self._orientation = 1
        self._array: ArrayFrames | None = None

        metadata = read_metadata(file, page, colours)
        axes = self._choose_axes(settings.axes, metadata)
        stored = Layout(structure.shape, axes, colours.dtype, "tiff", metadata=metadata)
        separate, _, height, width, interleaved = page.shaped
        if stored.frame_shape == (height, width, separate * interleaved) and _same_place(
            axes, structure.axes
        ):
            self._orientation = int(page.tags.valueof(ORIENTATION_TAG, 1))
            mark_upright(metadata, self._orientation)
            self.layout = self._as_shown(stored)
        else:  # The pages are only a container: planes cut across them.
            metadata["tiff"] = {"compression": metadata["tiff"]["compression"], "shaped": {}}
            self.layout = stored
            load = cache(self._decode_all) if structure.offset is None else self._map_all
            self._array = ArrayFrames(stored, load)

    def read_frame(self, index: int) -> np.ndarray:
        if self._array is not None:
            return self._array.read_frame(index)
        separate, depth, height, width, _ = self._page.shaped
        stored = self._read_page(index // depth)[:, index % depth]
        frame = (np.moveaxis(stored, 0, 2) if separate > 1 else stored).reshape(height, width, -1)
        page = self._structure.pages[index // depth] if self._colours.palette else self._page
        return upright(self._colours.shown(frame, page), self._orientation)

    def close(self) -> None:
        self._file.close()

    def _choose_axes(self, given: str | None, metadata: dict[str, Any]) -> str:
        """The file decides where it names its axes; else the user; else a guess."""
        _, shape, axes, _ = self._structure
        shaped = metadata["tiff"].get("shaped")
        named = "imagej" in metadata or "ome" in metadata or "axes" in (shaped or {})
        unknown = UNKNOWN_AXES.intersection(axes)
        # tifffile stores any array of 3 or 4 planes as planar colour.
        doubtful = unknown or (axes.endswith("SYX") and len(given or "") == len(axes))
        if given and doubtful and not named and (self._colours.unchanged or given.endswith("YX")):
            metadata["tiff"]["shaped"] = shaped or {}
            return choose_axes(shape, given)
        if not unknown or (named and axes.count("Q") < 2):
            return axes
        metadata["guessed_axes"] = True
        if shaped is not None and "S" not in axes and self._colours.unchanged and len(shape) <= 5:
            return choose_axes(shape, None)
        spare = (letter for letter in "ZTRABDEFG" if letter not in axes)
        return "".join(next(spare) if axis in unknown else axis for axis in axes[::-1])[::-1]

    def _as_shown(self, stored: Layout) -> Layout:
        sizes = dict(zip(stored.axes, stored.shape, strict=True))
        sizes["Y"], sizes["X"] = upright_size(stored.height, stored.width, self._orientation)
        if self._colours.samples > 1:
            sizes[stored.sample_axis] = self._colours.samples
        alpha = self._colours.alpha and stored.sample_axis == "S"
        shape, axes = tuple(sizes.values()), "".join(sizes)
        return Layout(shape, axes, stored.dtype, "tiff", alpha, stored.metadata)

    def _read_page(self, number: int) -> np.ndarray:
        """As `(separate samples, depth, H, W, interleaved samples)`."""
        page, offset = self._page, self._structure.offset
        if offset is None:
            stored = self._structure.pages[number]
            if not stored.dataoffsets or len(stored.dataoffsets) < np.prod(page.chunked):
                raise ValueError(f"the pixels of page {number + 1} are missing")
            return stored.asarray(maxworkers=1).reshape(page.shaped)
        # Past 4 GB, ImageJ describes only the first page and lets the others follow it.
        self._file.filehandle.seek(offset + number * page.nbytes)
        read = partial(self._file.filehandle.read_array, self._file.byteorder + page.dtype.char)
        return read(page.size).reshape(page.shaped)

    def _map_all(self) -> np.ndarray:
        _, shape, _, offset = self._structure
        dtype = self._file.byteorder + self._page.dtype.char
        return np.memmap(self._file.filehandle.path, dtype, "r", offset or 0, shape)

    def _decode_all(self) -> np.ndarray:
        pages = [self._read_page(number) for number in range(len(self._structure.pages))]
        return np.reshape(pages, self._structure.shape)


def open_frames(path: Path, settings: ReadSettings) -> TiffFrames:
    # An OME file may name others that continue it; each of those is an input of its own.
    file = TiffFile(path, _multifile=False)
    try:
        return TiffFrames(file, settings)
    except BaseException:
        file.close()
        raise


def _same_place(axes: str, stored_axes: str) -> bool:
    return all(axes.find(axis) == stored_axes.find(axis) for axis in "YX")
