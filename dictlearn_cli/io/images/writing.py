"""Writing an image from its layout and a stream of planes or regions."""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from dictlearn_cli.io.atomic import atomic_output
from dictlearn_cli.io.fingerprints import part_of
from dictlearn_cli.io.formats import IMAGE_FORMATS
from dictlearn_cli.io.images.clipping import refusing_lost_content
from dictlearn_cli.io.images.frames import Frame, Writing, format_module
from dictlearn_cli.io.images.layout import (
    Layout,
    Raster,
    RasterTile,
    Region,
    picture_layout,
    region_shape,
)
from dictlearn_cli.io.images.losses import lasting_metadata, name_as_lost
from dictlearn_cli.io.images.output_layout import format_name, output_layout
from dictlearn_cli.io.images.reading import ImageSource, open_image
from dictlearn_cli.io.images.samples import convert_samples, keep_nodata_apart
from dictlearn_cli.io.images.spool import Spool, SpooledFrame
from dictlearn_cli.io.images.verbatim import copy_verbatim
from dictlearn_cli.io.stored_provenance import add_provenance
from dictlearn_cli.io.streams import readable_path
from dictlearn_cli.settings.files import WriteSettings
from dictlearn_cli.settings.warning import warn

ICC_COLOUR_SPACE = slice(16, 20)  # where the header of an ICC profile has it
# The formats that can store one bit a pixel: for pictures of 0 and 255, and for arrays of 0 and 1.
ONE_BIT_FORMATS = {
    "bilevel": ("png", "tiff", "bmp", "pnm"),
    "boolean": ("npy", "zarr", "hdf5_dataset"),
}
# Suffixes that ask for one variant of a format, which the input may not be.
VARIANT = re.compile(r"(\.ome\.\w+|\.p[bgp]m)?\Z")

NumberedFrame = tuple[int, Region, np.ndarray]


def write_image(
    path: Path | str,
    layout: Layout,
    rasters: Iterable[Raster | RasterTile],
    settings: WriteSettings | None = None,
    *,
    provenance: str | None = None,
    source: ImageSource | None = None,
    erases: bool = False,
) -> None:
    """Write all of `layout`, holding one raster at a time.

    `rasters` are the planes, in order; or tiles in any order, covering each pixel once.
    Pixels of any type are in the units of `layout.dtype`; they are rounded and clipped here. The
    format is the one that the name asks for, else that of the settings, else the layout's. One
    that cannot hold the image is refused before the first raster is asked for.

    `source` is the image that the rasters came from. What they leave unchanged is not degraded.
    `erases` says that they fill in what was painted out, which no metadata may then show.
    """
    settings = settings or WriteSettings()
    output = _with_true_metadata(output_layout(path, layout, settings), erases)
    name = format_name(path, layout, settings).lower()
    writing = Writing(str(path), name, settings, provenance, erases=erases)
    if source and source.layout.format == output.format:
        file = Path(source.path) if part_of(source.path) else readable_path(source.path)
        writing = writing._replace(source=file, reading=source.settings)
    frames = _converted_frames(rasters, layout, output, writing, source)
    module, comparison = format_module(output.format), None
    with getattr(module, "atomic_output", atomic_output)(path) as temporary, ExitStack() as stack:
        if source and source.converted and _keeps_encoding(layout, output, settings):
            # A reader of its own, since sharing one would keep rewinding an animation.
            comparison = _Comparison(stack.enter_context(open_image(source.path, source.settings)))
            if erases and _fits_one_bit(output):  # What is filled in is black or white too.
                frames, writing = _thresholded(frames, output), writing._replace(one_bit=True)
            frames = comparison.watch(frames, output)
            if writing.source and writing.source.is_file():
                writing = writing._replace(original=writing.source)
        _write_frames(temporary, output, frames, writing)

        unchanged = comparison.image if comparison and comparison.equal else None
        if unchanged and writing.original and _is_same_variant(writing.original, writing):
            copy_verbatim(writing.original, temporary, output.format, provenance)
        else:
            if unchanged and _fits_one_bit(output) and not writing.one_bit:
                frames = _converted_frames(unchanged.rasters(), layout, output, writing)
                _write_frames(temporary, output, frames, writing._replace(one_bit=True))
            if dropped := "; ".join(output.metadata.get("dropped", ())):
                warn(f"it cannot keep the input's {dropped}", path, kind="metadata lost")
        if provenance is not None and (_has_capacity(output) or output.format == "npy"):
            add_provenance(temporary, output.format, provenance)


def write_picture(path: Path | str, pixels: np.ndarray) -> None:
    """Write an array `(H, W)` or `(H, W, C)` in its own sample type; as a PNG for `-`."""
    pixels = np.atleast_3d(pixels)
    write_image(path, picture_layout(pixels.shape, pixels.dtype.name, "png"), [Raster(pixels)])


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


