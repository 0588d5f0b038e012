"""Numbered files as the frames of one stack."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from dictlearn_cli.io.images.frames import FrameReader
from dictlearn_cli.io.images.layout import Layout, Region
from dictlearn_cli.io.images.reading import ImageSource, open_image
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.files import ReadSettings

# What stays true of the whole when it is true of the first file.
SHARED_METADATA = (
    "icc",
    "dpi",
    "white",
    "premultiplied",
    "nodata",
    "calibration",
    "channel_names",
    "internal_mask",
)


def open_sequence(paths: Sequence[Path | str], settings: ReadSettings | None = None) -> ImageSource:
    """The files, in the order given, along a new first axis: T, or R if they have times already.

    If each holds n planes, plane i is in file i // n. Only one file is open at a time, and one
    that is unlike the first is refused when it is read.
    """
    settings = settings or ReadSettings()
    return ImageSource(paths[0], _Files(paths, settings), settings)


class _Files(FrameReader):
    def __init__(self, paths: Sequence[Path | str], settings: ReadSettings) -> None:
        self._paths, self._settings = paths, settings
        self._number, self._image = 0, open_image(paths[0], settings)
        self._first = first = self._image.layout
        self.by_region = self._image.by_region
        sizes = {
            axis: first.size(axis) for axis in first.axes if (axis, first.size(axis)) != ("T", 1)
        }
        axis = next(letter for letter in "TRQ" if letter not in sizes)
        metadata = {key: first.metadata[key] for key in SHARED_METADATA if key in first.metadata}
        self.layout = replace(
            first,
            shape=(len(paths), *sizes.values()),
            axes=axis + "".join(sizes),
            metadata=metadata | {"colour": first.colour},
        )

    def read_region(self, index: int, region: Region) -> np.ndarray:
        number, frame = divmod(index, self._first.frame_count)
        return self._file(number).frame(frame, region)

    def read_mask(self, index: int, region: Region) -> np.ndarray:
        number, frame = divmod(index, self._first.frame_count)
        return self._file(number).frame_mask(frame, region)

    def _file(self, number: int) -> ImageSource:
        if number != self._number:
            image = open_image(self._paths[number], self._settings)
            if (kind := _kind(image.layout)) != _kind(self._first):
                image.close()
                raise InputError(
                    f"{image.path}: it is {kind}, unlike {self._paths[0]}, so "
                    "they are not one sequence; move it away, or leave sequence out"
                )
            self._image.close()
            self._number, self._image = number, image
        return self._image

    def close(self) -> None:
        self._image.close()


def _kind(layout: Layout) -> str:
    """All that the frames must have in common."""
    nodata = "" if layout.nodata is None else f", with nodata {layout.nodata}"
    return layout.describe() + nodata + ", with a mask" * ("internal_mask" in layout.metadata)
