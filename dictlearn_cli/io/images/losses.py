"""What an output keeps of its input's metadata, and the names of what it cannot keep.

From a format to itself everything is kept, but for what its module knows to be stale. Another
format keeps what `KEPT_IN` says. `metadata["dropped"]` gathers the names for one warning.
"""

import math
import struct
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from dictlearn_cli.io.formats import IMAGE_FORMATS
from dictlearn_cli.io.images.previews import (
    PRIVATE_BLOCKS,
    without_attachments,
    without_hidden_pictures,
    without_previews,
)

SCREEN_DPI = (1, 72, 96)  # what programs write when they know no resolution
# The lines of ImageJ's description that give shape, calibration and display. Scripts add others.
IMAGEJ_KEYS = (
    *("ImageJ", "images", "channels", "slices", "frames", "hyperstack", "order", "mode", "loop"),
    *("unit", "yunit", "zunit", "tunit", "spacing", "finterval", "fps", "min", "max", "8bitcolor"),
    *("xorigin", "yorigin", "zorigin", "inverty", "cf", "c0", "c1", "c2", "c3", "c4", "c5", "c6"),
    *("vunit", "zeroclip"),
)
# Document name, make, model, date, artist, white point, primaries, copyright: EXIF has these too.
DESCRIPTIVE_TAGS = (269, 271, 272, 306, 315, 318, 319, 33432)
# The description has a key of its own. Nobody misses orientation, page number and software.
UNNAMED_TAGS = (*DESCRIPTIVE_TAGS, 270, 274, 297, 305)
# Nor a PNG's time of writing, its hints on how to show it, or the notes of its program.
UNNAMED_CHUNKS = ("tIME", "bKGD", "sPLT", "sRGB")
UNNAMED_TEXTS = (b"Software", b"date:create", b"date:modify", b"date:timestamp")
TEXT_CHUNKS = ("tEXt", "zTXt", "iTXt")
# What the PNG standard has these chunks hold for sRGB, which a picture without them is shown in.
SRGB_CHUNKS = {
    "gAMA": struct.pack(">I", 45455),
    "cHRM": struct.pack(">8I", 31270, 32900, 64000, 33000, 30000, 60000, 15000, 6000),
}


class Kept(NamedTuple):
    """One key of the metadata."""

    words: str | Callable[[Any], str | None]  # for a message; None if the value says nothing
    formats: tuple[str, ...]


def _listed(what: str, names: Iterable[str]) -> str:
    names = list(dict.fromkeys(names))
    return f"{what}{'s' * (len(names) > 1)} {', '.join(names)}" if names else ""


def _private_blocks(key: str, format: str) -> Kept:
    return Kept(lambda blocks: _listed(PRIVATE_BLOCKS[key], (one[0] for one in blocks)), (format,))


def _png_words(chunks: list[tuple[str, bytes]]) -> str:
    names = []
    for kind, contents in chunks:
        if kind in TEXT_CHUNKS:
            if (keyword := contents.partition(b"\0")[0]) not in UNNAMED_TEXTS:
                names.append(f"{kind} ({keyword.decode('latin-1')})")
        elif kind == "pHYs" and contents[:4] == contents[4:8]:  # It says that pixels are square.
            continue
        elif kind not in UNNAMED_CHUNKS and contents != SRGB_CHUNKS.get(kind):
            names.append(kind)
    return _listed(PRIVATE_BLOCKS["png_chunks"], names)


def tag_words(codes: Iterable[int]) -> str:
    """Tags in a message, as `TIFF tag 34118 (CZ_SEM)`."""
    from tifffile import TIFF

    return _listed("TIFF tag", (f"{code} ({TIFF.TAGS.get(code, 'private')})" for code in codes))


def _tiff_words(tiff: dict[str, Any]) -> str | None:
    codes = [tag[0] for tag in tiff.get("tags", []) if tag[0] not in UNNAMED_TAGS]
    return tag_words(codes) if codes else None


def _zarr_words(zarr: dict[str, Any]) -> str | None:
    names = [*zarr.get("attributes", ()), *zarr.get("array_attributes", ())]
    names += ["translation"] * any(zarr.get("translation", ()))
    members = [path.rpartition("/")[2] for path in zarr.get("members", ())]
    return " and ".join(filter(None, [_listed("Zarr attribute", names), *members]))


