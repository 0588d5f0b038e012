"""Settings of reading and writing images."""

from dataclasses import dataclass
from typing import Any

from dictlearn_cli.settings.fields import COUNT, Choice, Settings, setting

SAMPLE_TYPES = ("uint8", "uint16", "uint32", "int8", "int16", "int32", "float32", "float64")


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

    max_pixels: int = setting(500_000_000, COUNT, "Refuse an image with more pixels per plane.")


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
        "Sample type of the output, if not the input's. Values are not rescaled.",
    )
