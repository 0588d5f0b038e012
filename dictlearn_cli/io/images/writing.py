"""Writing an image from its layout and a stream of planes, volumes or regions."""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from dictlearn_cli.io.atomic import atomic_output
from dictlearn_cli.io.formats import (
    IMAGE_FORMATS,
    format_of_name,
    is_only_read,
    listed_formats,
    missing_extra,
    split_dataset,
)
from dictlearn_cli.io.images.clipping import refusing_lost_content
from dictlearn_cli.io.images.frames import Frame, Writing, format_module
from dictlearn_cli.io.images.layout import Layout, Piece, Region, Slab, picture_layout, region_shape
from dictlearn_cli.io.images.previews import without_previews
from dictlearn_cli.io.images.reading import ImageSource, open_image
from dictlearn_cli.io.images.samples import convert_samples, keep_nodata_apart
from dictlearn_cli.io.images.spool import Spool, SpooledFrame
from dictlearn_cli.io.images.verbatim import copy_verbatim
from dictlearn_cli.io.stored_provenance import add_provenance
from dictlearn_cli.io.streams import is_standard_stream, readable_path
from dictlearn_cli.settings.errors import InputError, SettingsError
from dictlearn_cli.settings.files import SUFFIX_OF_FORMAT, WriteSettings
from dictlearn_cli.settings.warning import warn

ICC_COLOUR_SPACE = slice(16, 20)  # where the header of an ICC profile has it
BILEVEL = ("png", "tiff", "bmp", "pnm")  # the formats that can store one bit a pixel
# Suffixes that ask for one variant of a format, which the input may not be.
VARIANT = re.compile(r"(\.ome\.\w+|\.p[bgp]m)?\Z")

NumberedFrame = tuple[int, Region, np.ndarray]


def write_image(
    path: Path | str,
    layout: Layout,
    parts: Iterable[Slab | Piece],
    settings: WriteSettings | str | None = None,
    *,
    provenance: str | None = None,
    source: ImageSource | None = None,
) -> None:
    """Write all of `layout`, holding one part at a time. `settings` may be just a sample type.

    Slabs are the planes or volumes, in order. Pieces come in any order, and cover each pixel once.
    Pixels of any type are in the units of `layout.dtype`; they are rounded and clipped here. The
    format is the one that the name asks for, else that of the settings, else the layout's. One
    that cannot hold the image is refused before the first part is asked for.

    `source` is the image that the parts were made from. What they leave unchanged is not degraded.
    """
    settings = settings if isinstance(settings, WriteSettings) else WriteSettings(settings)
    output = _with_true_metadata(output_layout(path, layout, settings))
    # An 8-bit format shows the same picture only if white stays white.
    scale = 255 / 65535 if settings.dtype is None and output.dtype != layout.dtype else 1.0
    pieces = _as_pieces(parts, layout)
    if layout.metadata.get("premultiplied") and output.format != "tiff":
        pieces = (_straight(piece, _opaque(layout.dtype)) for piece in pieces)
    if output.dtype != layout.dtype and np.dtype(output.dtype).kind != "f":
        pieces = refusing_lost_content(pieces, path, layout, output.dtype, scale)
    numbered = _numbered_frames(pieces, layout, output, scale)
    name = _name_to_go_by(path, layout, settings).lower()
    if source is not None and not source.converted:
        source = None  # Its pixels survive being written, so there is nothing to compare.
    original = readable_path(source.path) if source and output.format == layout.format else None
    writing = Writing(
        str(path),
        name,
        settings.format,
        settings.dtype,
        settings.jpeg_quality,
        provenance,
        original,
    )
    module = format_module(output.format)
    with getattr(module, "atomic_output", atomic_output)(path) as temporary, ExitStack() as stack:
        comparison = None
        if source is not None and settings.dtype is None and settings.jpeg_quality is None:
            # A reader of its own, since sharing one would keep rewinding an animation.
            comparison = _Comparison(stack.enter_context(open_image(source.path, source.settings)))
            numbered = comparison.watch(numbered, output)
        _write_frames(temporary, output, numbered, writing)
        unchanged = comparison is not None and comparison.equal
        if unchanged and original and _is_same_variant(original, writing):
            copy_verbatim(original, temporary, output.format, provenance)
        else:
            if (
                comparison
                and unchanged
                and "bilevel" in layout.metadata
                and output.format in BILEVEL
            ):
                again = _as_pieces(comparison.image.parts(), layout)
                numbered = _numbered_frames(again, layout, output, scale)
                _write_frames(temporary, output, numbered, writing._replace(bilevel=True))
            if dropped := " and ".join(output.metadata.get("dropped", ())):
                warn(f"the input's {dropped} cannot be kept", path, kind="metadata lost")
        if provenance is not None and (_has_capacity(output) or output.format == "npy"):
            add_provenance(temporary, output.format, provenance)


