"""Settings of extracting patches from images and preparing them for coding."""

import math
import re
from dataclasses import dataclass
from typing import Any

from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.fields import COUNT, Choice, Number, Settings, setting, switch

DEFAULT_PATCH_SIZE = (8, 8)  # as in K-SVD (Aharon, Elad and Bruckstein 2006)
MAX_PATCH_PIXELS = 128 * 128  # a round limit, so that a typo cannot fill the memory
# Round caps on the training sample. The default 1000 steps of 512 see about this many patches.
SAMPLE_PATCHES = 500_000
SAMPLE_BYTES = 256 * 10**6
WHOLE = "whole"
MATRIX_SUFFIXES = (".npy", ".npz", ".mat")
USUAL_VARIABLE = "X"


def patch_size(value: Any) -> tuple[int, ...]:
    """Read `8`, `8x12`, `4x8x8` or a list of sides."""
    sides = value if isinstance(value, list | tuple) else re.split("[xX×,]", str(value))
    expected = f"a size such as 8, 8x12 or 4x8x8, of up to {MAX_PATCH_PIXELS} pixels"
    try:
        size = tuple(int(COUNT(side)) for side in sides)
    except ValueError:
        raise ValueError(expected) from None
    size = size * 2 if len(size) == 1 else size
    if len(size) not in (2, 3) or math.prod(size) > MAX_PATCH_PIXELS:
        raise ValueError(expected)
    return size


def size_or_whole(value: Any) -> tuple[int, ...] | str:
    """A patch size, or the word for each image as one patch."""
    if str(value).strip().lower() == WHOLE:
        return WHOLE
    try:
        return patch_size(value)
    except ValueError as expected:
        raise ValueError(f"{expected}, or {WHOLE}") from None


def is_one_pixel(size: tuple[int, ...]) -> bool:
    """Whether a signal is the channels of one pixel, such as a spectrum."""
    return len(size) > 1 and math.prod(size) == 1


def size_text(size: tuple[int, ...]) -> str:
    """A size as people type it."""
    return "x".join(map(str, size))


@dataclass(frozen=True)
class ShapeSettings(Settings):
    """Patches"""

    patch_size: tuple[int, ...] | str | None = setting(
        None,
        size_or_whole,
        "The shape of atoms that are plain vectors or come from .npy or .mat, if not square. "
        "whole takes each image as one patch.",
        metavar="SIZE",
    )

    @property
    def whole(self) -> bool:
        return self.patch_size == WHOLE

    @property
    def size(self) -> tuple[int, ...] | None:
        """The sides, if they were given."""
        return self.patch_size if isinstance(self.patch_size, tuple) else None


@dataclass(frozen=True)
class SamplingSettings(ShapeSettings):
    """Patches"""

    patch_size: tuple[int, ...] | str | None = setting(
        None,
        size_or_whole,
        "8, 8x12, for volumes 4x8x8, 1 for each pixel's spectrum, or whole for each image as one "
        "patch. 8 if left out, or what a patch or init file has.",
        metavar="SIZE",
    )
    stride: int | None = setting(None, COUNT, "Pixels between neighbouring patches. 1 if left out.")
    max_patches: int | None = setting(
        None,
        COUNT,
        f"Draw this many patches at random. If left out, {SAMPLE_PATCHES:,} or as many as fit in "
        f"{SAMPLE_BYTES // 10**6} MB; but extract-patches takes all with a stride or whole.",
    )
    gray: bool = setting(False, switch, "Convert colour to grey.")
    color: bool = setting(False, switch, "Treat grey images as colour, for a mixed folder.")
    seed: int = setting(0, Number(0, 2**63, whole=True), "Seed of every random choice.")

    def check(self) -> None:
        if self.gray and self.color:
            raise SettingsError("gray and color are both on; choose one")


@dataclass(frozen=True)
class IncompleteSettings(Settings):
    """Patches"""

    keep_incomplete: bool = setting(
        False,
        switch,
        "Keep patches that have some invalid pixels, with NaN there. train and encode use the "
        "rest of such a patch.",
    )


@dataclass(frozen=True)
class VectorSettings(Settings):
    """Vectors"""

    vectors: bool = setting(
        False, switch, "Take each row of a .npy, .npz or .mat matrix as one signal."
    )
    variable: str | None = setting(
        None,
        str,
        f"The matrix to take from .npz or .mat. If left out, the only one, or {USUAL_VARIABLE}.",
        metavar="NAME",
    )

    def check(self) -> None:
        if self.variable is not None and not self.vectors:
            raise SettingsError("variable names a matrix of vectors; give --vectors too")

    @property
    def suffixes(self) -> tuple[str, ...] | None:
        """What folders are searched for, if not for images."""
        return MATRIX_SUFFIXES if self.vectors else None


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
class MontageSettings(Settings):
    """Montage"""

    order: str = setting(
        "usage", Choice(("usage", "stored")), "usage puts the most used atoms first."
    )
    columns: int | None = setting(None, COUNT, "Atoms per row. If left out, the montage is square.")
    zoom: int | None = setting(
        None, Number(1, 64, whole=True), "Enlargement. If left out, to about 1000 pixels across."
    )


@dataclass(frozen=True)
class ImportSettings(Settings):
    """Dictionaries in .npy and .mat files"""

    patch_size: tuple[int, ...] | None = setting(
        None, patch_size, "The size of their patches, if not square.", metavar="SIZE"
    )
