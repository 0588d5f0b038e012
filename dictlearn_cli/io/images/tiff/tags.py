"""Reading the TIFF tags that are copied to an output. tifffile's `TIFF.TAGS` names each code."""

from contextlib import suppress
from typing import Any

import numpy as np
from tifffile import COMPRESSION, DATATYPE, EXTRASAMPLE, PHOTOMETRIC, RESUNIT, TiffFile

from dictlearn_cli.io.images.orientation import EXIF, GPS, ORIENTATION_TAG, SIDEWAYS
from dictlearn_cli.io.images.tiff.colours import Colours
from dictlearn_cli.io.images.tiff.dialects import read_dialect

X_RESOLUTION, Y_RESOLUTION, XMP, IPTC, GDAL_NODATA = 282, 283, 700, 33723, 42113
# Document name, make, model, date, artist, white point, primaries, copyright.
DESCRIPTIVE_TAGS = (269, 271, 272, 306, 315, 318, 319, 33432)
# Labels, lookup tables, display ranges and overlays.
IMAGEJ_TAGS = (50838, 50839)
# GeoTIFF's scale, tie points, transformation and keys; GDAL's metadata; RPC coefficients.
GEOGRAPHIC_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 42112, 50844)
INCHES_PER_UNIT = {RESUNIT.INCH: 1.0, RESUNIT.CENTIMETER: 1 / 2.54}


def read_metadata(file: TiffFile, page: Any, colours: Colours) -> dict[str, Any]:
    """What other formats can hold too, and under `tiff` what only a TIFF can."""
    tiff: dict[str, Any] = {
        "byte_order": file.byteorder,
        "compression": {COMPRESSION.NONE: None, COMPRESSION.LZW: "lzw"}.get(
            page.compression, "zlib"
        ),
        "tags": [
            [tag.code, int(tag.dtype), tag.count, _copied_value(file, tag)]
            for tag in page.tags
            if tag.code in DESCRIPTIVE_TAGS + IMAGEJ_TAGS + GEOGRAPHIC_TAGS
        ],
        "rgb": page.photometric not in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE),
    }
    metadata: dict[str, Any] = {"tiff": tiff}
    if page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG):
        metadata["lossy"] = True
    if page.is_tiled and not page.tilelength % 16 and not page.tilewidth % 16:
        tiff["tile"] = [page.tilelength, page.tilewidth]
    tiff["subifds"] = bool(page.subifds)
    if (page.samplesperpixel > 1 and not tiff["rgb"]) or file.is_lsm:
        metadata["colour"] = False
    if page.bitspersample in range(9, 16) and colours.dtype == "uint16":
        metadata["white"] = 2**page.bitspersample - 1
        tiff["bits"] = page.bitspersample
    if colours.alpha and page.extrasamples[-1] == EXTRASAMPLE.ASSOCALPHA:
        metadata["premultiplied"] = True
    if page.iccprofile and not colours.inks:
        metadata["icc"] = bytes(page.iccprofile)
    for key, code in {"xmp": XMP, "iptc": IPTC}.items():
        if code in page.tags:
            metadata[key] = _stored_value(file, page.tags[code])
    if any(code in page.tags for code in (EXIF, GPS, 271, 272, 315, 33432)):
        from dictlearn_cli.io.images.tiff.exif import read_exif

        metadata |= read_exif(file, page, (*DESCRIPTIVE_TAGS, EXIF, GPS))
    with suppress(KeyError, ValueError, OverflowError):
        nodata = float(page.tags[GDAL_NODATA].value.replace(",", "."))
        if np.dtype(colours.dtype).kind == "f":  # GDAL's text may lie just past the type's range.
            largest = float(np.finfo(colours.dtype).max) if np.isfinite(nodata) else np.inf
            nodata = np.clip(nodata, -largest, largest).astype(colours.dtype).item()
        if not colours.palette:
            metadata["nodata"] = nodata
    _read_resolution(page, metadata)
    _read_description(file, page, metadata)
    return metadata if file.is_ome else metadata | read_dialect(file, page)


def _copied_value(file: TiffFile, tag: Any) -> bytes | list[int]:
    """Given fractions as bytes, tifffile would count each as two values."""
    fractions = tag.dtype in (DATATYPE.RATIONAL, DATATYPE.SRATIONAL)
    return list(map(int, tag.value)) if fractions else _stored_value(file, tag)


def _stored_value(file: TiffFile, tag: Any) -> bytes:
    file.filehandle.seek(tag.valueoffset)
    return file.filehandle.read(min(tag.valuebytecount, file.filehandle.size))


def _read_resolution(page: Any, metadata: dict[str, Any]) -> None:
    fractions = [page.tags.valueof(code) for code in (X_RESOLUTION, Y_RESOLUTION)]
    if not all(isinstance(pair, tuple) and len(pair) == 2 and min(pair) > 0 for pair in fractions):
        return
    unit = page.resolutionunit if page.resolutionunit in INCHES_PER_UNIT else RESUNIT.NONE
    if unit in INCHES_PER_UNIT:
        metadata["dpi"] = [dots / length / INCHES_PER_UNIT[unit] for dots, length in fractions]
    if page.tags.valueof(ORIENTATION_TAG) in SIDEWAYS:
        fractions.reverse()
    metadata["tiff"] |= {"resolution": list(map(list, fractions)), "unit": int(unit)}


def _read_description(file: TiffFile, page: Any, metadata: dict[str, Any]) -> None:
    tiff = metadata["tiff"]
    if file.is_imagej and not file.is_ome:
        metadata["imagej"] = page.imagej_description
    elif file.is_shaped:
        stored = (file.shaped_metadata or [{}])[0]
        tiff["shaped"] = {key: stored[key] for key in stored if key not in ("shape", "truncated")}
    if not (file.is_ome or file.is_imagej) and page.description != page.shaped_description:
        # Readers take a description that begins with "Aperio" to mean that scanner's pages.
        metadata["description"] = "From " * file.is_svs + page.description
    if file.is_ome or file.is_imagej or file.is_lsm or file.is_stk:
        tiff["inverted"] = page.photometric == PHOTOMETRIC.MINISWHITE
        tiff["rgb"] = page.samplesperpixel >= 3 and tiff["rgb"]
        if page.colormap is not None and page.colormap.shape == (3, 256):
            tiff["lookup_table"] = page.colormap.astype("<u2").tobytes()
