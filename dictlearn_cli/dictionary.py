"""A dictionary: its atoms, the patches that they stand for, and how it was trained."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dictlearn_cli.preprocessing import Preprocessing
from dictlearn_cli.settings.patches import size_text


def patch_shape(size: tuple[int, ...], channels: int) -> tuple[int, ...]:
    """The shape of one patch in a file: grey patches have no channel axis."""
    return size if channels == 1 else (*size, channels)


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
    settings: dict[str, Any] = field(default_factory=dict)  # by flag name, such as "lambda"
    usage: np.ndarray | None = None  # (n_atoms,): the share of patches that use each atom
    history: dict[str, np.ndarray] = field(default_factory=dict)  # columns of equal length

    @property
    def patch_shape(self) -> tuple[int, ...]:
        return patch_shape(self.patch_size, self.channels)

    @property
    def shaped_atoms(self) -> np.ndarray:
        """The atoms as `(n_atoms, *patch_shape)`."""
        return self.atoms.reshape(-1, *self.patch_shape)

    def describe(self) -> str:
        return f"{len(self.atoms)} atoms for {describe_patches(self.patch_size, self.channels)}"
