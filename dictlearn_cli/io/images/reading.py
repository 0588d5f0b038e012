"""Opening an image of any format, and reading it by plane or region."""

import math
import threading
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from dictlearn_cli.io.damage import reporting_damage
from dictlearn_cli.io.formats import (
    IMAGE_FORMATS,
    format_of_contents,
    listed_formats,
    split_dataset,
)
from dictlearn_cli.io.images.frames import FrameReader, format_module
from dictlearn_cli.io.images.layout import Layout, Raster, Region, region_shape
from dictlearn_cli.io.images.previews import without_previews
from dictlearn_cli.io.streams import input_name, readable_path
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.files import MAX_PIXELS, MAX_PIXELS_BY_REGION, ReadSettings
from dictlearn_cli.settings.warning import warn

# A plane of the largest size may have this many channels; a smaller plane may have more. It is
# that of RGBA.
SAMPLES_PER_ALLOWED_PIXEL = 4


class ImageSource:
    """An open image. Only its header has been read; threads may share it.

    Any image can be read by region. With `by_region`, that takes memory for the region alone;
    without, the whole plane is decoded, and kept until another is asked for.
    """

    def __init__(self, path: Path | str, frames: FrameReader, settings: ReadSettings) -> None:
        self.path = path
        self.layout = replace(frames.layout, metadata=without_previews(frames.layout.metadata))
        self.by_region = frames.by_region
        self.converted = frames.converted
        self.settings = settings
        self._frames = frames
        self._max_pixels = settings.max_pixels
        self._reading = threading.RLock()
        self._kept: dict[bytes, np.ndarray] = {}

    def plane(self, index: int = 0, region: Region | None = None) -> Raster:
        """Plane `index` as `(H, W, C)`, in the image's own sample type. It may be read-only."""
        return self._split_alpha(self._read(self.layout.frames_of(index), region))

    def planes(self, indices: np.ndarray) -> Raster:
        """Many small planes in one read, as `(n, H, W, C)`."""
        numbers, (height, width, samples) = self.layout.frames_of(indices), self.layout.frame_shape
        _check_pixels(self.path, (1, height, width), self.layout.channels, self._max_pixels)
        with self._reading, reporting_damage(self.path):
            frames = self._frames.read_frames(numbers.ravel())
        frames = np.moveaxis(frames.reshape(*numbers.shape, height, width, samples), 1, 3)
        planes = np.ascontiguousarray(frames, self.layout.dtype)
        return self._split_alpha(planes.reshape(len(numbers), height, width, -1))

    def frame(self, number: int, region: Region | None = None) -> np.ndarray:
        """A frame `(H, W, S)` as the file orders them, with its alpha."""
        return self._read(np.array([number]), region)

    def mask(self, index: int, region: Region | None = None) -> np.ndarray:
        """Which pixels `(H, W, 1 or C)` of a plane its `internal_mask` marks as without data."""
        numbers = self.layout.frames_of(index).tolist()
        return np.dstack([self.frame_mask(number, region) for number in numbers])

    def frame_mask(self, number: int, region: Region | None = None) -> np.ndarray:
        with self._reading, reporting_damage(self.path):
            return self._frames.read_mask(number, self.layout.clip(region))

    def rasters(self) -> Iterator[Raster]:
        """Every plane, in the order that `write_image` takes them."""
        return map(self.plane, range(self.layout.plane_count))

    def close(self) -> None:
        self._frames.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _read(self, numbers: np.ndarray, region: Region | None) -> np.ndarray:
        region = self.layout.clip(region)
        with self._reading, reporting_damage(self.path):
            if self.by_region or region == self.layout.whole:
                return self._gather(numbers, region)
            if (key := numbers.tobytes()) not in self._kept:
                self._kept.clear()
                self._kept[key] = self._gather(numbers, self.layout.whole)
            return self._kept[key][region].copy()

    def _gather(self, numbers: np.ndarray, region: Region) -> np.ndarray:
        """The frames side by side along the last axis."""
        size, dtype = region_shape(region), self.layout.dtype
        _check_pixels(self.path, (1, *size), self.layout.channels, self._max_pixels)
        if numbers.size == 1:
            return np.ascontiguousarray(self._frames.read_region(numbers.item(), region), dtype)
        plane = np.empty((*size, len(numbers), self.layout.frame_shape[2]), dtype)
        for channel, number in enumerate(numbers.tolist()):
            plane[:, :, channel] = self._frames.read_region(number, region)
        return plane.reshape(*size, -1)

    def _split_alpha(self, samples: np.ndarray) -> Raster:
        if self.layout.alpha:
            return Raster(np.ascontiguousarray(samples[..., :-1]), samples[..., -1:].copy())
        return Raster(samples)


def open_image(path: Path | str, settings: ReadSettings | None = None) -> ImageSource:
    """Open a file, or `-`, by its contents. Use the result in a `with` statement."""
    settings = settings or ReadSettings()
    format = format_of_contents(path)
    if format == "hdf5":
        raise InputError(
            f"{input_name(path)}: this is an HDF5 file, not an image; for an image in it, "
            f"name the dataset, as in {Path(path).stem}.h5:/path"
        )
    if format not in IMAGE_FORMATS:
        raise InputError(f"{input_name(path)}: this is not an image; give {listed_formats('or')}")
    part, its = split_dataset(path)[1], IMAGE_FORMATS[format]
    if part and not (its.container or format == "hdf5_dataset"):
        raise InputError(f"{path}: the file is one image; leave out :{part}")
    readable = Path(path) if part else readable_path(path)
    with reporting_damage(path):
        try:
            frames: FrameReader = format_module(format).open_frames(readable, settings)
        except InputError as refusal:  # A format's module sees only a copy of standard input.
            raise InputError(f"{input_name(path)}: {refusal}") from None
    for warning in frames.warnings:
        warn(warning, input_name(path))
    limit = settings.max_pixels
    if frames.by_region and limit >= MAX_PIXELS:
        limit = max(limit, MAX_PIXELS_BY_REGION)
    try:
        check_size(path, frames.layout, limit, 1)
    except InputError:
        frames.close()
        raise
    return ImageSource(path, frames, settings)


def read_layout(path: Path | str, settings: ReadSettings | None = None) -> Layout:
    """The layout of a file, without its pixels."""
    with open_image(path, settings) as image:
        return image.layout


def check_size(path: Path | str, layout: Layout, max_pixels: int, depth: int) -> None:
    """Refuse, before anything is allocated, `depth` planes that are past the limit."""
    _check_pixels(path, (depth, layout.height, layout.width), layout.channels, max_pixels)


def _check_pixels(path: Path | str, shape: tuple[int, ...], channels: int, max_pixels: int) -> None:
    sizes = shape[shape[0] == 1 :]
    pixels = math.prod(sizes)
    needed = max(pixels, math.ceil(pixels * channels / SAMPLES_PER_ALLOWED_PIXEL))
    if needed > max_pixels:
        each = f" of {channels} channels" * (needed > pixels)
        raise InputError(
            f"{input_name(path)}: {'x'.join(map(str, sizes))} pixels{each} is past the limit "
            f"of {max_pixels:,}; if that size is right, raise --max-pixels to {needed}"
        )
