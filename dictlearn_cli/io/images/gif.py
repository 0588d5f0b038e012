"""GIF. A frame is exact if it has at most 256 colours, and is otherwise reduced to that many.

Where most pixels are as they were read, those keep their colours, and the others take the nearest.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageSequence

from dictlearn_cli.io.images.frames import Writing
from dictlearn_cli.io.images.layout import Layout
from dictlearn_cli.io.images.pillow import PillowFrames, is_local_edit, save, to_pillow
from dictlearn_cli.settings.files import ReadSettings

COLOURS = 256  # the most that a palette holds
HALF_OPAQUE = 128  # A pixel of a GIF is either opaque or transparent.
APPLICATION = b"!\xff\x0b"  # such an extension begins so, and goes on with a name of 8 letters
LOOP_EXTENSIONS = (b"NETSCAPE", b"ANIMEXTS")  # Pillow writes the loop count.


def open_frames(path: Path, settings: ReadSettings) -> PillowFrames:
    contents = path.read_bytes()
    blocks = [
        contents[span] for span in _blocks(contents) if contents.startswith(APPLICATION, span.start)
    ]
    frames = PillowFrames(path, "gif", settings)
    if others := [block for block in blocks if block[3:11] not in LOOP_EXTENSIONS]:
        frames.layout.metadata["gif_extensions"] = [
            [one[3:11].decode("latin-1"), one] for one in others
        ]
    return frames


def write_frames(
    path: Path, layout: Layout, frames: Iterator[np.ndarray], writing: Writing
) -> None:
    if writing.original and layout.channels == 3:
        frames = _in_original_colours(frames, writing.original)
    images = [_indexed(frame, layout.alpha) for frame in frames]
    # Disposal 2 clears each frame, so that it does not show through the next one's holes.
    save(path, layout, images, disposal=2 if layout.alpha else 1, optimize=False)
    if extensions := b"".join(block for _, block in layout.metadata.get("gif_extensions", [])):
        path.write_bytes(b"GIF89a" + path.read_bytes()[6:-1] + extensions + b";")


def end_of_blocks(file: bytes) -> int:
    """Where the trailer is, or belongs."""
    return max(span.stop for span in _blocks(file))


def _blocks(file: bytes) -> Iterator[slice]:
    """The frames and extensions. It raises for a file cut short, which Pillow reads in part."""

    def after_palette(flags_at: int, start: int) -> int:
        flags = file[flags_at]
        return start + (6 << (flags & 7) if flags & 0x80 else 0)

    try:
        position = after_palette(10, 13)
        while (kind := file[position : position + 1]) != b";":
            start = position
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
            yield slice(start, position := position + 1)
            if position == len(file):  # Others leave out the last byte.
                break
    except IndexError:
        raise ValueError("the file is cut short") from None


def _in_original_colours(frames: Iterator[np.ndarray], original: Path) -> Iterator[np.ndarray]:
    """Colours that `inpaint` adds to a full palette would make all the others be chosen anew."""
    from scipy.spatial import KDTree

    with Image.open(original) as image:
        for frame, shown in zip(frames, ImageSequence.Iterator(image), strict=False):
            before = np.asarray(shown.convert("RGB"))
            changed = (frame[..., :3] != before).any(axis=2)
            if is_local_edit(changed) and not to_pillow(frame).getcolors(COLOURS):
                counted = to_pillow(before).getcolors(changed.size) or []
                palette = np.array([colour for _, colour in counted])
                frame = frame.copy()
                frame[changed, :3] = palette[KDTree(palette).query(frame[changed, :3])[1]]
            yield frame


def _indexed(frame: np.ndarray, alpha: bool) -> Image.Image:
    if frame.shape[2] == 1:
        return to_pillow(frame)
    picture = to_pillow(frame).convert("RGB")
    visible = frame[..., -1] >= HALF_OPAQUE if alpha else np.ones(frame.shape[:2], bool)
    room = COLOURS - alpha
    packed = np.asarray(picture.convert("RGBX")).view("<u4")[..., 0]
    if len(np.unique(packed[visible])) > room:
        packed = np.asarray(picture.quantize(room).convert("RGB").convert("RGBX"))
        packed = packed.view("<u4")[..., 0]
    colours = np.unique(packed[visible])
    indices = np.where(visible, np.searchsorted(colours, packed), len(colours))
    palette = np.concatenate([colours, packed[~visible][:1]]).view(np.uint8).reshape(-1, 4)
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(palette[:, :3].tobytes().ljust(3 * COLOURS, b"\0"))
    if alpha:
        image.info["transparency"] = len(colours)
    return image
