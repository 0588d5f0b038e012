"""Recognising the images that the search of a folder does not take, so as to name them.

Their owner would miss them. Notes, tables and other files that lie among images are not named.
"""

import re
from contextlib import suppress
from pathlib import Path

from dictlearn_cli.io.formats import (
    SIGNATURE_BYTES,
    format_of_contents,
    format_of_name,
    missing_extra,
)
from dictlearn_cli.io.truncation import DICOM_START
from dictlearn_cli.settings.errors import InputError

UNREAD_FORMAT = "passed over, as dictlearn does not read the format; convert to TIFF"
HDF5_FILE = "passed over, as HDF5 may hold many images; name one as FILE.h5:/DATASET"
UNKNOWN_SUFFIX = (
    "passed over, as the name lacks an image's suffix; rename it, or name it as an input"
)

_SUFFIXES = (
    ".jxl .jp2 .j2k .jpx .jxr .exr .hdr .pfm .pam .psd .xcf .tga .pcx .qoi "
    # Camera raw files
    ".raw .dng .cr2 .cr3 .crw .nef .nrw .arw .raf .orf .rw2 .pef .srw .x3f .3fr .iiq "
    # Light microscopes and slide scanners
    ".oib .oif .oir .vsi .zvi .lof .dv .r3d .ics .pic .spe .sif .dcimg .sdt .ptu "
    ".ndpi .scn .mrxs .qptiff .bif "
    # Electron microscopes
    ".dm3 .dm4 .eer .ser .emi .mib "
    # Medical imaging, astronomy and remote sensing
    ".nrrd .mha .mhd .mgh .mgz .mnc .xisf .ecw .sid "
    # Video
    ".avi .mp4 .mov .mkv .webm .mpg .wmv .cine"
)
# Patterns for the start of a file, from the formats' specifications.
_SIGNATURES = (
    rb"....ftyp(?!M4[AB]|avi|hei|mif1)",  # CR3 and video, but not sound, AVIF or HEIC
    rb"\0\0\0\x0c(jP  |JXL )",  # JPEG 2000, JPEG XL
    rb"\x76\x2f\x31\x01",  # OpenEXR
    rb"8BPS",  # Photoshop
    rb"NRRD000",
    rb"LUCAM-RECORDER|II\x97\x01",  # SER of astronomy cameras, and of electron microscopes
    rb"RIFF....AVI ",
)
# The classes of DICOM files that hold no image to restore (PS3.6, table A-1): a directory; raw
# data, registrations and segmentations; waveforms; presentation states; reports; documents;
# spectra; and the structures, plans and records of radiotherapy.
_NO_DICOM_IMAGE = re.compile(
    rb"1\.2\.840\.10008\.(1\.3\.10|5\.1\.4\.1\.1\.(66|9|11|88|104|4\.2|481\.[3-9]))(?!\d)"
)
_FITS_IMAGE = re.compile(rb"NAXIS   = +[2-9] ")
_HEADER_BYTES = 256  # They hold the third element of DICOM, its class, and the third card of FITS.
# GDAL's overviews and masks, and a camera's thumbnails, belong to an image that is taken.
_SIDECARS = (".ovr", ".msk", ".thm")


def format_to_take(path: Path) -> str | None:
    """The format as which a file in a folder is taken: by its suffix, or DICOM by its contents.

    Scanners name their files `IM0001`, or by a UID, and put reports and directories among them.
    Those are no images, and nor are the tables among FITS files.
    """
    if (named := format_of_name(path)) not in (None, "dicom", "fits"):
        return named
    with suppress(OSError), path.open("rb") as file:
        if re.match(DICOM_START, start := file.read(_HEADER_BYTES)):
            return None if _NO_DICOM_IMAGE.search(start) else "dicom"
        if named == "fits" and not _FITS_IMAGE.search(start) and not missing_extra(named):
            from dictlearn_cli.io.images.fits import has_only_tables  # astropy loads slowly.

            return None if has_only_tables(path) else named
    return named


def reason_to_name(path: Path) -> str | None:
    """For a file that is not taken: a warning, if it is an image."""
    name = re.sub(r"\.(gz|bz2|xz|zst)\Z", "", path.name.lower())
    if name.endswith(_SIDECARS) or format_of_name(path):
        return None
    if Path(name).suffix in _SUFFIXES.split() or format_of_name(name):
        return UNREAD_FORMAT
    with suppress(InputError, OSError):  # It is empty or private, and nothing says it is an image.
        with path.open("rb") as file:
            if re.match(b"|".join(_SIGNATURES), file.read(SIGNATURE_BYTES), re.DOTALL):
                return UNREAD_FORMAT
        format = format_of_contents(path)
        if format == "hdf5":
            from dictlearn_cli.io.hdf5 import hdf5_kind  # h5py loads slowly.

            return None if hdf5_kind(path) else HDF5_FILE
        # A text may well begin with "BM" or "P1 ", as BMP and PNM do.
        if format not in (None, "dicom", "mat", "bmp", "pnm"):
            return UNKNOWN_SUFFIX
    return None
