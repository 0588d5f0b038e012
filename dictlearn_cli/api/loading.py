"""Reading dictionaries and codes from Python."""

import math
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from dictlearn_cli.arrays.dictionary import Dictionary
from dictlearn_cli.io import dictionary_file
from dictlearn_cli.settings.encoding import ExportSettings
from dictlearn_cli.settings.fields import names_dct
from dictlearn_cli.settings.patches import ImportSettings

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class StoredDictionary:
    """What `load_dictionary` gives. Where an array is wanted, it stands for its atoms."""

    atoms: np.ndarray  # float32 (n_atoms, n_features)
    patch_shape: tuple[int, ...]  # of one atom
    remove_mean: bool  # from each channel of each signal, before it was coded
    normalize: bool  # each signal, after that
    settings: dict[str, Any]  # by YAML key, such as "lambda"
    usage: np.ndarray | None  # (n_atoms,): the share of signals that use each atom
    history: dict[str, np.ndarray]  # of its training: columns of equal length
    _whole: Dictionary = field(repr=False)  # as the engine takes it

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.atoms, dtype, copy=copy)


@dataclass(frozen=True, eq=False)
class StoredCodes:
    """What `load_codes` gives. A patch is `norm * (code @ dictionary.atoms) + mean`."""

    codes: "csr_array"  # float32 (n_rows, n_atoms)
    rows: np.ndarray  # (n_rows,) records of name, index and, unless pooled, z, y, x and channel
    means: np.ndarray | None  # (n_rows, channels of the atoms); None if pooled
    norms: np.ndarray | None  # (n_rows,); None if pooled
    dictionary: StoredDictionary  # with the settings that the codes were made with


def load_dictionary(
    path: str | os.PathLike[str], *, patch_size: int | tuple[int, ...] | None = None
) -> StoredDictionary:
    """Read a dictionary file, or atoms from `.npy` (rows) or `.mat` (columns).

    Args:
        path: the file, or "dct" for the overcomplete cosine dictionary.
        patch_size: the shape of the atoms in `.npy` or `.mat`, if they are not square; or of those
            of "dct", if not 8×8.

    Returns:
        A record of `atoms`, `patch_shape`, `remove_mean`, `normalize`, `settings`, `usage` and
        `history`. `sparse_encode` and `learn_atoms` take it in place of an array.

    Raises:
        ValueError: for a file that is missing, damaged or of another kind.
    """
    size = ImportSettings(patch_size).patch_size  # type: ignore[arg-type]
    return _stored(dictionary_file.load_dictionary(os.fspath(path), size))


def load_codes(path: str | os.PathLike[str], *, pool: str | None = None) -> StoredCodes:
    """Read a codes file as one sparse matrix, with the rows of all its inputs in order.

    Args:
        pool: "max" or "mean" gives one row for each image, from its codes' absolute values.

    Returns:
        A record of `codes`, `rows` (where each came from), `means`, `norms` and `dictionary`.

    Raises:
        ValueError: for a file that is missing, damaged or of another kind.
    """
    from dictlearn_cli.io.codes_file import open_codes
    from dictlearn_cli.io.codes_table import gather_codes

    pool = ExportSettings(pool).pool
    with open_codes(Path(path)) as codes:
        return StoredCodes(*gather_codes(codes, pool), _stored(codes.dictionary))


def atoms_named(name: str | os.PathLike[str], n_features: int) -> np.ndarray:
    """The atoms that a path or "dct" stands for.

    The cosines are those of a square patch if `n_features` is a square, and else of a vector.
    """
    side = math.isqrt(n_features)
    size = (side, side) if side * side == n_features else (n_features,)
    path = os.fspath(name)
    return dictionary_file.load_dictionary(path, size if names_dct(path) else None).atoms


def _stored(dictionary: Dictionary) -> StoredDictionary:
    return StoredDictionary(
        dictionary.atoms,
        dictionary.patch_shape,
        dictionary.preprocessing.remove_mean,
        dictionary.preprocessing.normalize,
        dictionary.settings,
        dictionary.usage,
        dictionary.history,
        dictionary,
    )
