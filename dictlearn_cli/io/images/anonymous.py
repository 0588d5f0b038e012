"""The metadata that a codes file may hold. Codes get shared, and no viewer shows what is in them.

What describes the pixels is kept. Places, owners, serial numbers and paths can hide in any free
text or private tag, so whatever is not listed here is left out.
"""

import struct
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any
from xml.etree import ElementTree

from dictlearn_cli.io.images.layout import Layout
from dictlearn_cli.io.images.losses import IMAGEJ_KEYS

PLAIN_KEYS = (
    *("bilevel", "boolean", "calibration", "channel_names", "colour", "dpi", "dropped"),
    *("durations", "guessed_axes", "icc", "levels", "loop", "lossy", "nodata", "premultiplied"),
    *("heif", "quantisation", "shown_inverted", "white"),
)
PNG_CHUNKS = ("gAMA", "cHRM", "sRGB", "cICP", "pHYs")
# In Pillow's spelling. TIFF has the first six among its own tags.
EXIF_TAGS = (
    *("Make", "Model", "DateTime", "WhitePoint", "PrimaryChromaticities", "Orientation"),
    *("ExposureTime", "FNumber", "ISOSpeedRatings", "DateTimeOriginal", "ExposureBiasValue"),
    *("Flash", "FocalLength", "ColorSpace", "FocalLengthIn35mmFilm", "LensModel", "Gamma"),
)
OME_ELEMENTS = ("Image", "AcquisitionDate", "Pixels", "Channel", "TiffData", "Plane")
IMAGEJ_BLOCKS = (b"luts", b"rang")  # lookup tables and display ranges
# The free text in a NIfTI header, by its length: data_type, db_name, descrip and aux_file.
NIFTI_TEXT = {348: (slice(4, 32), slice(148, 252)), 540: (slice(240, 344),)}
ZARR_KEYS = ("version", "letters", "axes", "scale", "translation")


def anonymous(layout: Layout) -> Layout:
    """`layout` with only the metadata that is listed here."""
    metadata = _only(layout.metadata, PLAIN_KEYS)
    for key, keep in FILTERS.items():
        if key in layout.metadata and (kept := keep(layout.metadata[key])):
            metadata[key] = kept
    return replace(layout, metadata=metadata)


def _only(values: dict[Any, Any], keys: Iterable[Any]) -> dict[Any, Any]:
    return {key: values[key] for key in keys if key in values}


def _exif_codes() -> list[int]:
    from PIL.ExifTags import Base

    return [Base[name].value for name in EXIF_TAGS]


def _exif(block: bytes) -> bytes | None:
    from PIL.ExifTags import IFD
    from PIL.Image import Exif

    with suppress(Exception):  # Pillow raises anything on a broken block.
        stored, kept = Exif(), Exif()
        stored.load(block)
        kept.update(_only(dict(stored), _exif_codes()))
        if camera := _only(stored.get_ifd(IFD.Exif), _exif_codes()):
            kept[IFD.Exif] = camera
        return kept.tobytes().removeprefix(b"Exif\0\0") if kept else None
    return None


def _tiff(tiff: dict[str, Any]) -> dict[str, Any]:
    from dictlearn_cli.io.images.tiff.page_tags import IMAGEJ_TAGS

    tags = {tag[0]: tag for tag in tiff.get("tags", ())}
    kept = list(_only(tags, _exif_codes()).values())
    with suppress(KeyError, struct.error):
        lengths, blocks = (tags[code] for code in IMAGEJ_TAGS)
        kept += _imagej_tags(lengths, blocks, tiff["byte_order"])
    shaped = {"shaped": _only(tiff["shaped"], ["axes"])} if "shaped" in tiff else {}
    return tiff | shaped | {"tags": kept}


def _imagej_description(text: str) -> str:
    lines = text.splitlines(keepends=True)
    return "".join(line for line in lines if line.partition("=")[0] in IMAGEJ_KEYS)


def _imagej_tags(lengths: list[Any], blocks: list[Any], order: str) -> list[list[Any]]:
    """One tag has the lengths of the other's blocks, whose first counts the rest by their kinds."""
    sizes = iter(struct.unpack(f"{order}{lengths[2]}I", lengths[3]))
    start = next(sizes, 0)
    header, kept = blocks[3][:4], []
    for kind, count in struct.iter_unpack(f"{order}4sI", blocks[3][4:start]):
        wanted = (kind if order == ">" else kind[::-1]) in IMAGEJ_BLOCKS
        header += struct.pack(f"{order}4sI", kind, count) if wanted else b""
        for size in islice(sizes, count):
            kept += [blocks[3][start : start + size]] if wanted else []
            start += size
    if not kept:
        return []
    parts, contents = [header, *kept], b"".join([header, *kept])
    packed = struct.pack(f"{order}{len(parts)}I", *map(len, parts))
    return [[*lengths[:2], len(parts), packed], [*blocks[:2], len(contents), contents]]


def _ome(xml: str) -> str:
    from dictlearn_cli.io.images.tiff.ome import parse

    root = parse(xml)
    root.attrib = _only(root.attrib, ("xmlns", "UUID"))
    for element in root.iter():
        element[:] = [child for child in element if child.tag in OME_ELEMENTS]
        if element.tag == "Image":  # Its name is often the path of the first file.
            element.attrib = _only(element.attrib, ["ID"])
    return ElementTree.tostring(root, "unicode")


def _nifti(nifti: dict[str, Any]) -> dict[str, Any]:
    header = bytearray(nifti["header"])
    for field in NIFTI_TEXT[len(header)]:
        header[field] = bytes(len(header[field]))
    return {"header": bytes(header), "extensions": []}


FILTERS: dict[str, Callable[[Any], Any]] = {
    "exif": _exif,
    "tiff": _tiff,
    "imagej": _imagej_description,
    "ome": _ome,
    "nifti": _nifti,
    "png_chunks": lambda chunks: [chunk for chunk in chunks if chunk[0] in PNG_CHUNKS],
    "hdf5": lambda attributes: _only(attributes, ("axes", "element_size_um")),
    "zarr": lambda zarr: (
        _only(zarr, ZARR_KEYS) | {"omero": _only(zarr.get("omero", {}), ("channels", "rdefs"))}
    ),
}
