"""Recognising the images that the search of a folder does not take, so as to name them.

Their owner would miss them. Notes, tables and other files that lie among images are not named.
"""

import re
from contextlib import suppress
from pathlib import Path

from dictlearn_cli.io.formats import format_of_contents, format_of_name
from dictlearn_cli.settings.errors import InputError

UNREAD_FORMAT = "passed over, as dictlearn does not read the format; convert to TIFF"
HDF5_FILE = "passed over, as HDF5 may hold many images; name one as FILE.h5:/DATASET"
UNKNOWN_SUFFIX = (
    "passed over, as the name lacks an image's suffix; rename it, or name it as an input"
)

_SUFFIXES = (
    ".heic .heif .avif .jxl .jp2 .j2k .jpx .jxr .exr .hdr .pfm .pam .psd .xcf .tga .pcx .qoi "
    # Camera raw files
    ".raw .dng .cr2 .cr3 .crw .nef .nrw .arw .raf .orf .rw2 .pef .srw .x3f .3fr .iiq "
    # Light microscopes and slide scanners
    ".oib .oif .oir .vsi .zvi .lof .dv .r3d .ics .pic .spe .sif .dcimg .sdt .ptu "
    ".ndpi .scn .mrxs .qptiff .bif "
    # Electron microscopes
    ".dm3 .dm4 .mrc .mrcs .st .ali .rec .eer .ser .emi .mib "
    # Medical imaging, astronomy and remote sensing
    ".dcm .dicom .ima .nrrd .mha .mhd .mgh .mgz .mnc .fits .fit .fts .fz .xisf .ecw .sid "
    # Video
    ".avi .mp4 .mov .mkv .webm .mpg .wmv .cine"
)
# Patterns for the start of a file, from the formats' specifications.
_SIGNATURES = (
    rb".{128}DICM",
    rb".{208}MAP ",  # MRC
    rb"SIMPLE  =",  # FITS
    rb"....ftyp(?!M4[AB])",  # HEIC, AVIF, CR3 and video, but not sound
    rb"\0\0\0\x0c(jP  |JXL )",  # JPEG 2000, JPEG XL
    rb"\x76\x2f\x31\x01",  # OpenEXR
    rb"8BPS",  # Photoshop
    rb"NRRD000",
    rb"LUCAM-RECORDER|II\x97\x01",  # SER of astronomy cameras, and of electron microscopes
    rb"RIFF....AVI ",
)
_SIGNATURE_BYTES = 212
# GDAL's overviews and masks, and a camera's thumbnails, belong to an image that is taken.
_SIDECARS = (".ovr", ".msk", ".thm")


def reason_to_name(path: Path) -> str | None:
    """For a file without the suffix of a format that we read: a warning, if it is an image."""
    name = re.sub(r"\.(gz|bz2|xz|zst)\Z", "", path.name.lower())
    if name.endswith(_SIDECARS):
        return None
    if Path(name).suffix in _SUFFIXES.split() or format_of_name(name):
        return UNREAD_FORMAT
    with suppress(InputError, OSError):  # It is empty or private, and nothing says it is an image.
        with path.open("rb") as file:
            if re.match(b"|".join(_SIGNATURES), file.read(_SIGNATURE_BYTES), re.DOTALL):
                return UNREAD_FORMAT
        format = format_of_contents(path)
        if format == "hdf5":
            from dictlearn_cli.io.hdf5 import hdf5_kind  # h5py loads slowly.

            return None if hdf5_kind(path) else HDF5_FILE
        # A text may well begin with "BM" or "P1 ", as BMP and PNM do.
        if format not in (None, "mat", "bmp", "pnm"):
            return UNKNOWN_SUFFIX
    return None
