"""Telling file formats apart: inputs by their first bytes, outputs by their names."""

import gzip
import os
import re
import zlib
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from dictlearn_cli.io.streams import first_bytes, is_standard_stream, readable_path
from dictlearn_cli.io.truncation import DICOM_START, FITS_START, MRC_START
from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.files import SUFFIX_OF_FORMAT, WriteSettings


class Capacity(NamedTuple):
    """What a format for ordinary pictures can hold."""

    types: tuple[str, ...]
    longest_side: int
    alpha: bool = True
    animated: bool = False
    deep: bool = False  # It holds the 10 or 12 bits of a still picture that came with them.


class Extra(NamedTuple):
    """An optional part of the install, and a module that it brings."""

    name: str
    module: str


class ImageFormat(NamedTuple):
    label: str  # in messages
    suffixes: tuple[str, ...]  # the first is the one that we give it
    signature: bytes | None  # a pattern for its first bytes
    capacity: Capacity | None = None  # None holds any array
    extra: Extra | None = None
    vendor: bool = False  # It is only read, and its images are written as OME-TIFF.
    nodata: bool = False  # It can declare a value for pixels without data.
    container: bool = False  # A file may hold several images, which its module lists.


def _vendor(name: str, signature: bytes, library: str) -> ImageFormat:
    extra = Extra(name, library)
    return ImageFormat(name.upper(), (f".{name}",), signature, None, extra, True, container=True)


_BYTES, _WORDS = ("uint8",), ("uint8", "uint16")
# A NIfTI file begins with the length of its header, 348 or 540, in either byte order.
_NIFTI = rb"\x5c\x01\0\0|\0\0\x01\x5c|\x1c\x02\0\0|\0\0\x02\x1c"
# Each has a module of its name in `io/images/`.
IMAGE_FORMATS = {
    "png": ImageFormat(
        "PNG", (".png", ".apng"), rb"\x89PNG\r\n\x1a\n", Capacity(_WORDS, 10**6, animated=True)
    ),
    "jpeg": ImageFormat(
        "JPEG",
        (".jpg", ".jpeg", ".jpe", ".jfif"),
        rb"\xff\xd8\xff",
        Capacity(_BYTES, 65_500, alpha=False),
    ),
    "tiff": ImageFormat(
        "TIFF",
        (".tif", ".tiff", ".btf", ".tf8"),
        rb"II[*+]\0|MM\0[*+]",
        nodata=True,
        container=True,
    ),
    "webp": ImageFormat(
        "WebP", (".webp",), rb"RIFF....WEBP", Capacity(_BYTES, 16_383, animated=True)
    ),
    "avif": ImageFormat(
        "AVIF",
        (".avif",),
        rb"....ftyp(?:m[is]f1(?:....){1,4})?avi[fs]",
        Capacity(_BYTES, 16_384, animated=True, deep=True),
    ),
    "heic": ImageFormat(
        "HEIC",
        (".heic", ".heif", ".hif"),
        rb"....ftyp(?:hei[cxms]|hev[cx]|m[is]f1)",
        Capacity(_BYTES, 16_384, deep=True),
        Extra("heic", "pillow_heif"),
        container=True,
    ),
    "bmp": ImageFormat("BMP", (".bmp",), rb"BM", Capacity(_BYTES, 2**31)),
    "gif": ImageFormat("GIF", (".gif",), rb"GIF8[79]a", Capacity(_BYTES, 65_535, animated=True)),
    "pnm": ImageFormat(
        "PNM", (".pnm", ".pbm", ".pgm", ".ppm"), rb"P[1-6]\s", Capacity(_WORDS, 2**31, alpha=False)
    ),
    "npy": ImageFormat(".npy", (".npy",), rb"\x93NUMPY"),
    "zarr": ImageFormat("OME-Zarr", (".zarr",), None, extra=Extra("zarr", "zarr"), container=True),
    "nifti": ImageFormat("NIfTI", (".nii", ".nii.gz"), _NIFTI, extra=Extra("nifti", "nibabel")),
    "fits": ImageFormat(
        "FITS",
        (".fits", ".fit", ".fts", ".fz", ".fits.gz"),
        FITS_START,
        extra=Extra("fits", "astropy"),
        nodata=True,
        container=True,
    ),
    "dicom": ImageFormat(
        "DICOM",
        (".dcm", ".dicom", ".ima"),
        DICOM_START,
        None,
        Extra("dicom", "pydicom"),
        nodata=True,
    ),
    "mrc": ImageFormat(
        "MRC", (".mrc", ".mrcs", ".st", ".ali", ".rec"), MRC_START, None, Extra("mrc", "mrcfile")
    ),
    "hdf5_dataset": ImageFormat("FILE.h5:/DATASET", (".h5:/image",), None),
    "czi": _vendor("czi", rb"ZISRAWFILE", "czifile"),
    "nd2": _vendor("nd2", rb"\xda\xce\xbe\x0a", "nd2"),
    "lif": _vendor("lif", rb"\x70\0\0\0....\x2a", "liffile"),
}
# Older files of these have no signature, or that of JPEG 2000, so there the suffix decides.
KNOWN_BY_SUFFIX = ("dicom", "mrc", "nd2")
GZIPPED = {".nii.gz": "nifti", ".fits.gz": "fits"}
# TIFFs in the dialects of microscopes and slide scanners, which we read and cannot write.
DIALECT_SUFFIXES = (".lsm", ".stk", ".svs")
FORMAT_OF_SUFFIX = {suffix: name for name, its in IMAGE_FORMATS.items() for suffix in its.suffixes}
FORMAT_OF_SUFFIX |= dict.fromkeys(DIALECT_SUFFIXES, "tiff")
ZARR_DOCUMENTS = ("zarr.json", ".zgroup", ".zarray")

