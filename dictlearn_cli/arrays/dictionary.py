"""A dictionary: its atoms, the patches that they stand for, and how it was trained."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from dictlearn_cli.arrays.preprocessing import Preprocessing
from dictlearn_cli.settings.coding import CodingSettings
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.fields import name_of
from dictlearn_cli.settings.patches import WHOLE, is_one_pixel, size_text

# A guess for unlabelled 3-D patches: a last axis up to this length is channels, and not the width.
_MAX_GUESSED_CHANNELS = 5


def patch_shape(size: tuple[int, ...], channels: int) -> tuple[int, ...]:
    """The shape of one patch in a file: grey patches have no channel axis."""
    return size if channels == 1 else (*size, channels)


def patch_geometry(
    shape: tuple[int, ...], size: tuple[int, ...] | None = None
) -> tuple[tuple[int, ...], int]:
    """The size and channels of patches stored in `shape`: the inverse of `patch_shape`.

    A `size` that fits decides, and also gives a shape to plain vectors.
    """
    if size and (shape[: len(size)] == size or len(shape) == 1):
        channels, rest = divmod(math.prod(shape), math.prod(size))
        if not rest:
            return size, channels
    if len(shape) == 4 or (len(shape) == 3 and shape[-1] <= _MAX_GUESSED_CHANNELS):
        return shape[:-1], shape[-1]
    return shape, 1


def describe_patches(size: tuple[int, ...], channels: int) -> str:
    """Such as `8x8 grey patches`, for messages."""
    if len(size) == 1:
        return f"vectors of {size[0]} values"
    kind = {1: "grey", 3: "colour"}.get(channels, f"{channels}-channel")
    return f"{size_text(size)} {kind} patches"


@dataclass(frozen=True, eq=False)
class Dictionary:
    """Atoms are rows, each a patch in C order with its channels last."""

    atoms: np.ndarray  # float32 (n_atoms, prod(patch_size) * channels)
    patch_size: tuple[int, ...]  # (height, width), (depth, height, width), or (length,) for vectors
    channels: int = 1
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    settings: dict[str, Any] = field(default_factory=dict)  # by YAML key, such as "lambda"
    usage: np.ndarray | None = None  # (n_atoms,): the share of patches that use each atom
    history: dict[str, np.ndarray] = field(default_factory=dict)  # columns of equal length

    @property
    def patch_shape(self) -> tuple[int, ...]:
        return patch_shape(self.patch_size, self.channels)

    @property
    def shaped_atoms(self) -> np.ndarray:
        """The atoms as `(n_atoms, *patch_shape)`."""
        return self.atoms.reshape(-1, *self.patch_shape)

    @property
    def coding(self) -> CodingSettings:
        """How its patches were coded in training. Imported atoms have every setting unset."""
        keys = {entry.name: name_of(entry).replace("-", "_") for entry in fields(CodingSettings)}
        stored = self.settings
        return CodingSettings(**{name: stored[key] for name, key in keys.items() if key in stored})

    @property
    def whole(self) -> bool:
        """Whether it was trained on whole pictures, rather than on patches of their size."""
        return self.settings.get("patch_size") == WHOLE

    def shaped(self, size: tuple[int, ...]) -> "Dictionary":
        """Plain vectors as patches of `size`, if they are of a length for that."""
        if len(self.patch_size) > 1:
            return self
        found, channels = patch_geometry(self.patch_size, size)
        return replace(self, patch_size=found, channels=channels)

    def rows_of(self, patches: np.ndarray, channels: int) -> np.ndarray:
        """Patches (n, m) as rows of the atoms' length.

        Unless the channels match, each is a grey patch, repeated for a colour dictionary.
        """
        if patches.shape[1] == self.atoms.shape[1]:
            return patches
        apart = patches.reshape(len(patches), -1, channels).swapaxes(1, 2)
        rows = apart.reshape(len(patches) * channels, -1)
        return rows if self.channels == 1 else rows.repeat(self.channels, axis=1)

    def check_channels(self, channels: int) -> None:
        """Other atoms code channels that are not theirs one by one, but a spectrum is a whole."""
        if is_one_pixel(self.patch_size) and channels != self.channels:
            raise InputError(
                f"its pixels do not have the {self.channels} channels of the dictionary's spectra; "
                "use one that fits, or say where they are, as with --axes YXC"
            )

    def describe(self) -> str:
        return f"{len(self.atoms)} atoms for {describe_patches(self.patch_size, self.channels)}"
