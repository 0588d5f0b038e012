"""Writing an image from its layout and a stream of planes or volumes."""

import tempfile
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np

from dictlearn_cli.io.atomic import atomic_output
from dictlearn_cli.io.formats import IMAGE_FORMATS, format_of_name, listed_formats
from dictlearn_cli.io.images.layout import Layout, Slab, picture_layout
from dictlearn_cli.io.images.samples import convert_samples
from dictlearn_cli.settings.errors import InputError, SettingsError

FEWEST_LEVELS = 8


def write_image(
    path: Path | str, layout: Layout, parts: Iterable[Slab], dtype: str | None = None
) -> None:
    """Write all the planes or volumes of `layout`, in order, holding one at a time.

    Pixels of any type are in the units of `layout.dtype`; they are rounded and clipped here. The
    format is the one that the name asks for, or the layout's for `-`. A format that cannot hold
    the image is refused before the first part is asked for.
    """
    output = output_layout(path, layout, dtype)
    # An 8-bit format shows the same picture only if white stays white.
    scale = 255 / 65535 if dtype is None and output.dtype != layout.dtype else 1.0
    if layout.metadata.get("premultiplied") and IMAGE_FORMATS[output.format].capacity:
        parts = (_straight(part, _opaque(layout.dtype)) for part in parts)
    if output.dtype != layout.dtype and np.dtype(output.dtype).kind != "f":
        parts = _noticing_lost_levels(parts, path, layout.dtype, output.dtype, scale)
    frames = _in_file_order(_numbered_frames(parts, output, scale, _opaque(layout.dtype)), output)
    module = import_module(f"{__package__}.{output.format}")
    with atomic_output(path) as temporary:
        module.write_frames(temporary, output, frames, str(path).lower())


def write_picture(path: Path | str, pixels: np.ndarray) -> None:
    """Write an array `(H, W)` or `(H, W, C)` in its own sample type; as a PNG for `-`."""
    pixels = np.atleast_3d(pixels)
    write_image(path, picture_layout(pixels.shape, pixels.dtype.name, "png"), [Slab(pixels)])


def output_layout(path: Path | str, layout: Layout, dtype: str | None = None) -> Layout:
    """The layout that `write_image` would write, or an error that says why it cannot."""
    format = format_of_name(path)
    if format is None and (suffix := Path(path).suffix)[1:].isalpha():
        raise SettingsError(
            f"{path}: {suffix} is not an image format that can be written; "
            f"use {listed_formats('or', as_suffixes=True)}"
        )
    output = replace(layout, format=format or layout.format, dtype=dtype or layout.dtype)
    if (capacity := IMAGE_FORMATS[output.format].capacity) is None:
        return output
    types, longest_side, holds_alpha, animated = capacity
    if dtype is None and output.dtype == "uint16" and "uint16" not in types:
        output = replace(output, dtype="uint8")
    problem, way_out = "", "name a .tif or .npy output"
    if output.plane_count > 1 and not (animated and _is_film(output)):
        problem = f"a stack of {output.plane_count} planes"
    elif output.channels not in (1, 3):
        problem = f"{output.channels} channels{' and alpha' * output.alpha}"
    elif output.alpha and not holds_alpha:
        problem, way_out = "an alpha channel", "name a .png or .tif output"
    elif max(output.height, output.width) > longest_side:
        problem = f"more than {longest_side} pixels a side"
    elif output.dtype not in types:
        problem = f"{output.dtype} samples"
        way_out += f", or round and clip the values with --dtype {' or '.join(types)}"
    if problem:
        raise InputError(f"{path}: {output.format.upper()} cannot hold {problem}; {way_out}")
    # These formats interleave their channels, wherever the input had them.
    shape = (layout.height, layout.width, layout.channels + layout.alpha)
    picture = picture_layout(shape, output.dtype, output.format, frames=layout.plane_count)
    return replace(output, shape=picture.shape, axes=picture.axes)


def _is_film(layout: Layout) -> bool:
    return "durations" in layout.metadata and layout.dtype == "uint8"


def _noticing_lost_levels(
    parts: Iterable[Slab], path: Path | str, source: str, dtype: str, scale: float
) -> Iterator[Slab]:
    """Warn if the picture is rounded or clipped away, as floats from 0 to 1 are in 8 bits."""
    low, high = np.inf, -np.inf
    for part in parts:
        low = min(low, float(np.fmin.reduce(part.pixels, axis=None)))
        high = max(high, float(np.fmax.reduce(part.pixels, axis=None)))
        yield part
        del part
    darkest, brightest = convert_samples(np.array([low, high]), dtype, scale).tolist()
    whole = np.dtype(source).kind != "f"
    if low < high and brightest - darkest < min(
        FEWEST_LEVELS, (high - low) / 2 if whole else np.inf
    ):
        warnings.warn(
            f"{path}: the values {low:.4g} to {high:.4g} become {darkest} to {brightest} in "
            f"{dtype}; to keep the picture, write a .tif in the input's own type",
            stacklevel=2,
        )


def _numbered_frames(
    parts: Iterable[Slab], layout: Layout, scale: float, opaque: int
) -> Iterator[tuple[int, np.ndarray]]:
    samples, dtype = layout.frame_shape[2] - layout.alpha, layout.dtype
    for index, (pixels, alpha) in enumerate(parts):
        numbers = layout.frames_of(index, volume=pixels.ndim == 4)
        expected = (len(numbers), layout.height, layout.width, layout.channels)
        if pixels.shape != expected[-pixels.ndim :] or layout.alpha != (alpha is not None):
            raise ValueError(f"a part of shape {pixels.shape} does not fit {layout.describe()}")
        pixels = pixels.reshape(expected)
        for (z, channel), number in np.ndenumerate(numbers):
            frame = convert_samples(pixels[z, :, :, channel : channel + samples], dtype, scale)
            if alpha is not None:
                opacity = alpha.reshape(*expected[:3], 1)[z]
                opacity = convert_samples(opacity, dtype, _opaque(dtype) / opaque)
                frame = np.concatenate([frame, opacity], axis=2)
            yield int(number), frame
        del pixels, alpha, frame  # Free this part before the next one is computed.


def _straight(part: Slab, opaque: int) -> Slab:
    """Only a TIFF can say that its colours have been multiplied by alpha."""
    assert part.alpha is not None
    opacity = np.where(part.alpha > 0, part.alpha, opaque) / np.float32(opaque)
    return Slab(part.pixels / opacity, part.alpha)


def _opaque(dtype: str) -> int:
    return 1 if np.dtype(dtype).kind == "f" else int(np.iinfo(dtype).max)


def _in_file_order(
    numbered: Iterable[tuple[int, np.ndarray]], layout: Layout
) -> Iterator[np.ndarray]:
    """Frames that come early, as a later channel's do in a CZYX file, wait on disk."""
    size = int(np.prod(layout.frame_shape)) * np.dtype(layout.dtype).itemsize
    due, offsets, waiting = 0, {}, None
    with ExitStack() as cleanup:
        for number, frame in numbered:
            if number != due:
                waiting = waiting or cleanup.enter_context(tempfile.TemporaryFile())
                offsets[number] = waiting.seek(0, 2)
                waiting.write(frame.data)
                continue
            yield frame
            due += 1
            while waiting and due in offsets:
                waiting.seek(offsets.pop(due))
                yield np.frombuffer(waiting.read(size), layout.dtype).reshape(layout.frame_shape)
                due += 1
    if due != layout.frame_count:
        raise ValueError(f"{due} of {layout.frame_count} frames were given")
