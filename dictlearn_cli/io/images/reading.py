"""Opening an image of any format, and reading it one plane or volume at a time."""

import math
import threading
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Protocol, Self

import numpy as np

from dictlearn_cli.io.damage import reporting_damage
from dictlearn_cli.io.formats import IMAGE_FORMATS, format_of_contents, listed_formats
from dictlearn_cli.io.images.layout import Layout, Slab
from dictlearn_cli.io.streams import input_name, readable_path
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.files import ReadSettings

# A plane of the largest size may have this many channels; a smaller plane may have more.
SAMPLES_PER_ALLOWED_PIXEL = 4


class FrameReader(Protocol):
    """What the module of each format provides, from `open_frames(path, settings)`."""

    layout: Layout

    def read_frame(self, index: int) -> np.ndarray:
        """One frame, which can be reshaped to `layout.frame_shape`."""

    def close(self) -> None: ...


class ImageSource:
    """An open image. Only its header has been read; threads may share it."""

    def __init__(self, path: Path | str, frames: FrameReader, max_pixels: int) -> None:
        self.path = path
        self.layout = frames.layout
        self._frames = frames
        self._max_pixels = max_pixels
        self._reading = threading.Lock()

    def plane(self, index: int = 0) -> Slab:
        """Plane `index` as `(H, W, C)`, in the image's own sample type. It may be read-only."""
        return self._split_alpha(self._gather(self.layout.frames_of(index))[0])

    def volume(self, index: int = 0) -> Slab:
        """Volume `index` as `(Z, H, W, C)`. A single picture is a volume of depth 1."""
        check_size(self.path, self.layout, self._max_pixels, self.layout.depth)
        return self._split_alpha(self._gather(self.layout.frames_of(index, volume=True)))

    def parts(self, *, volumes: bool = False) -> Iterator[Slab]:
        """Every plane, or every volume, in the order that `write_image` takes them."""
        if volumes:
            return map(self.volume, range(self.layout.volume_count))
        return map(self.plane, range(self.layout.plane_count))

    def close(self) -> None:
        self._frames.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _gather(self, numbers: np.ndarray) -> np.ndarray:
        height, width, samples = shape = self.layout.frame_shape
        with self._reading, reporting_damage(self.path):
            if numbers.size == 1:
                frame = self._frames.read_frame(numbers.item()).reshape(shape)
                return np.ascontiguousarray(frame, self.layout.dtype)[None]
            depth, separate = numbers.shape
            volume = np.empty((depth, height, width, separate, samples), self.layout.dtype)
            for (z, channel), number in np.ndenumerate(numbers):
                volume[z, :, :, channel] = self._frames.read_frame(int(number)).reshape(shape)
            return volume.reshape(depth, height, width, -1)

    def _split_alpha(self, samples: np.ndarray) -> Slab:
        if self.layout.alpha:
            return Slab(np.ascontiguousarray(samples[..., :-1]), samples[..., -1:].copy())
        return Slab(samples)


def open_image(path: Path | str, settings: ReadSettings | None = None) -> ImageSource:
    """Open a file, or `-`, by its contents. Use the result in a `with` statement."""
    settings = settings or ReadSettings()
    format = format_of_contents(path)
    if format not in IMAGE_FORMATS:
        what = f"an {format.upper()} file, not an image" if format == "hdf5" else "not an image"
        raise InputError(f"{input_name(path)}: this is {what}; give {listed_formats('or')}")
    with reporting_damage(path):
        try:
            module = import_module(f"{__package__}.{format}")
            frames: FrameReader = module.open_frames(readable_path(path), settings)
        except InputError as refusal:  # A format's module sees only a copy of standard input.
            raise InputError(f"{input_name(path)}: {refusal}") from None
    try:
        check_size(path, frames.layout, settings.max_pixels, 1)
    except InputError:
        frames.close()
        raise
    return ImageSource(path, frames, settings.max_pixels)


def read_layout(path: Path | str, settings: ReadSettings | None = None) -> Layout:
    """The layout of a file, without its pixels."""
    with open_image(path, settings) as image:
        return image.layout


def check_size(path: Path | str, layout: Layout, max_pixels: int, depth: int) -> None:
    """Refuse, before anything is allocated, `depth` planes that are past the limit."""
    sizes = (depth, layout.height, layout.width)[depth == 1 :]
    pixels = math.prod(sizes)
    needed = max(pixels, math.ceil(pixels * layout.channels / SAMPLES_PER_ALLOWED_PIXEL))
    if needed > max_pixels:
        channels = f" of {layout.channels} channels" * (needed > pixels)
        raise InputError(
            f"{input_name(path)}: {'x'.join(map(str, sizes))} pixels{channels} is past the limit "
            f"of {max_pixels:,}; if that size is right, raise --max-pixels to {needed}"
        )