def _keeps_encoding(layout: Layout, output: Layout, settings: WriteSettings) -> bool:
    """Whether no flag asks for another quality, or for more bits than the input has."""
    if output.format == "jpeg" and settings.jpeg_quality:
        return False
    return settings.dtype is None or ("lossy" in layout.metadata and output.dtype == layout.dtype)


def _fits_one_bit(output: Layout) -> bool:
    return any(
        kind in output.metadata and output.format in formats
        for kind, formats in ONE_BIT_FORMATS.items()
    )


def _thresholded(numbered: Iterable[NumberedFrame], output: Layout) -> Iterator[NumberedFrame]:
    white = np.uint8(255 if "bilevel" in output.metadata else 1)
    return ((number, region, white * (pixels > white // 2)) for number, region, pixels in numbered)


def _is_same_variant(original: Path, writing: Writing) -> bool:
    asked, given = (VARIANT.findall(name)[0] for name in (writing.name, original.name.lower()))
    return asked in ("", given) and writing.settings.format != "ome-tiff"


def _as_tiles(rasters: Iterable[Raster | RasterTile], layout: Layout) -> Iterator[RasterTile]:
    index = 0  # `enumerate` would hold on to a raster while the next one is computed.
    for raster in rasters:
        yield raster if isinstance(raster, RasterTile) else RasterTile(index, layout.whole, *raster)
        index += 1  # noqa: SIM113
        del raster


def _with_true_metadata(output: Layout, erases: bool) -> Layout:
    """Without what shows the old pixels or would misdescribe the new ones; `dropped` names it."""
    metadata = lasting_metadata(output.metadata, output.format, erases=erases)
    colour_space = metadata.get("icc", b"")[ICC_COLOUR_SPACE]
    stored_as_grey = output.channels == 1 and output.format != "webp"
    if colour_space == (b"RGB " if stored_as_grey else b"GRAY") and output.format != "tiff":
        del metadata["icc"]
        name_as_lost(metadata, "ICC profile")
    return replace(output, metadata=metadata)


def _converted_frames(
    rasters: Iterable[Raster | RasterTile],
    layout: Layout,
    output: Layout,
    writing: Writing,
    source: ImageSource | None = None,
) -> Iterator[NumberedFrame]:
    """The frames of `output`, or regions of them, in its sample type."""
    # An 8-bit format shows the same picture only if white stays white.
    rescaled = writing.settings.dtype is None and output.dtype != layout.dtype
    scale = 255 / layout.metadata.get("white", 65535) if rescaled else 1.0
    tiles = _as_tiles(rasters, layout)
    if layout.metadata.get("premultiplied") and output.format != "tiff":
        tiles = (_unpremultiplied(tile, _opaque(layout.dtype)) for tile in tiles)
    if not np.can_cast(layout.dtype, output.dtype) and np.dtype(output.dtype).kind != "f":
        tiles = refusing_lost_content(tiles, writing.shown, layout, output.dtype, scale, source)
    return _numbered_frames(tiles, layout, output, scale)


def _numbered_frames(
    tiles: Iterable[RasterTile], source: Layout, layout: Layout, scale: float
) -> Iterator[NumberedFrame]:
    samples, dtype = layout.frame_shape[2] - layout.alpha, layout.dtype
    for index, region, pixels, alpha in tiles:
        region = layout.clip(region)
        expected = (*region_shape(region), layout.channels)
        if pixels.shape != expected or layout.alpha != (alpha is not None):
            raise ValueError(f"a raster of shape {pixels.shape} does not fit {layout.describe()}")
        for channel, number in enumerate(layout.frames_of(index).tolist()):
            values = pixels[..., channel : channel + samples]
            frame = convert_samples(values, dtype, scale)
            if IMAGE_FORMATS[layout.format].nodata and source.nodata is not None:
                frame = keep_nodata_apart(frame, values, source.nodata, layout.nodata)
            if alpha is not None:
                opacity = convert_samples(alpha, dtype, _opaque(dtype) / _opaque(source.dtype))
                frame = np.dstack([frame, opacity])
            yield number, region, frame
        del pixels, alpha, values, frame  # Free this raster before the next one is computed.


def _unpremultiplied(tile: RasterTile, opaque: int) -> RasterTile:
    """Only a TIFF can say that its colours have been multiplied by alpha."""
    assert tile.alpha is not None
    opacity = np.where(tile.alpha > 0, tile.alpha, opaque) / np.float32(opaque)
    return tile._replace(pixels=tile.pixels / opacity)


def _opaque(dtype: str) -> int:
    return 1 if np.dtype(dtype).kind == "f" else int(np.iinfo(dtype).max)


def _in_file_order(
    numbered: Iterable[NumberedFrame], layout: Layout, spool: Spool
) -> Iterator[Frame]:
    """Frames wait on disk if they come by region, or early, as later channels of CZYX do."""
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