def _imagej_words(description: str) -> str | None:
    keys = (line.partition("=")[0] for line in description.split("\n") if line.strip())
    return _listed("ImageJ note", (key for key in keys if key not in IMAGEJ_KEYS))


def _colour_space_words(heif: dict[str, Any]) -> str | None:
    """By ITU-T H.273, these codes are sRGB's or BT.709's, or say nothing."""
    usual = heif.get("primaries", 1) in (1, 2) and heif.get("transfer", 1) in (1, 2, 6, 13)
    return None if usual else "wide or HDR colour space"


_PICTURES = ("png", "jpeg", "tiff", "webp", "avif", "heic")
KEPT_IN = {
    "icc": Kept("ICC profile", _PICTURES),
    "exif": Kept("EXIF", _PICTURES),
    "xmp": Kept("XMP", _PICTURES),
    "iptc": Kept("IPTC", ("jpeg", "tiff")),
    "photoshop": Kept("Photoshop resources", ("jpeg", "tiff")),
    "comment": Kept("comment", ("jpeg", "gif", "pnm")),
    "description": Kept("description", ("tiff",)),
    "dpi": Kept(
        lambda dpi: None if round(dpi[0]) in SCREEN_DPI else "resolution",
        ("png", "jpeg", "tiff", "bmp"),
    ),
    "calibration": Kept("calibration", ("tiff", "zarr", "nifti", "hdf5_dataset", "mrc", "dicom")),
    "channel_names": Kept("channel names", ("tiff", "zarr")),
    "positions": Kept("stage positions", ("tiff",)),
    "vendor_notes": Kept("microscope's settings", ("tiff",)),
    "durations": Kept("frame durations", ("png", "webp", "gif", "avif")),
    "nodata": Kept(
        lambda value: "nodata tag" if math.isfinite(value) else None,
        tuple(name for name, its in IMAGE_FORMATS.items() if its.nodata),
    ),
    "internal_mask": Kept("internal mask", ("tiff",)),
    "ome": Kept("OME-XML", ("tiff",)),
    "imagej": Kept(_imagej_words, ("tiff",)),
    "tiff": Kept(_tiff_words, ("tiff",)),
    "jpeg_segments": _private_blocks("jpeg_segments", "jpeg"),
    "png_chunks": Kept(_png_words, ("png",)),
    "webp_chunks": _private_blocks("webp_chunks", "webp"),
    "gif_extensions": _private_blocks("gif_extensions", "gif"),
    "heif": Kept(_colour_space_words, ("avif", "heic")),
    "heic_items": Kept(
        lambda items: _listed("HEIC item", (one["type"] for one in items)), ("heic",)
    ),
    "zarr": Kept(_zarr_words, ("zarr",)),
    "hdf5": Kept(
        lambda names: _listed(
            "HDF5 attribute", sorted(set(names) - {"axes", "DIMENSION_LABELS", "element_size_um"})
        ),
        ("hdf5_dataset",),
    ),
    "nifti": Kept("NIfTI header", ("nifti",)),
    "fits": Kept("FITS header", ("fits",)),
    "mrc": Kept("MRC header", ("mrc",)),
    "dicom": Kept("DICOM header", ("dicom",)),
}


def lasting_metadata(metadata: dict[str, Any], format: str, *, erases: bool) -> dict[str, Any]:
    """A copy for an output in `format`. If it `erases` things, no second picture may show them."""
    metadata, lost = without_previews(metadata), list[str]()
    if erases or format != "jpeg" or "jpeg_attachments" not in metadata:
        metadata = without_attachments(metadata, lost)
    if erases:
        metadata = without_hidden_pictures(metadata, lost)
    for key, (words, formats) in KEPT_IN.items():
        if format not in formats and metadata.get(key) not in (None, "", b"", []):
            lost.append(words if isinstance(words, str) else words(metadata[key]) or "")
    name_as_lost(metadata, *lost)
    return metadata


def name_as_lost(metadata: dict[str, Any], *words: str) -> None:
    """Have the output's warning name these too."""
    if named := list(dict.fromkeys(filter(None, (*metadata.get("dropped", ()), *words)))):
        metadata["dropped"] = named
