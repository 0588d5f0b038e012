"""BMP."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dictlearn_cli.io.images.frames import Writing
from dictlearn_cli.io.images.layout import Layout
from dictlearn_cli.io.images.pillow import PillowFrames, save, to_pillow
from dictlearn_cli.settings.files import ReadSettings


def open_frames(path: Path, settings: ReadSettings) -> PillowFrames:
    return PillowFrames(path, "bmp", settings)


def write_frames(
    path: Path, layout: Layout, frames: Iterator[np.ndarray], writing: Writing
) -> None:
    images = [to_pillow(frame, writing.one_bit) for frame in frames]
    if layout.alpha:  # Pillow writes a header in which readers ignore the fourth sample.
        import imagecodecs

        path.write_bytes(imagecodecs.bmp_encode(np.asarray(images[0].convert("RGBA"))))
    else:
        save(path, layout, images)
