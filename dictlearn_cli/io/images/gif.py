"""GIF. A frame is exact if it has at most 256 colours, and is otherwise reduced to that many."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from dictlearn_cli.io.images.frames import Writing
from dictlearn_cli.io.images.layout import Layout
from dictlearn_cli.io.images.pillow import PillowFrames, save, to_pillow
from dictlearn_cli.settings.files import ReadSettings


def open_frames(path: Path, settings: ReadSettings) -> PillowFrames:
    _check_complete(path.read_bytes())
    return PillowFrames(path, "gif", settings)


def write_frames(
    path: Path, layout: Layout, frames: Iterator[np.ndarray], writing: Writing
) -> None:
    images = [_indexed(frame, layout.alpha) for frame in frames]
    # Disposal 2 clears each frame, so that it does not show through the next one's holes.
    save(path, layout, images, disposal=2 if layout.alpha else 1, optimize=False)


def _check_complete(file: bytes) -> None:
    """Pillow takes the frames before any damage for all there are. Follow the blocks to the end."""

    def after_palette(flags_at: int, start: int) -> int:
        flags = file[flags_at]
        return start + (6 << (flags & 7) if flags & 0x80 else 0)

    try:
        position = after_palette(10, 13)
        while (kind := file[position : position + 1]) != b";":
            if kind == b",":  # A frame: its place, its palette, and the size of its codes.
                position = after_palette(position + 9, position + 10) + 1
            elif kind == b"!":
                position += 2
            else:  # Some programs leave a stray byte between blocks.
                position += 1
                if position >= len(file):
                    raise IndexError
                continue
            while length := file[position]:
                position += length + 1
            if (position := position + 1) == len(file):  # Others leave out the last byte.
                return
    except IndexError:
        raise ValueError("the file is cut short") from None


def _indexed(frame: np.ndarray, alpha: bool) -> Image.Image:
    if frame.shape[2] == 1:
        return to_pillow(frame)
    picture = to_pillow(frame).convert("RGB")
    visible = frame[..., -1] >= 128 if alpha else np.ones(frame.shape[:2], bool)
    room = 256 - alpha
    packed = np.asarray(picture.convert("RGBX")).view("<u4")[..., 0]
    if len(np.unique(packed[visible])) > room:
        packed = np.asarray(picture.quantize(room).convert("RGB").convert("RGBX"))
        packed = packed.view("<u4")[..., 0]
    colours = np.unique(packed[visible])
    indices = np.where(visible, np.searchsorted(colours, packed), len(colours))
    palette = np.concatenate([colours, packed[~visible][:1]]).view(np.uint8).reshape(-1, 4)
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(palette[:, :3].tobytes().ljust(768, b"\0"))
    if alpha:
        image.info["transparency"] = len(colours)
    return image
