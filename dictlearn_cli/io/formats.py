"""Telling file formats apart: inputs by their first bytes, outputs by their names."""

import re
from pathlib import Path

from dictlearn_cli.io.streams import first_bytes

# The first suffix of a format is the one that we give it.
IMAGE_SUFFIXES = {
    "png": (".png", ".apng"),
    "jpeg": (".jpg", ".jpeg", ".jpe", ".jfif"),
    "tiff": (".tif", ".tiff", ".btf", ".tf8"),
    "webp": (".webp",),
    "bmp": (".bmp",),
    "gif": (".gif",),
    "pnm": (".pnm", ".pbm", ".pgm", ".ppm"),
    "npy": (".npy",),
}
FORMAT_OF_SUFFIX = {suffix: name for name, known in IMAGE_SUFFIXES.items() for suffix in known}
# Pictures that cannot be read, and whose owner would miss them.
UNSUPPORTED_SUFFIXES = (
    *(".heic", ".heif", ".avif", ".jxl", ".jp2", ".exr", ".psd", ".tga"),
    *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2"),
    *(".czi", ".lif", ".lsm", ".nd2", ".oib", ".oir", ".dm3", ".dm4", ".mrc", ".dcm", ".fits"),
)

SIGNATURES = {
    "png": rb"\x89PNG\r\n\x1a\n",
    "jpeg": rb"\xff\xd8\xff",
    "tiff": rb"II[*+]\0|MM\0[*+]",
    "webp": rb"RIFF....WEBP",
    "bmp": rb"BM",
    "gif": rb"GIF8[79]a",
    "pnm": rb"P[1-6]\s",
    "npy": rb"\x93NUMPY",
    "hdf5": rb"\x89HDF\r\n\x1a\n",
    "mat": rb"MATLAB",
}


def format_of_contents(path: Path | str) -> str | None:
    """A key of `SIGNATURES`, whatever the file is called; None for any other kind of file."""
    start = first_bytes(path)
    matches = (name for name, pattern in SIGNATURES.items() if re.match(pattern, start, re.DOTALL))
    return next(matches, None)


def format_of_name(path: Path | str) -> str | None:
    """The image format that a name asks for, if any."""
    _, dot, suffix = str(path).rpartition(".")
    return FORMAT_OF_SUFFIX.get(dot + suffix.lower())