SIGNATURE_BYTES = 212  # MRC's ends here.
# DICOM and MRC may begin with any bytes, even with another's signature, so they are tried first.
SIGNATURES = {"dicom": DICOM_START, "mrc": MRC_START}
SIGNATURES |= {name: its.signature for name, its in IMAGE_FORMATS.items() if its.signature}
SIGNATURES |= {"hdf5": rb"\x89HDF\r\n\x1a\n", "mat": rb"MATLAB"}
_HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5", ".nxs", ".ims")
_CONTAINER_SUFFIXES = [
    suffix for suffix, format in FORMAT_OF_SUFFIX.items() if IMAGE_FORMATS[format].container
]
# The ways to name a part of a file, as patterns for the file and the part. A colon alone is not
# enough, since it may be in the name of any file or folder.
_PARTS = [
    re.compile(pattern, re.IGNORECASE | re.DOTALL)
    for pattern in (
        rf"(.*?(?:{'|'.join(map(re.escape, (*_HDF5_SUFFIXES, '.czi', '.nd2', '.lif')))})):(.+)",
        rf"(.*?(?:{'|'.join(map(re.escape, _CONTAINER_SUFFIXES))})):(/.+)",
        r"(.{2,}?):((?:/[^/]+)*/\d+)",  # after any name but a drive's, a path that ends in a number
    )
]
_SUFFIX = re.compile(r"(?:\.ome)?(\.nii\.gz|\.fits\.[fg]z|\.\w+)\Z", re.IGNORECASE)


def listed_formats(conjunction: str, *, as_suffixes: bool = False) -> str:
    """The image formats, for a message. As suffixes, only those that can be written."""
    formats = [its for its in IMAGE_FORMATS.values() if not (as_suffixes and its.vendor)]
    *words, last = (its.suffixes[0] if as_suffixes else its.label for its in formats)
    return f"{', '.join(words)} {conjunction} {last}"


def missing_extra(format: str) -> str | None:
    """What to tell a user whose install lacks the library for a format."""
    its = IMAGE_FORMATS[format]
    if its.extra is None or find_spec(its.extra.module):
        return None
    return (
        f"{its.label} needs an extra; in dictlearn's folder, run pip install '.[{its.extra.name}]'"
    )


def split_dataset(path: Path | str) -> tuple[Path, str | None]:
    """`file.h5:/path` as the file and the dataset in it, or `file.lif:/2` and the image.

    Any other path has no dataset.
    """
    if ":" in (text := str(path)):
        for pattern in _PARTS:
            if match := pattern.fullmatch(text.replace(os.sep, "/")):
                return Path(match[1]), "/" + match[2].strip("/")
    return Path(path), None


