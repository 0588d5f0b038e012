"""Reading a TIFF by frame or region."""

import json
import logging
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import TiffFile

from dictlearn_cli.io.formats import split_dataset
from dictlearn_cli.io.images.arrays import ArrayFrames, choose_axes
from dictlearn_cli.io.images.directories import ASCII, Directories, Tag
from dictlearn_cli.io.images.frames import FrameReader, chosen_image, numbered
from dictlearn_cli.io.images.layout import Layout, Region, region_shape
from dictlearn_cli.io.images.losses import name_as_lost
from dictlearn_cli.io.images.orientation import mark_upright, stored_region, upright, upright_size
from dictlearn_cli.io.images.tiff.colours import JPEG, Colours, holds_intensities
from dictlearn_cli.io.images.tiff.internal_masks import masks_of
from dictlearn_cli.io.images.tiff.links import take_tags
from dictlearn_cli.io.images.tiff.page_tags import DESCRIPTION, page_metadata, series_notes
from dictlearn_cli.io.images.tiff.pages import PageReader, orientation_of
from dictlearn_cli.io.images.tiff.structure import Structure, find_images, with_levels
from dictlearn_cli.io.images.tiff.tags import left_out, read_metadata
from dictlearn_cli.settings.files import ReadSettings

UNKNOWN_AXES = frozenset("QI")
DISPLAY_TAGS = (262, 320)  # photometric and palette, which intensities are not read through
# Past this size, the links between the pages of an old ScanImage file overflow.
SCANIMAGE_LINKED_BYTES = 2**31

