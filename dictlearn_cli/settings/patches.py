"""Settings of cutting patches from images and preparing them for coding."""

import math
import re
from dataclasses import dataclass
from typing import Any

from dictlearn_cli.errors import SettingsError
from dictlearn_cli.settings.fields import COUNT, Number, Settings, setting, switch

DEFAULT_PATCH_SIZE = (8, 8)
MOST_PATCH_PIXELS = 16384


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
    )
    stride: int = setting(1, COUNT, "Pixels between neighbouring patches.")
    max_patches: int | None = setting(
        None, COUNT, "Draw this many patches at random. If left out, what fits in 200 MB."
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
        None, switch, "Scale each patch to unit norm. If left out: on, but off for plain vectors."
    )
