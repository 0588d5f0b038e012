"""JPEG, written at high quality and with colour at full resolution."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dictlearn_cli.io.images.frames import Writing
from dictlearn_cli.io.images.layout import Layout
from dictlearn_cli.io.images.pillow import PillowFrames, save, to_pillow
from dictlearn_cli.settings.files import JPEG_QUALITY, ReadSettings


def open_frames(path: Path, settings: ReadSettings) -> PillowFrames:
    return PillowFrames(path, "jpeg", settings)


def write_frames(
    path: Path, layout: Layout, frames: Iterator[np.ndarray], writing: Writing
) -> None:
    quality = writing.jpeg_quality or JPEG_QUALITY
    save(path, layout, [to_pillow(frame) for frame in frames], quality=quality, subsampling=0)