# Damage that loses pixels is raised as an error; tifffile's other remarks are not for users.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class TiffFrames(FrameReader):
    """One image of a file. Each page is read by its own photometric and orientation tags."""

    def __init__(self, file: TiffFile, structure: Structure, settings: ReadSettings) -> None:
        self._file, self._structure = file, structure
        self._directories = Directories(file.filehandle)  # type: ignore[arg-type]
        self.warnings = structure.warnings
        self._page = page = structure.pages[0].keyframe
        self._colours = colours = self._colours_of(page)
        self._pages = PageReader(file, page)
        self._array: ArrayFrames | None = None

        keys = [one.keyframe for one in structure.pages] if structure.varied else [page]
        self._unchanged = all(self._colours_of(key).unchanged for key in keys)
        usual = self._unchanged and not any(key.compression in JPEG for key in keys)
        # A slide is never copied whole, since its label may name a patient.
        self.converted = not (usual or holds_intensities(file) or file.is_svs)
        metadata = read_metadata(file, page, colours) | structure.metadata
        if (structure.dialect and len(structure.shape) > len(page.shape)) or file.is_lsm:
            metadata["tiff"]["shaped"] = {}
        axes = self._choose_axes(settings.axes, metadata)
        stored = Layout(structure.shape, axes, colours.dtype, "tiff", metadata=metadata)
        separate, _, height, width, interleaved = page.shaped
        in_place = _same_place(axes, structure.axes)
        # LSM keeps the channels as the samples of a page, and tifffile any three or four planes.
        self._frame_a_sample = separate > 1 and stored.frame_shape == (height, width, 1)
        self._frame_a_page = in_place and stored.frame_shape == (
            height,
            width,
            separate * interleaved,
        )
        self.by_region = self._pages.by_region
        if self._frame_a_page:
            mark_upright(metadata, orientation_of(page))
            self.layout = self._as_shown(stored)
        else:
            metadata["tiff"] = {"compression": metadata["tiff"]["compression"], "shaped": {}}
            self.layout = stored
        if not (self._frame_a_page or (in_place and self._frame_a_sample)):
            # Planes cut across the pages.
            load = cache(self._decode_all) if structure.offset is None else self._map_all
            self._array, self.by_region = ArrayFrames(stored, load), structure.offset is not None

        own = self.page_metadata(0)
        metadata |= own | {"tiff": metadata["tiff"] | own["tiff"]}
        self._masks = masks_of(file, structure.pages, metadata)
        if self._masks and self._array:
            name_as_lost(metadata, "internal mask")
        elif self._masks:
            metadata["internal_mask"] = True
        name_as_lost(metadata, *left_out(file, page))

    @property
    def page_count(self) -> int:
        """Of the pages that have tags. Past 4 GB, ImageJ describes only the first."""
        return len(self._structure.pages)

    def page_metadata(self, number: int) -> dict[str, Any]:
        """What the tags of one page say."""
        page = self._structure.pages[number]
        # The later pages of a large, old ScanImage file have no offsets that can be found.
        entries = self._directories.entries(page.offset) if page.offset else []
        orientation = orientation_of(page.keyframe) if self._frame_a_page else 1
        metadata = page_metadata(self._directories, entries, orientation)
        if "icc" in metadata and self._colours_of(page.keyframe).inks:
            del metadata["icc"]  # It has been applied.
        # A series that became part of a stack keeps its notes, but no longer has that shape.
        if number and page is page.keyframe and (notes := series_notes(page.shaped_description)):
            text = json.dumps(notes).encode() + b"\0"
            metadata["tiff"]["tags"].append(Tag(DESCRIPTION, ASCII, len(text), text))
        if holds_intensities(self._file) and self._page.samplesperpixel == 1 and number:
            shown_by = [one for one in entries if one.code in DISPLAY_TAGS]
            metadata["tiff"]["display"] = take_tags(self._directories, shown_by, [])
        return metadata

    def read_region(self, index: int, region: Region) -> np.ndarray:
        if self._array is not None:
            return self._array.read_region(index, region)
        number, place = divmod(index, self._frames_per_page)
        if self._frame_a_sample:
            sample, depth = divmod(place, self._page.imagedepth)
            return self._read(number, sample, depth, region)
        key = self._key_of(number)
        separate, _, height, width, _ = key.shaped
        region = stored_region(region, (height, width), orientation_of(key))
        samples = [self._read(number, sample, place, region) for sample in range(separate)]
        frame = self._colours_of(key).shown(np.dstack(samples) if separate > 1 else samples[0])
        return upright(frame, orientation_of(key))

    def read_mask(self, index: int, region: Region) -> np.ndarray:
        number = index // self._frames_per_page
        if (mask := self._masks.get(number)) is None:
            return np.zeros((*region_shape(region), 1), bool)
        orientation = orientation_of(self._key_of(number)) if self._frame_a_page else 1
        region = stored_region(region, (mask.imagelength, mask.imagewidth), orientation)
        return upright(PageReader(self._file, mask).read(mask, 0, 0, region) == 0, orientation)

    def close(self) -> None:
        self._file.close()

    @property
    def _frames_per_page(self) -> int:
        separate, depth, *_ = self._page.shaped
        return depth * (separate if self._frame_a_sample else 1)

    def _key_of(self, number: int) -> Any:
        """The page whose tags say how to read this one."""
        contiguous = self._structure.offset is not None
        return self._page if contiguous else self._structure.pages[number].keyframe

    def _colours_of(self, page: Any) -> Colours:
        intensities, in_colour = holds_intensities(self._file), self._structure.in_colour
        return Colours(page, intensities=intensities, in_colour=in_colour)

    def _choose_axes(self, given: str | None, metadata: dict[str, Any]) -> str:
        """The file decides where it names its axes; else the user; else a guess."""
        shape, axes = self._structure.shape, self._structure.axes
        shaped = metadata["tiff"].get("shaped")
        named = "imagej" in metadata or "ome" in metadata or "axes" in (shaped or {})
        unknown = UNKNOWN_AXES.intersection(axes)
        # tifffile stores any array of 3 or 4 planes as planar colour.
        doubtful = unknown or (axes.endswith("SYX") and len(given or "") == len(axes))
        if given and doubtful and not named and (self._unchanged or given.endswith("YX")):
            metadata["tiff"]["shaped"] = shaped or {}
            return choose_axes(shape, given)
        if shaped is not None and not named and axes.endswith("SYX") and self._colours.alpha:
            metadata["guessed_axes"] = True  # And of four, it calls the last one alpha.
            return choose_axes(shape, None)
        if not unknown or (named and axes.count("Q") < 2):
            return axes
        metadata["guessed_axes"] = True
        if shaped is not None and "S" not in axes and self._unchanged and len(shape) <= 5:
            return choose_axes(shape, None)
        spare = (letter for letter in "ZTRABDEFG" if letter not in axes)
        return "".join(next(spare) if axis in unknown else axis for axis in axes[::-1])[::-1]

    def _as_shown(self, stored: Layout) -> Layout:
        sizes = dict(zip(stored.axes, stored.shape, strict=True))
        sizes["Y"], sizes["X"] = upright_size(
            stored.height, stored.width, orientation_of(self._page)
        )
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
        same = (page.keyframe.shaped, page.keyframe.dtype) == (self._page.shaped, self._page.dtype)
        if not (same or (self._structure.varied and self._frame_a_page)):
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


def list_images(path: Path) -> list[str]:
    with _open(path) as file:
        return numbered(len(find_images(file)))


def open_frames(path: Path, settings: ReadSettings) -> TiffFrames:
    file = _open(split_dataset(path)[0])
    try:
        images = find_images(file)
        structure = images[chosen_image(path, len(images))]()
        return TiffFrames(file, with_levels(file, structure), settings)
    except BaseException:
        file.close()
        raise


def _open(path: Path) -> TiffFile:
    file = TiffFile(path, is_mmstack=False)  # tifffile would open the other files of the set.
    if file.is_scanimage and not file.is_bigtiff and file.filehandle.size < SCANIMAGE_LINKED_BYTES:
        file.close()  # tifffile works out where the pages should be, and misses the last.
        return TiffFile(path, is_scanimage=False)
    return file


def _same_place(axes: str, stored_axes: str) -> bool:
    return all(axes.find(axis) == stored_axes.find(axis) for axis in "YX")
