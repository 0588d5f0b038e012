"""WebP, always written without loss. The format has no grey, so grey is stored as RGB."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dictlearn_cli.io.images.frames import Writing
from dictlearn_cli.io.images.layout import Layout
from dictlearn_cli.io.images.pillow import PillowFrames, save, to_pillow
from dictlearn_cli.settings.files import ReadSettings


def open_frames(path: Path, settings: ReadSettings) -> PillowFrames:
    return PillowFrames(path, "webp", settings)


def write_frames(
    path: Path, layout: Layout, frames: Iterator[np.ndarray], writing: Writing
) -> None:
    images = [to_pillow(frame).convert("RGBA" if layout.alpha else "RGB") for frame in frames]
    # `exact` keeps the colour under transparent pixels; `method` and `quality` set the effort.
    save(path, layout, images, lossless=True, exact=True, method=1, quality=25)
