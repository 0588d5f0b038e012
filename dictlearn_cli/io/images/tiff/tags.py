"""The TIFF tags that survive. ImageJ and OME descriptions are copied, not interpreted."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
from tifffile import COMPRESSION, DATATYPE, EXTRASAMPLE, PHOTOMETRIC, RESUNIT, TiffFile

from dictlearn_cli.io.images.layout import Layout
from dictlearn_cli.io.images.orientation import EXIF, GPS, ORIENTATION_TAG, SIDEWAYS
from dictlearn_cli.io.images.tiff.colours import Colours
from dictlearn_cli.io.images.tiff.structure import is_self_contained

X_RESOLUTION, Y_RESOLUTION, XMP, GDAL_NODATA = 282, 283, 700, 42113
# Document name, make, model, date, artist, white point, primaries, copyright.
DESCRIPTIVE_TAGS = (269, 271, 272, 306, 315, 318, 319, 33432)
# IPTC; GeoTIFF and GDAL; ImageJ's labels, lookup tables, display ranges and overlays.
OTHER_TAGS = (33723, 33550, 33922, 34264, 34735, 34736, 34737, 42112, 42113, 50838, 50839)
INCHES_PER_UNIT = {RESUNIT.INCH: 1.0, RESUNIT.CENTIMETER: 1 / 2.54}
OME_TYPES = {"float32": "float", "float64": "double"}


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
            if tag.code in DESCRIPTIVE_TAGS + OTHER_TAGS
        ],
        "rgb": page.photometric not in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE),
    }
    metadata: dict[str, Any] = {"tiff": tiff}
    if page.bitspersample in range(9, 16) and colours.dtype == "uint16":
        metadata["white"] = 2**page.bitspersample - 1
        tiff["bits"] = page.bitspersample
    if colours.alpha and page.extrasamples[-1] == EXTRASAMPLE.ASSOCALPHA:
        metadata["premultiplied"] = True
    if page.iccprofile and not colours.inks:
        metadata["icc"] = bytes(page.iccprofile)
    if XMP in page.tags:
        metadata["xmp"] = _stored_value(file, page.tags[XMP])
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
    return metadata


def description_for(layout: Layout) -> str | None:
    """The ImageDescription of an output."""
    if "ome" not in layout.metadata:
        return layout.metadata.get("imagej", layout.metadata.get("description"))
    name = OME_TYPES.get(layout.dtype, layout.dtype)

    def retyped(pixels: re.Match[str]) -> str:
        element = re.sub(r"""(\s(?:Pixel)?Type=["'])\w+""", rf"\g<1>{name}", pixels[0])
        return element if element == pixels[0] else re.sub(r"\sSignificantBits=.\d+.", "", element)

    return re.sub(r"<(?:\w+:)?Pixels\b[^<>]*", retyped, layout.metadata["ome"])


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
    if file.is_ome:
        metadata["ome"] = file.ome_metadata
        if is_self_contained(file):  # References to itself by name would break under a new one.
            reference = r"<((?:\w+:)?UUID)\b[^<>]*>[^<>]*</\1>"
            metadata["ome"] = re.sub(reference, "", metadata["ome"])
    elif file.is_imagej:
        metadata["imagej"] = page.imagej_description
    elif file.is_shaped:
        stored = (file.shaped_metadata or [{}])[0]
        tiff["shaped"] = {key: stored[key] for key in stored if key not in ("shape", "truncated")}
    if not (file.is_ome or file.is_imagej) and page.description != page.shaped_description:
        metadata["description"] = page.description
    if file.is_ome or file.is_imagej:
        tiff["inverted"] = page.photometric == PHOTOMETRIC.MINISWHITE
        tiff["rgb"] = page.samplesperpixel >= 3 and tiff["rgb"]
        if page.colormap is not None and page.colormap.shape == (3, 256):
            tiff["lookup_table"] = page.colormap.astype("<u2").tobytes()
