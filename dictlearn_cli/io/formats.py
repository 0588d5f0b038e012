"""Telling file formats apart: inputs by their first bytes, outputs by their names."""

import re
from pathlib import Path
from typing import NamedTuple

from dictlearn_cli.io.streams import first_bytes


class Capacity(NamedTuple):
    """What a format for ordinary pictures can hold."""

    types: tuple[str, ...]
    longest_side: int
    alpha: bool = True
    animated: bool = False


class ImageFormat(NamedTuple):
    label: str  # in messages
    suffixes: tuple[str, ...]  # the first is the one that we give it
    signature: bytes  # a pattern for its first bytes
    capacity: Capacity | None = None  # None holds any array


_BYTES, _WORDS = ("uint8",), ("uint8", "uint16")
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
    "tiff": ImageFormat("TIFF", (".tif", ".tiff", ".btf", ".tf8"), rb"II[*+]\0|MM\0[*+]"),
    "webp": ImageFormat(
        "WebP", (".webp",), rb"RIFF....WEBP", Capacity(_BYTES, 16_383, animated=True)
    ),
    "bmp": ImageFormat("BMP", (".bmp",), rb"BM", Capacity(_BYTES, 2**31)),
    "gif": ImageFormat("GIF", (".gif",), rb"GIF8[79]a", Capacity(_BYTES, 65_535, animated=True)),
    "pnm": ImageFormat(
        "PNM", (".pnm", ".pbm", ".pgm", ".ppm"), rb"P[1-6]\s", Capacity(_WORDS, 2**31, alpha=False)
    ),
    "npy": ImageFormat(".npy", (".npy",), rb"\x93NUMPY"),
}
FORMAT_OF_SUFFIX = {suffix: name for name, its in IMAGE_FORMATS.items() for suffix in its.suffixes}
# Pictures that cannot be read, and whose owner would miss them.
UNSUPPORTED_SUFFIXES = (
    *(".heic", ".heif", ".avif", ".jxl", ".jp2", ".exr", ".psd", ".tga"),
    *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2"),
    *(".czi", ".lif", ".lsm", ".nd2", ".oib", ".oir", ".dm3", ".dm4", ".mrc", ".dcm", ".fits"),
)

SIGNATURES = {name: format.signature for name, format in IMAGE_FORMATS.items()}
SIGNATURES |= {"hdf5": rb"\x89HDF\r\n\x1a\n", "mat": rb"MATLAB"}


def listed_formats(conjunction: str, *, as_suffixes: bool = False) -> str:
    """All the image formats, for a message."""
    *words, last = (its.suffixes[0] if as_suffixes else its.label for its in IMAGE_FORMATS.values())
    return f"{', '.join(words)} {conjunction} {last}"


def format_of_contents(path: Path | str) -> str | None:
    """A key of `SIGNATURES`, whatever the file is called; None for any other kind of file."""
    start = first_bytes(path)
    matches = (name for name, pattern in SIGNATURES.items() if re.match(pattern, start, re.DOTALL))
    return next(matches, None)


def format_of_name(path: Path | str) -> str | None:
    """The image format that a name asks for, if any."""
    _, dot, suffix = str(path).rpartition(".")
    return FORMAT_OF_SUFFIX.get(dot + suffix.lower())
