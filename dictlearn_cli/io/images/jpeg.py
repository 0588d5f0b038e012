"""JPEG (ITU-T T.81), which is never quantised more coarsely than it was when it was read.

A picture is written with colour at full resolution, and each quantisation step is the finer of the
input's and that of quality 95. After a local edit it keeps the input's grid of blocks, and each
step divides the input's: a block that was not touched then has its old DCT coefficients again.
"""

import io
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, JpegImagePlugin

from dictlearn_cli.io.images.frames import Writing
from dictlearn_cli.io.images.jpeg_segments import has_other_views, read_segments, with_segments
from dictlearn_cli.io.images.layout import Layout
from dictlearn_cli.io.images.orientation import as_stored, restore_orientation
from dictlearn_cli.io.images.pillow import PillowFrames, is_local_edit, save, to_pillow
from dictlearn_cli.io.images.samples import convert_samples
from dictlearn_cli.io.stored_provenance import provenance_line
from dictlearn_cli.settings.files import JPEG_QUALITY, ReadSettings
from dictlearn_cli.settings.warning import warn

# A segment holds 65,533 bytes, some of which say what it is.
MAX_BYTES = {"exif": 65_527, "xmp": 65_504, "comment": 65_533}
# They may refer to places in the stored picture, which is therefore not turned upright.
BOUND_TO_STORED_PIXELS = ("jpeg_attachments", "jpeg_segments", "photoshop")
START_OF_SCAN, END = b"\xff\xda", b"\xff\xd9"
# The axes along which chroma has half the resolution, by Pillow's code for 4:4:4, 4:2:2 and 4:2:0.
HALVED_AXES = {0: (), 1: (1,), 2: (0, 1)}


class JpegFrames(PillowFrames):
    @classmethod
    def read_metadata(cls, image: Any) -> dict[str, Any]:
        metadata = super().read_metadata(image)
        metadata["lossy"] = True
        metadata["quantisation"] = _steps_of(image).tolist()
        return metadata


def open_frames(path: Path, settings: ReadSettings) -> JpegFrames:
    contents = path.read_bytes()
    # The decoder notices a file that ends early, but makes a picture out of zeros.
    if contents.endswith(bytes(16)) and END not in contents[contents.rfind(START_OF_SCAN) :]:
        raise ValueError("the end of the file is all zeros")
    frames = JpegFrames(path, "jpeg", settings)
    metadata = frames.layout.metadata
    metadata.update(read_segments(contents, metadata.get("xmp", b"")))
    if has_other_views(metadata):
        frames.warnings = ("only the first of its views is processed; split it, as with exiftool",)
    return frames


def write_frames(
    path: Path, layout: Layout, frames: Iterator[np.ndarray], writing: Writing
) -> None:
    (frame,) = frames
    image, metadata = to_pillow(frame), dict(layout.metadata)
    quality = writing.settings.jpeg_quality
    options: dict[str, Any] = {"subsampling": 0, "quality": quality or JPEG_QUALITY}
    if not quality and "quantisation" in metadata:
        steps = np.minimum(_default_steps(), metadata["quantisation"])
        options = {"subsampling": 0, "qtables": steps.tolist()}
    orientation, aligned = metadata.get("turned_from", 1), None
    if writing.original:
        with Image.open(writing.original) as original:
            aligned = _aligned_with(original, as_stored(frame, orientation))
    if aligned or (writing.source and any(map(metadata.get, BOUND_TO_STORED_PIXELS))):
        image, options = aligned or (to_pillow(as_stored(frame, orientation)), options)
        restore_orientation(metadata, orientation)
    for key, limit in MAX_BYTES.items():
        if len(metadata.get(key, b"")) > limit:
            del metadata[key]
            warn(
                f"its {key.upper()} is too long for a JPEG, and is left out; "
                "a .png or .tif would keep it",
                writing.shown,
                kind="metadata too long",
            )
    save(path, replace(layout, metadata=metadata), [image], **options)
    comment_bytes = 4 + len(provenance_line(writing.provenance))
    path.write_bytes(with_segments(path.read_bytes(), metadata, comment_bytes))


def _steps_of(image: Any) -> np.ndarray:
    """The 64 quantisation steps of luma, and those of chroma: the finest, if there are several."""
    tables = np.array([image.quantization[table] for *_, table in image.layer])
    if len(tables) == 3 and _is_ycbcr(image):
        return np.array([tables[0], tables[1:].min(axis=0)])
    return np.array([tables.min(axis=0)] * 2)


def _is_ycbcr(image: Any) -> bool:
    """Adobe's marker can say that red, green and blue are stored as they are."""
    return image.mode == "RGB" and image.info.get("adobe_transform") != 0


@cache
def _default_steps() -> np.ndarray:
    Image.new("RGB", (1, 1)).save(sample := io.BytesIO(), "JPEG", quality=JPEG_QUALITY)
    return _steps_of(Image.open(sample))


def _aligned_with(original: Any, frame: np.ndarray) -> tuple[Image.Image, dict[str, Any]] | None:
    """After a local edit: the picture, and Pillow's options for its blocks. Otherwise None."""
    image, grey = to_pillow(frame), original.mode == "L"
    changed = np.asarray(
        (np.atleast_3d(np.asarray(original.convert(image.mode))) != frame).any(axis=2)
    )
    if not is_local_edit(changed):
        return None
    subsampling = 0 if grey else JpegImagePlugin.get_sampling(original)
    if not grey and not (_is_ycbcr(original) and subsampling in HALVED_AXES):
        return image, {"subsampling": 0, "quality": 100}  # Pillow cannot match it.
    if not grey:
        # Untouched pixels skip the way through RGB, which rounds and clips them.
        with Image.open(original.filename) as decoded:
            decoded.draft("YCbCr", None)
            image = Image.composite(image.convert("YCbCr"), decoded, Image.fromarray(changed))
        luma, *chroma = image.split()
        chroma = [_before_upsampling(plane, HALVED_AXES[subsampling]) for plane in chroma]
        image = Image.merge("YCbCr", [luma, *chroma])
    steps = _largest_divisors(_steps_of(original), _default_steps())
    return image, {"subsampling": subsampling, "qtables": steps.tolist()}


def _largest_divisors(numbers: np.ndarray, limits: np.ndarray) -> np.ndarray:
    candidates = np.arange(1, limits.max() + 1)[:, None, None]
    return (candidates * ((numbers % candidates == 0) & (candidates <= limits))).max(axis=0)


def _before_upsampling(plane: Image.Image, axes: tuple[int, ...]) -> Image.Image:
    """Chroma whose pairs of pixels average to the stored samples, so that it is not blurred again.

    libjpeg makes the pixels a, b of a sample c from 3/4 of it and 1/4 of a neighbouring sample.
    With z the pixel before a, and d that after b, it follows that c = (3a + 3b - z - d) / 4.
    """
    values = np.asarray(plane, np.float32)
    for axis in axes:
        lines = np.moveaxis(values, axis, 0)
        padded = np.pad(lines, ((1, 1 + len(lines) % 2), (0, 0)), mode="edge")
        samples = (3 * (padded[1:-1:2] + padded[2::2]) - padded[:-2:2] - padded[3::2]) / 4
        values = np.moveaxis(samples.repeat(2, axis=0)[: len(lines)], 0, axis)
    return Image.fromarray(convert_samples(values, "uint8"))
