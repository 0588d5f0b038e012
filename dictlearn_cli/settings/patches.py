"""Settings of cutting patches from images and preparing them for coding."""

import math
import re
from dataclasses import dataclass
from typing import Any

from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.fields import COUNT, Choice, Number, Settings, setting, switch

DEFAULT_PATCH_SIZE = (8, 8)
MOST_PATCH_PIXELS = 16384
SAMPLE_PATCHES = 500_000
SAMPLE_BYTES = 256 * 10**6


def patch_size(value: Any) -> tuple[int, ...]:
    """Read `8`, `8x12`, `4x8x8` or a list of sides."""
    sides = value if isinstance(value, list | tuple) else re.split("[xX×,]", str(value))
    expected = f"a size such as 8, 8x12 or 4x8x8, of 2 to {MOST_PATCH_PIXELS} pixels"
    try:
        size = tuple(int(COUNT(side)) for side in sides)
    except ValueError:
        raise ValueError(expected) from None
    size = size * 2 if len(size) == 1 else size
    if len(size) not in (2, 3) or not 2 <= math.prod(size) <= MOST_PATCH_PIXELS:
        raise ValueError(expected)
    return size


def size_text(size: tuple[int, ...]) -> str:
    """A size as people type it."""
    return "x".join(map(str, size))


@dataclass(frozen=True)
class SamplingSettings(Settings):
    """Patches"""

    patch_size: tuple[int, ...] | None = setting(
        None,
        patch_size,
        "8, 8x12 or, for volumes, 4x8x8. 8 if left out, or what a patch or init file has.",
        metavar="SIZE",
    )
    stride: int | None = setting(None, COUNT, "Pixels between neighbouring patches. 1 if left out.")
    max_patches: int | None = setting(
        None,
        COUNT,
        f"Draw this many patches at random. If left out, {SAMPLE_PATCHES:,} or as many as fit in "
        f"{SAMPLE_BYTES // 10**6} MB; but extract-patches takes all when given a stride.",
    )
    gray: bool = setting(False, switch, "Convert colour to grey.")
    color: bool = setting(False, switch, "Treat grey images as colour, for a mixed folder.")
    seed: int = setting(0, Number(0, 2**63, whole=True), "Seed of every random choice.")

    def check(self) -> None:
        if self.gray and self.color:
            raise SettingsError("gray and color are both on; choose one")


@dataclass(frozen=True)
class PreprocessingSettings(Settings):
    """Preprocessing"""

    remove_mean: bool | None = setting(
        None,
        switch,
        "Subtract each patch's mean. If left out: on, but off for plain vectors or positive-atoms.",
    )
    normalize: bool | None = setting(
        None,
        switch,
        "Scale each patch to unit norm. If left out: on, but off for plain vectors or max-error.",
    )


@dataclass(frozen=True)
class MosaicSettings(Settings):
    """Picture"""

    order: str = setting(
        "usage", Choice(("usage", "stored")), "usage puts the most used atoms first."
    )
    columns: int | None = setting(None, COUNT, "Atoms per row. If left out, the picture is square.")
    zoom: int | None = setting(
        None, Number(1, 64, whole=True), "Enlargement. If left out, to about 1000 pixels across."
    )


@dataclass(frozen=True)
class ImportSettings(Settings):
    """Dictionaries in .npy and .mat files"""

    patch_size: tuple[int, ...] | None = setting(
        None, patch_size, "The size of their patches, if not square.", metavar="SIZE"
    )