def write_picture(path: Path | str, pixels: np.ndarray) -> None:
    """Write an array `(H, W)` or `(H, W, C)` in its own sample type; as a PNG for `-`."""
    pixels = np.atleast_3d(pixels)
    write_image(path, picture_layout(pixels.shape, pixels.dtype.name, "png"), [Slab(pixels)])


def output_layout(
    path: Path | str, layout: Layout, settings: WriteSettings | str | None = None
) -> Layout:
    """The layout that `write_image` would write, or an error that says why it cannot."""
    settings = settings if isinstance(settings, WriteSettings) else WriteSettings(settings)
    suffix, dtype = Path(path).suffix, settings.dtype
    if format_of_name(f"{path}:/image") == "hdf5_dataset" and not split_dataset(path)[1]:
        raise SettingsError(f"{path}: an image in HDF5 needs a name, as in {path}:/image")
    if is_only_read(path) or (format_of_name(path) is None and suffix[1:].isalpha()):
        raise SettingsError(
            f"{path}: {suffix} is not an image format that can be written; "
            f"use {listed_formats('or', as_suffixes=True)}"
        )
    format = format_of_name(_name_to_go_by(path, layout, settings)) or layout.format
    if advice := missing_extra(format):
        raise SettingsError(f"{path}: {advice}")
    output = replace(layout, format=format, dtype=dtype or layout.dtype)
    if layout.nodata is not None and output.dtype != layout.dtype:
        with np.errstate(over="ignore"):
            nodata = convert_samples(np.array([layout.nodata], float), output.dtype).item()
        output = replace(output, metadata=layout.metadata | {"nodata": nodata})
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


class _Comparison:
    """Finds out, as frames pass on their way to a file, whether they all equal those of `image`."""

    def __init__(self, image: ImageSource) -> None:
        self.image, self.equal = image, True

    def watch(self, numbered: Iterable[NumberedFrame], output: Layout) -> Iterator[NumberedFrame]:
        self.equal = output.frame_shape == self.image.layout.frame_shape
        for number, region, pixels in numbered:
            self.equal = self.equal and np.array_equal(pixels, self.image.frame(number, region))
            yield number, region, pixels
            del pixels  # Free it before the next one is computed.


def _write_frames(
    file: Path, layout: Layout, numbered: Iterable[NumberedFrame], writing: Writing
) -> None:
    with closing(Spool(file.parent, layout.frame_shape, layout.dtype)) as spool:
        frames = _in_file_order(numbered, layout, spool)
        given = (frame[:] for frame in frames) if _has_capacity(layout) else frames
        format_module(layout.format).write_frames(file, layout, given, writing)
        for _ in frames:  # A writer may stop at the last frame; let the source check itself.
            raise ValueError("more frames were given than the layout has")


def _has_capacity(layout: Layout) -> bool:
    return IMAGE_FORMATS[layout.format].capacity is not None


def _is_same_variant(original: Path, writing: Writing) -> bool:
    asked, given = (VARIANT.findall(name)[0] for name in (writing.name, original.name.lower()))
    return asked in ("", given) and writing.format != "ome-tiff"


def _name_to_go_by(path: Path | str, layout: Layout, settings: WriteSettings) -> str:
    """The name, or a suffix in its place if it says nothing of the format, as `-` does not."""
    if format_of_name(path):
        return str(path)
    if settings.format or IMAGE_FORMATS[layout.format].vendor:
        return SUFFIX_OF_FORMAT[settings.format or "ome-tiff"]
    # A folder or a part of a file cannot travel through a pipe.
    piped = is_standard_stream(path) and layout.format == "zarr"
    return ".tif" if piped or layout.format == "hdf5_dataset" else ""


