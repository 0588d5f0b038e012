"""What the first page of a TIFF's image says of the whole of it."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile

from dictlearn_cli.io.images.tiff.colours import (
    JPEG,
    Colours,
    has_annotation_colours,
    holds_intensities,
)
from dictlearn_cli.io.images.tiff.dialects import read_dialect
from dictlearn_cli.io.images.tiff.page_tags import GDAL_NODATA, series_notes

# By Micro-Manager's description of its files, this number follows the TIFF header.
MICRO_MANAGER_HEADER = (54773648).to_bytes(4, "little")


def read_metadata(file: TiffFile, page: Any, colours: Colours) -> dict[str, Any]:
    """What other formats can hold too, and under `tiff` how to store the pixels again."""
    tiff: dict[str, Any] = {
        "compression": {COMPRESSION.NONE: None, COMPRESSION.LZW: "lzw"}.get(
            page.compression, "zlib"
        ),
        "rgb": colours.rgb,
    }
    metadata: dict[str, Any] = {"tiff": tiff}
    if page.compression in JPEG:
        metadata["lossy"] = True
    if page.is_tiled and not page.tilelength % 16 and not page.tilewidth % 16:
        tiff["tile"] = [page.tilelength, page.tilewidth]
    tiff["subifds"] = bool(page.subifds)
    if (page.samplesperpixel > 1 and not tiff["rgb"]) or file.is_lsm:
        metadata["colour"] = False
    if page.bitspersample in range(9, 16) and colours.dtype == "uint16" and not colours.palette:
        metadata["white"] = 2**page.bitspersample - 1
        tiff["bits"] = page.bitspersample
    if (page.bitspersample, colours.samples, colours.palette) == (1, 1, False):
        metadata["bilevel"] = True
    if colours.alpha and page.extrasamples[-1] == EXTRASAMPLE.ASSOCALPHA:
        metadata["premultiplied"] = True
    with suppress(KeyError, ValueError, OverflowError):
        nodata = float(page.tags[GDAL_NODATA].value.replace(",", "."))
        if np.dtype(colours.dtype).kind == "f":  # GDAL's text may lie just past the type's range.
            largest = float(np.finfo(colours.dtype).max) if np.isfinite(nodata) else np.inf
            nodata = np.clip(nodata, -largest, largest).astype(colours.dtype).item()
        if not colours.palette:
            metadata["nodata"] = nodata
    _read_description(file, page, metadata)
    return metadata if file.is_ome else metadata | read_dialect(file, page)


def left_out(file: TiffFile, page: Any) -> Iterator[str]:
    """Words for what a file holds outside the tags of its pages, which no output keeps."""
    file.filehandle.seek(8)
    if file.is_micromanager and file.filehandle.read(4) == MICRO_MANAGER_HEADER:
        yield "Micro-Manager summary, comments and display settings"
    if has_annotation_colours(page):
        yield "colours of annotations"
    if file.is_svs and any(series.name in ("Label", "Macro") for series in file.series):
        yield "label and overview"


def _read_description(file: TiffFile, page: Any, metadata: dict[str, Any]) -> None:
    tiff = metadata["tiff"]
    if file.is_imagej and not file.is_ome and page.imagej_description:
        metadata["imagej"] = page.imagej_description
    elif page.shaped_description:
        tiff["shaped"] = series_notes(page.shaped_description)
    if not (file.is_ome or file.is_imagej) and page.description != page.shaped_description:
        # Readers take a description that begins with "Aperio" to mean that scanner's pages.
        metadata["description"] = "From " * file.is_svs + page.description
    if holds_intensities(file):
        tiff["inverted"] = page.photometric == PHOTOMETRIC.MINISWHITE
        tiff["rgb"] = page.samplesperpixel >= 3 and tiff["rgb"]
        if page.colormap is not None and page.colormap.shape == (3, 256):
            tiff["lookup_table"] = page.colormap.astype("<u2").tobytes()
