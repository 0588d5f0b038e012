"""Writing a TIFF in bands or tiles, always without loss."""

import io
import math
import re
from collections.abc import Iterator
from contextlib import closing, nullcontext
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import DATATYPE, FILETYPE, TiffWriter

from dictlearn_cli.io.images.arrays import frames_are_contiguous, in_array_order
from dictlearn_cli.io.images.frames import Frame, Writing, bands
from dictlearn_cli.io.images.layout import Layout
from dictlearn_cli.io.images.pyramid import each_level
from dictlearn_cli.io.images.tiff import ome
from dictlearn_cli.io.images.tiff.carried import CarriedTags
from dictlearn_cli.io.images.tiff.internal_masks import mask_frames
from dictlearn_cli.io.images.tiff.page_tags import GDAL_NODATA
from dictlearn_cli.io.images.tiff.reading import TiffFrames, open_frames
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.files import ReadSettings

# Offsets in a classic TIFF have 32 bits; this leaves room for tags and for LZW's worst case.
CLASSIC_BYTES = 2**32 - 2**26
PAGE_OVERHEAD_BYTES = 512  # a round allowance for a page's directory
TILE = (512, 512)  # as in GDAL's cloud-optimised GeoTIFFs
# tifffile compresses strips only from a whole page, so a larger page than this is tiled. It is a
# round figure, which bounds the memory.
MAX_STRIPED_PIXELS = 2**26


class _CheckedFile(io.BufferedWriter):
    """Given a descriptor, NumPy writes to it directly and can overlook a full disk."""

    def fileno(self) -> int:
        raise io.UnsupportedOperation


def write_frames(path: Path, layout: Layout, frames: Iterator[Frame], writing: Writing) -> None:
    """tifffile writes the pixels, and then each page gets the tags of the page it came from."""
    source = (
        open_frames(writing.source, writing.reading or ReadSettings()) if writing.source else None
    )
    with closing(source) if source else nullcontext():
        as_ome = _is_ome(layout, writing)
        tags = CarriedTags(layout, source, writing, as_ome=as_ome)
        _write_pages(path, layout, frames, writing, tags, source)
        tags.add_to(path)


def _write_pages(
    path: Path,
    layout: Layout,
    frames: Iterator[Frame],
    writing: Writing,
    tags: CarriedTags,
    source: TiffFrames | None,
) -> None:
    tiff, levels = layout.metadata.get("tiff", {}), len(layout.metadata.get("levels", []))
    as_ome = _is_ome(layout, writing)
    by_frame = as_ome or bool(levels) or frames_are_contiguous(layout)
    options = _storage_options(layout, by_frame)
    level_options = _description_options(layout, writing, as_ome, tags)
    level_options |= _resolution_options(layout.metadata) | {"software": tags.software}
    # GDAL and OpenSlide look for levels among the pages; OME has them below each page.
    if levels and (as_ome or tiff.get("subifds", True) or layout.frame_count > 1):
        level_options["subifds"] = levels
    if layout.nodata is not None:
        nodata = GDAL_NODATA, DATATYPE.ASCII, 0, f"{layout.nodata:.17g}", False
        level_options["extratags"] = [nodata]
    size = _max_file_bytes(layout, options) + len(level_options["description"] or b"") + tags.size
    is_shaped, levels_are_pages = (
        level_options["metadata"] is not None,
        "subifds" not in level_options,
    )

    with (
        _CheckedFile(io.FileIO(path, "w")) as file,
        TiffWriter(file, bigtiff=size > CLASSIC_BYTES, byteorder=tags.order, ome=False) as writer,
    ):
        for level, its_frames in each_level(layout, frames, path.parent):
            if by_frame:
                segments = _segments(level, its_frames, options)
                shape = level.shape if frames_are_contiguous(level) else _paged_shape(level)
            else:
                blocks, shape = in_array_order(level, its_frames, path.parent), level.shape
                segments = (page for block in blocks for page in block.reshape(-1, *shape[-2:]))
            if "bitspersample" in options:
                segments = (np.minimum(segment, layout.metadata["white"]) for segment in segments)
            dtype = layout.dtype
            if writing.one_bit and not as_ome:
                segments, dtype = (segment > 0 for segment in segments), "bool"
                options |= {"compression": "zlib", "predictor": False}
            writer.write(
                segments, shape=shape, dtype=dtype, maxworkers=1, **options, **level_options
            )
            level_options = {"subfiletype": 1, "metadata": None, "software": False}
        if source and "internal_mask" in layout.metadata:
            masks = mask_frames(source, with_levels=levels_are_pages)
            _write_masks(writer, each_level(*masks, path.parent), options.get("tile"), is_shaped)


def _write_masks(
    writer: TiffWriter, levels: Iterator[tuple[Layout, Iterator[Frame]]], tile: Any, is_shaped: bool
) -> None:
    """As GDAL has them: pages of one bit, which is set where pixels are valid."""
    options = {"compression": "zlib", "tile": tile, "photometric": "mask", "software": False}
    for number, (level, frames) in enumerate(levels):
        writer.write(
            (segment[..., 0] > 0 for segment in _segments(level, frames, options)),
            shape=level.shape,
            dtype=bool,
            subfiletype=FILETYPE.MASK | (FILETYPE.REDUCEDIMAGE if number else 0),
            metadata={} if is_shaped else None,  # or tifffile would doubt the image's shape too
            maxworkers=1,
            **options,
        )


