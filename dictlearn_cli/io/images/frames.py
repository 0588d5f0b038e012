"""What the module of each format provides, and what it is given.

open_frames(path, settings) -> FrameReader
write_frames(path, layout, frames, writing)
    atomic_output(path), if its output is not simply one file
    list_images(file) -> list[str], if it is a container: the names of the images in a file, or none
        if they are one stack. `open_frames` is then given each as `FILE:/NAME`.
"""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, Protocol

import numpy as np

from dictlearn_cli.io.formats import missing_extra, split_dataset
from dictlearn_cli.io.images.layout import Layout, Region
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.files import ReadSettings, WriteSettings

# Large planes are copied in bands of about this many samples: a round figure, of 4 to 32 MB.
BAND_SAMPLES = 2**22


class FrameReader:
    """An open file. A subclass gives `read_frame`, or `read_region` if it can read less."""

    layout: Layout
    by_region = False  # whether reading a small region takes little memory
    warnings: tuple[str, ...] = ()  # about what the file holds and is not read
    # Whether pixels are decoded from a form that the format's writer does not give back: lossy
    # compression, a palette, fewer than 8 bits, CMYK.
    converted = False

    def read_frame(self, index: int) -> np.ndarray:
        """One frame, which can be reshaped to `layout.frame_shape`."""
        return self.read_region(index, self.layout.whole)

    def read_region(self, index: int, region: Region) -> np.ndarray:
        """A part `(h, w, S)` of a frame. The slices have a start and a stop inside it."""
        return self.read_frame(index).reshape(self.layout.frame_shape)[region]

    def read_mask(self, index: int, region: Region) -> np.ndarray:
        """Which pixels `(h, w, 1)` hold no data, if the metadata has `internal_mask`."""
        raise NotImplementedError

    def read_frames(self, indices: np.ndarray) -> np.ndarray:
        """Many small frames, along a new first axis."""
        return np.stack([self.read_frame(index) for index in indices.tolist()])

    def close(self) -> None:
        pass


class Frame(Protocol):
    """A frame `(H, W, S)` to write: an array, or one on disk. `frame[:]` is always an array.

    It is valid until the next one is asked for. Formats with a `Capacity` only get arrays.
    """

    @property
    def shape(self) -> tuple[Any, ...]: ...
    def __getitem__(self, rows: slice, /) -> np.ndarray: ...


class Writing(NamedTuple):
    """How to write one file."""

    shown: str  # its final name, for messages
    name: str  # the same in lower case; or a suffix, if the name says nothing of the format
    settings: WriteSettings
    provenance: str | None = None
    source: Path | None = None  # what the image was read from, with any `:/NAME`, if in this format
    reading: ReadSettings | None = None  # how it was read
    original: Path | None = None  # the same, if it is a whole file whose encoding is to be kept
    erases: bool = False  # whether things were painted out, which no second picture may show
    one_bit: bool = False  # whether to store only which pixels are above 0


def format_module(format: str) -> ModuleType:
    """The module of a format. It is imported only when a file of its format is met."""
    if advice := missing_extra(format):
        raise InputError(advice)
    return import_module(f"{__package__}.{format}")


def numbered(count: int) -> list[str]:
    """What `list_images` gives for images that are known by their numbers."""
    return [str(number) for number in range(count)] if count > 1 else []


def chosen_image(path: Path, count: int) -> int:
    """The number in `FILE:/NUMBER`, for a file of `count` images. One alone needs no number."""
    part, numbers = split_dataset(path)[1], [f"/{number}" for number in range(count)]
    if part is None and count > 1:
        raise InputError(
            f"it holds {count} images that differ, and one is needed here; "
            f"name one, from FILE:/0 to FILE:/{count - 1}"
        )
    if (part or "/0") not in numbers:
        raise InputError(f"there is no such image; they are numbered from 0 to {count - 1}")
    return numbers.index(part or "/0")


def bands(frame: Frame, multiple: int = 1) -> Iterator[tuple[slice, np.ndarray]]:
    """The rows of each band of a frame, and its pixels. Heights are a multiple of `multiple`."""
    height, width, samples = frame.shape
    step = max(1, BAND_SAMPLES // (width * samples * multiple)) * multiple
    for top in range(0, height, step):
        rows = slice(top, min(top + step, height))
        yield rows, frame[rows]
