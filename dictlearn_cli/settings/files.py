"""Settings of reading and writing images."""

import re
from dataclasses import dataclass
from typing import Any

from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.fields import COUNT, Choice, Number, Settings, setting

SAMPLE_TYPES = ("uint8", "uint16", "uint32", "int8", "int16", "int32", "float32", "float64")
# A round limit on a plane that is read whole: 2 GB for each channel in float32.
MAX_PIXELS = 500_000_000
# A plane that is read by region takes no memory, so this only catches a header that is nonsense.
MAX_PIXELS_BY_REGION = 8_000_000_000
# The highest that Pillow's manual advises: above it, files grow with hardly any gain.
JPEG_QUALITY = 95
SUFFIX_OF_FORMAT = {
    **{"png": ".png", "jpeg": ".jpg", "tiff": ".tif", "ome-tiff": ".ome.tif", "webp": ".webp"},
    **{"bmp": ".bmp", "gif": ".gif", "pnm": ".pnm", "npy": ".npy"},
    **{"zarr": ".ome.zarr", "zarr-0.4": ".ome.zarr", "zarr-0.5": ".ome.zarr"},
    **{"nii": ".nii", "nifti": ".nii.gz", "fits": ".fits", "mrc": ".mrc", "dicom": ".dcm"},
    **{"avif": ".avif", "heic": ".heic"},
}


class FormatChoice(Choice):
    """A format, by its word or by its suffix."""

    def __call__(self, value: Any) -> str:
        word = re.sub(r"^ome[-_]", "ome.", str(value).strip().lower().removeprefix("."))
        fitting = (name for name, suffix in SUFFIX_OF_FORMAT.items() if suffix == f".{word}")
        return super().__call__(next(fitting, word.replace("ome.", "ome-")))


def axis_letters(value: Any) -> str:
    """Y and X, and at most one each of the other axes."""
    letters = str(value).strip().upper()
    distinct = set(letters)
    if len(distinct) < len(letters) or not set("YX") <= distinct <= set("TZCYXS"):
        raise ValueError("one letter per axis out of T, Z, C, Y, X and S, such as ZYX or YXC")
    return letters


@dataclass(frozen=True)
class LimitSettings(Settings):
    """Limits"""

    max_pixels: int = setting(
        MAX_PIXELS,
        COUNT,
        "Refuse an image with more pixels per plane, or per volume for a 3-D patch or PSF. Unless "
        "this is lowered, a plane that is read by region may have "
        f"{MAX_PIXELS_BY_REGION // 10**9} billion.",
    )


@dataclass(frozen=True)
class ReadSettings(LimitSettings):
    """Reading images"""

    axes: str | None = setting(
        None,
        axis_letters,
        "Axes of arrays whose files do not name them, such as ZYX, CYX or YXC.",
    )


@dataclass(frozen=True)
class WriteSettings(Settings):
    """Writing images"""

    dtype: str | None = setting(
        None,
        Choice(SAMPLE_TYPES),
        "Sample type of the output, if not the input's. Values are not rescaled, and a type "
        "that would clip away content is refused.",
    )
    format: str | None = setting(
        None,
        FormatChoice(tuple(SUFFIX_OF_FORMAT)),
        "Format of the outputs in a folder, or on standard output, if not each input's.",
    )
    jpeg_quality: int | None = setting(
        None,
        Number(1, 100, whole=True),
        f"Quality of JPEG outputs. If left out, {JPEG_QUALITY}, or the input's if that is finer.",
    )

    def check(self) -> None:
        if self.jpeg_quality is not None and self.format not in (None, "jpeg"):
            raise SettingsError(f"jpeg-quality is given, but format is {self.format}; drop one")