def _is_ome(layout: Layout, writing: Writing) -> bool:
    """OME-TIFF is written if it is asked for, or if only it would keep the calibration."""
    metadata = layout.metadata
    asked = writing.settings.format == "ome-tiff" or bool(re.search(r"\.ome\.\w+\Z", writing.name))
    if asked and layout.dtype not in ome.TYPES:
        raise InputError(f"OME-TIFF cannot hold {layout.dtype} samples; add --dtype float32")
    known = "imagej" not in metadata and metadata.keys() & {"ome", "calibration", "channel_names"}
    return asked or (bool(known) and layout.dtype in ome.TYPES)


def _is_planar(layout: Layout) -> bool:
    return layout.axes.endswith("SYX") and layout.size("S") > 1


def _paged_shape(layout: Layout) -> tuple[int, ...]:
    height, width, samples = layout.frame_shape
    return *map(layout.size, layout.frame_axes), height, width, *[samples] * (samples > 1)


def _segments(
    layout: Layout, frames: Iterator[Frame], options: dict[str, Any]
) -> Iterator[np.ndarray]:
    """What tifffile takes: tiles, whole pages to compress, or any blocks to store as they are."""
    planar, tile = _is_planar(layout), options.get("tile")
    for frame in frames:
        if not tile and (options["compression"] or "bitspersample" in options):
            yield np.moveaxis(frame[:], 2, 0) if planar else frame[:]
            continue
        for samples in range(frame.shape[2]) if planar else [slice(None)]:
            for _, band in bands(frame, tile[0] if tile else 1):
                high, wide = tile or band.shape[:2]
                for top, left in product(range(0, len(band), high), range(0, layout.width, wide)):
                    segment = band[top : top + high, left : left + wide, samples]
                    yield np.ascontiguousarray(np.atleast_3d(segment))


def _storage_options(layout: Layout, by_frame: bool) -> dict[str, Any]:
    tiff = layout.metadata.get("tiff", {})
    options: dict[str, Any] = _sample_options(layout) if by_frame else {"photometric": "minisblack"}
    options["compression"] = tiff.get("compression")
    options["predictor"] = bool(options["compression"]) and layout.dtype in ("uint8", "uint16")
    if "bits" in tiff and layout.dtype == "uint16":  # Packed samples, which cannot be compressed.
        options |= {"bitspersample": tiff["bits"], "compression": None, "predictor": False}
    encoded = options["compression"] or "bitspersample" in options
    large = encoded and layout.height * layout.width > MAX_STRIPED_PIXELS
    if by_frame and (large or "tile" in tiff or "levels" in layout.metadata):
        options["tile"] = tuple(tiff.get("tile", TILE))
    return options


def _max_file_bytes(layout: Layout, options: dict[str, Any]) -> int:
    high, wide = options.get("tile", (1, 1))
    sizes = [(layout.height, layout.width), *layout.metadata.get("levels", [])]
    pixels = sum(math.ceil(h / high) * high * math.ceil(w / wide) * wide for h, w in sizes)
    frame = pixels * layout.frame_shape[2] * np.dtype(layout.dtype).itemsize
    frame += frame // 2 * (options["compression"] == "lzw") + PAGE_OVERHEAD_BYTES * len(sizes)
    frame += pixels // 8 * ("internal_mask" in layout.metadata)
    return frame * layout.frame_count


def _sample_options(layout: Layout) -> dict[str, Any]:
    tiff = layout.metadata.get("tiff", {})
    samples = layout.frame_shape[2]
    if samples == 1:
        if "lookup_table" in tiff and layout.dtype == "uint8":
            table = np.frombuffer(tiff["lookup_table"], "<u2").reshape(3, 256)
            return {"photometric": "palette", "colormap": table}
        return {"photometric": "miniswhite" if tiff.get("inverted") else "minisblack"}
    rgb = tiff.get("rgb", samples - layout.alpha == 3 and layout.metadata.get("colour", True))
    extras = ["unspecified"] * (samples - (3 if rgb else 1))
    if layout.alpha:
        extras[-1] = "assocalpha" if layout.metadata.get("premultiplied") else "unassalpha"
    return {
        "photometric": "rgb" if rgb else "minisblack",
        "planarconfig": "separate" if _is_planar(layout) else "contig",
        "extrasamples": extras or None,
    }


def _description_options(
    layout: Layout, writing: Writing, as_ome: bool, tags: CarriedTags
) -> dict[str, Any]:
    """tifffile's own JSON description records the shape, where nothing else does."""
    metadata = layout.metadata
    tiff = metadata.get("tiff", {})
    if as_ome:
        big_endian = tags.order == ">"
        xml = ome.describe(
            layout, planar=_is_planar(layout), big_endian=big_endian, provenance=writing.provenance
        )
        return {"metadata": None, "description": xml.encode()}
    shaped = tiff.get("shaped")
    if "imagej" in metadata or ("levels" in metadata and not frames_are_contiguous(layout)):
        shaped = None
    elif shaped is not None or ("tiff" not in metadata and layout.axes not in ("YX", "YXS")):
        shaped = {key: value for key, value in (shaped or {}).items() if key != "axes"}
        if not metadata.get("guessed_axes"):
            shaped["axes"] = layout.axes
    return {"metadata": shaped, "description": tags.description}


def _resolution_options(metadata: dict[str, Any]) -> dict[str, Any]:
    tiff = metadata.get("tiff", {})
    if "resolution" in tiff:
        return {"resolution": tuple(map(tuple, tiff["resolution"])), "resolutionunit": tiff["unit"]}
    if "dpi" in metadata:
        return {"resolution": tuple(metadata["dpi"]), "resolutionunit": "inch"}
    return {}