def _as_pieces(parts: Iterable[Slab | Piece], layout: Layout) -> Iterator[Piece]:
    index = 0  # `enumerate` would hold on to a part while the next one is computed.
    for part in parts:
        yield part if isinstance(part, Piece) else Piece(index, layout.whole, *part)
        index += 1  # noqa: SIM113
        del part


def _is_film(layout: Layout) -> bool:
    return len(layout.metadata.get("durations", ())) == layout.plane_count


def _with_true_metadata(output: Layout) -> Layout:
    """Without what shows the old pixels or would misdescribe the new ones; `dropped` names it."""
    metadata = without_previews(output.metadata)
    if output.nodata is not None and math.isfinite(output.nodata) and output.format != "tiff":
        metadata["dropped"] = [*metadata.get("dropped", ()), "nodata tag"]
    colour_space = metadata.get("icc", b"")[ICC_COLOUR_SPACE]
    stored_as_grey = output.channels == 1 and output.format != "webp"
    if colour_space == (b"RGB " if stored_as_grey else b"GRAY") and output.format != "tiff":
        del metadata["icc"]
    return replace(output, metadata=metadata)


def _numbered_frames(
    pieces: Iterable[Piece], source: Layout, layout: Layout, scale: float
) -> Iterator[NumberedFrame]:
    samples, dtype = layout.frame_shape[2] - layout.alpha, layout.dtype
    for index, region, pixels, alpha in pieces:
        numbers, region = layout.frames_of(index, volume=pixels.ndim == 4), layout.clip(region)
        expected = (len(numbers), *region_shape(region), layout.channels)
        if pixels.shape != expected[-pixels.ndim :] or layout.alpha != (alpha is not None):
            raise ValueError(f"a part of shape {pixels.shape} does not fit {layout.describe()}")
        pixels = pixels.reshape(expected)
        for (z, channel), number in np.ndenumerate(numbers):
            values = pixels[z, :, :, channel : channel + samples]
            frame = convert_samples(values, dtype, scale)
            if layout.format == "tiff" and source.nodata is not None:
                frame = keep_nodata_apart(frame, values, source.nodata, layout.nodata)
            if alpha is not None:
                opacity = alpha.reshape(*expected[:3], 1)[z]
                opacity = convert_samples(opacity, dtype, _opaque(dtype) / _opaque(source.dtype))
                frame = np.concatenate([frame, opacity], axis=2)
            yield int(number), region, frame
        del pixels, alpha, values, frame  # Free this part before the next one is computed.


def _straight(piece: Piece, opaque: int) -> Piece:
    """Only a TIFF can say that its colours have been multiplied by alpha."""
    assert piece.alpha is not None
    opacity = np.where(piece.alpha > 0, piece.alpha, opaque) / np.float32(opaque)
    return piece._replace(pixels=piece.pixels / opacity)


def _opaque(dtype: str) -> int:
    return 1 if np.dtype(dtype).kind == "f" else int(np.iinfo(dtype).max)


def _in_file_order(
    numbered: Iterable[NumberedFrame], layout: Layout, spool: Spool
) -> Iterator[Frame]:
    """Frames wait on disk if they come in pieces, or early, as a later channel's do in CZYX."""
    due, area = 0, layout.height * layout.width
    waiting: dict[int, SpooledFrame] = {}
    filled: dict[int, int] = {}
    for number, region, pixels in numbered:
        if number == due and region == layout.whole:
            yield pixels
            due += 1
        else:
            if number not in waiting:
                waiting[number], filled[number] = spool.take(), 0
            waiting[number].put(region[0].start, region[1].start, pixels)
            filled[number] += math.prod(region_shape(region))
        del pixels
        while filled.get(due) == area:
            yield waiting[due]
            spool.release(waiting.pop(due))
            del filled[due]
            due += 1
    if due != layout.frame_count or waiting:
        raise ValueError(f"{due} of {layout.frame_count} frames were given exactly once")
