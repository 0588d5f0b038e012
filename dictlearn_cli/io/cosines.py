"""`-d dct`: the overcomplete cosine dictionary, a baseline that needs no training and no file."""

import math

from dictlearn_cli.arrays.dictionary import Dictionary
from dictlearn_cli.arrays.preprocessing import row_norms
from dictlearn_cli.io.foreign_atoms import dictionary_of
from dictlearn_cli.models.dictionary.initialisation import dct_atoms
from dictlearn_cli.settings.coding import MAX_ATOMS
from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.patches import DEFAULT_PATCH_SIZE

ATOMS_PER_VALUE = 4  # 256 atoms of 8×8, as in Elad and Aharon (2006)


def cosine_dictionary(size: tuple[int, ...] | None = None, channels: int = 1) -> Dictionary:
    """Atoms of unit norm, for patches of `size` or, if it has one axis, for plain vectors."""
    size = size or DEFAULT_PATCH_SIZE
    if not 1 < (length := math.prod(size) * channels) <= MAX_ATOMS // ATOMS_PER_VALUE:
        raise SettingsError(
            f"dct is for signals of 2 to {MAX_ATOMS // ATOMS_PER_VALUE} values, and not {length}; "
            "give another patch-size, or train a dictionary"
        )
    atoms = dct_atoms(ATOMS_PER_VALUE * length, size, channels)
    return dictionary_of(atoms / row_norms(atoms)[:, None], size)