def is_zarr(path: Path | str) -> bool:
    """Whether a path is a folder that holds one Zarr array or group."""
    documents = (f"{path}/{name}" for name in ZARR_DOCUMENTS)
    return os.path.isdir(path) and any(map(os.path.isfile, documents))  # noqa: PTH112  (quicker)


def format_of_contents(path: Path | str) -> str | None:
    """A key of `IMAGE_FORMATS` or `SIGNATURES`, whatever the file is called; or else None."""
    if ":" in str(path):
        if format_of_name(path) == "hdf5_dataset":
            return "hdf5_dataset"
        path = split_dataset(path)[0]
    if is_zarr(path):
        return "zarr"
    start, candidates = first_bytes(path, SIGNATURE_BYTES), list(SIGNATURES)
    with suppress(OSError, EOFError, zlib.error):
        if start.startswith(b"\x1f\x8b"):
            with gzip.open(readable_path(path)) as file:
                start, candidates = file.read(SIGNATURE_BYTES), list(GZIPPED.values())
    matches = (name for name in candidates if re.match(SIGNATURES[name], start, re.DOTALL))
    named = format_of_name(path)
    return next(matches, named if named in KNOWN_BY_SUFFIX else None)


def format_of_name(path: Path | str) -> str | None:
    """The image format that a name stands for, if any."""
    name = str(path).rstrip("/").lower()
    if ":" in name and (part := split_dataset(name))[1]:
        return "hdf5_dataset" if part[0].suffix in _HDF5_SUFFIXES else format_of_name(part[0])
    _, dot, suffix = name.rpartition(".")
    if suffix == "gz":
        return next((format for end, format in GZIPPED.items() if name.endswith(end)), None)
    return FORMAT_OF_SUFFIX.get(dot + suffix)


def is_only_read(path: Path | str) -> bool:
    """Whether a name stands for a format that is read and never written."""
    format = format_of_name(path)
    return bool(format and IMAGE_FORMATS[format].vendor) or str(path).lower().endswith(
        DIALECT_SUFFIXES
    )


def output_name(name: str, format: str | None = None) -> str:
    """The name that an input takes in an output folder, under `--format` if that is given."""
    if format is None and format_of_name(name) == "hdf5_dataset":
        return name
    name = as_own_file(name)
    if format is None and not is_only_read(name):
        return name
    suffix = SUFFIX_OF_FORMAT[format or "ome-tiff"]
    return name if _is_named_as(name, suffix) else stem_of(name) + suffix


def as_own_file(name: str) -> str:
    """`a.tif:/2` as `a-2.tif`. Any other name stays."""
    if ":" not in name:
        return name
    file, part = split_dataset(name)
    return with_part(file.as_posix(), part) if part else name


def with_part(name: str, part: str) -> str:
    """`a.ome.tif` as `a-2.ome.tif`, for the part `/2`; and `a.h5:/x` as `a-2.h5:/x`."""
    file, dataset = split_dataset(name)
    stem = stem_of(file.as_posix())
    suffix = file.as_posix().removeprefix(stem)
    return stem + part.replace("/", "-") + suffix + (f":{dataset}" if dataset else "")


def stem_of(name: str) -> str:
    """A name without the suffix of its format, which may be double, as `.ome.tif` is."""
    name = as_own_file(name)
    known = format_of_name(name) or name.lower().endswith(_HDF5_SUFFIXES)
    return _SUFFIX.sub("", name) if known else name


def check_output_name(path: Path | str, writing: WriteSettings) -> None:
    """Refuse, before any work, the name of one output that the settings contradict."""
    format = None if is_standard_stream(path) else format_of_name(path)
    if writing.format and format not in (None, format_of_name(SUFFIX_OF_FORMAT[writing.format])):
        raise SettingsError(
            f"format is {writing.format}, but the output is {path}; name a folder, or drop format"
        )
    if writing.jpeg_quality is not None and format not in (None, "jpeg"):
        raise SettingsError(f"jpeg-quality is given, but {path} is no JPEG; leave it out")


def _is_named_as(path: Path | str, suffix: str) -> bool:
    if suffix in (".ome.tif", ".nii", ".nii.gz"):  # Two kinds share each of these formats.
        return str(path).lower().endswith((suffix, suffix.replace(".tif", ".tiff")))
    return format_of_name(path) == format_of_name(suffix) and not is_only_read(path)
