"""Reading a TIFF by frame or region."""

import logging
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import TiffFile

from dictlearn_cli.io.images.arrays import ArrayFrames, choose_axes
from dictlearn_cli.io.images.frames import FrameReader
from dictlearn_cli.io.images.layout import Layout, Region
from dictlearn_cli.io.images.orientation import (
    ORIENTATION_TAG,
    mark_upright,
    stored_region,
    upright,
    upright_size,
)
from dictlearn_cli.io.images.tiff.colours import Colours
from dictlearn_cli.io.images.tiff.pages import PageReader
from dictlearn_cli.io.images.tiff.structure import find_structure
from dictlearn_cli.io.images.tiff.tags import read_metadata
from dictlearn_cli.settings.files import ReadSettings

UNKNOWN_AXES = frozenset("QI")
# Past this size, the links between the pages of an old ScanImage file overflow.
SCANIMAGE_LINKED_BYTES = 2**31

# Damage that loses pixels is raised as an error; tifffile's other remarks are not for users.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class TiffFrames(FrameReader):
    def __init__(self, file: TiffFile, settings: ReadSettings) -> None:
        self._file = file
        self._structure = structure = find_structure(file)
        self.warnings = structure.warnings
        self._page = page = structure.pages[0].keyframe
        scientific = file.is_imagej or file.is_ome or file.is_lsm or file.is_stk
        self._colours = colours = Colours(page, intensities=scientific)
        self._pages = PageReader(file, page)
        self._orientation = 1
        self._array: ArrayFrames | None = None

        metadata = read_metadata(file, page, colours) | structure.metadata
        if (structure.dialect and len(structure.shape) > len(page.shape)) or file.is_lsm:
            metadata["tiff"]["shaped"] = {}
        # A slide is never copied whole, since its label may name a patient.
        usual = colours.unchanged and "lossy" not in metadata
        self.converted = not (usual or scientific or file.is_svs)
        metadata |= {"bilevel": True} if (page.bitspersample, colours.samples) == (1, 1) else {}
        axes = self._choose_axes(settings.axes, metadata)
        stored = Layout(structure.shape, axes, colours.dtype, "tiff", metadata=metadata)
        separate, _, height, width, interleaved = page.shaped
        in_place = _same_place(axes, structure.axes)
        # LSM keeps the channels as the samples of a page, and tifffile any three or four planes.
        self._frame_a_sample = separate > 1 and stored.frame_shape == (height, width, 1)
        self.by_region = self._pages.by_region
        if in_place and stored.frame_shape == (height, width, separate * interleaved):
            self._orientation = int(page.tags.valueof(ORIENTATION_TAG, 1))
            mark_upright(metadata, self._orientation)
            self.layout = self._as_shown(stored)
            return
        metadata["tiff"] = {"compression": metadata["tiff"]["compression"], "shaped": {}}
        self.layout = stored
        if not (in_place and self._frame_a_sample):  # Planes cut across the pages.
            load = cache(self._decode_all) if structure.offset is None else self._map_all
            self._array, self.by_region = ArrayFrames(stored, load), structure.offset is not None

    def read_region(self, index: int, region: Region) -> np.ndarray:
        if self._array is not None:
            return self._array.read_region(index, region)
        separate, depth, height, width, _ = self._page.shaped
        if self._frame_a_sample:
            number, place = divmod(index, separate * depth)
            return self._read(number, place // depth, place % depth, region)
        number, z = divmod(index, depth)
        region = stored_region(region, (height, width), self._orientation)
        samples = [self._read(number, sample, z, region) for sample in range(separate)]
        page = self._structure.pages[number] if self._colours.palette else self._page
        frame = self._colours.shown(np.dstack(samples) if separate > 1 else samples[0], page)
        return upright(frame, self._orientation)

    def close(self) -> None:
        self._file.close()

    def _choose_axes(self, given: str | None, metadata: dict[str, Any]) -> str:
        """The file decides where it names its axes; else the user; else a guess."""
        shape, axes = self._structure.shape, self._structure.axes
        shaped = metadata["tiff"].get("shaped")
        named = "imagej" in metadata or "ome" in metadata or "axes" in (shaped or {})
        unknown = UNKNOWN_AXES.intersection(axes)
        # tifffile stores any array of 3 or 4 planes as planar colour.
        doubtful = unknown or (axes.endswith("SYX") and len(given or "") == len(axes))
        if given and doubtful and not named and (self._colours.unchanged or given.endswith("YX")):
            metadata["tiff"]["shaped"] = shaped or {}
            return choose_axes(shape, given)
        if shaped is not None and not named and axes.endswith("SYX") and self._colours.alpha:
            metadata["guessed_axes"] = True  # And of four, it calls the last one alpha.
            return choose_axes(shape, None)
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

    def _read(self, number: int, sample: int, depth: int, region: Region) -> np.ndarray:
        if (offset := self._structure.offset) is not None:
            # Past 4 GB, ImageJ describes only the first page and lets the others follow it.
            return self._pages.read_raw(offset + number * self._page.nbytes, sample, depth, region)
        page = self._structure.pages[number]
        if page.keyframe.hash == self._page.hash:
            return self._pages.read(page, sample, depth, region)
        if page.keyframe.shaped != self._page.shaped or page.keyframe.dtype != self._page.dtype:
            raise ValueError(f"page {number + 1} is unlike the first")
        return PageReader(self._file, page.keyframe).read(page, sample, depth, region)

    def _map_all(self) -> np.ndarray:
        offset, shape = self._structure.offset or 0, self._structure.shape
        dtype = self._file.byteorder + self._page.dtype.char
        return np.memmap(self._file.filehandle.path, dtype, "r", offset, shape)

    def _decode_all(self) -> np.ndarray:
        separate, depth, height, width, _ = self._page.shaped
        indices = np.ndindex(len(self._structure.pages), separate, depth)
        whole = slice(0, height), slice(0, width)
        frames = [self._read(number, sample, z, whole) for number, sample, z in indices]
        return np.reshape(frames, self._structure.shape)


def open_frames(path: Path, settings: ReadSettings) -> TiffFrames:
    file = TiffFile(path, is_mmstack=False)  # tifffile would open the other files of the set.
    try:
        if (
            file.is_scanimage
            and not file.is_bigtiff
            and file.filehandle.size < SCANIMAGE_LINKED_BYTES
        ):
            file.close()  # tifffile works out where the pages should be, and misses the last.
            file = TiffFile(path, is_scanimage=False)
        return TiffFrames(file, settings)
    except BaseException:
        file.close()
        raise


def _same_place(axes: str, stored_axes: str) -> bool:
    return all(axes.find(axis) == stored_axes.find(axis) for axis in "YX")
