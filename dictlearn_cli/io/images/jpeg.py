"""JPEG, written at high quality and with colour at full resolution."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dictlearn_cli.io.images.layout import Layout
from dictlearn_cli.io.images.pillow import PillowFrames, save, to_pillow
from dictlearn_cli.settings.files import ReadSettings

QUALITY = 95


def open_frames(path: Path, settings: ReadSettings) -> PillowFrames:
    return PillowFrames(path, "jpeg", settings)


def write_frames(path: Path, layout: Layout, frames: Iterator[np.ndarray], name: str) -> None:
    save(path, layout, [to_pillow(frame) for frame in frames], quality=QUALITY, subsampling=0)
