"""Atoms in other programs' files: rows in `.npy` (scikit-learn), columns in `.mat` (SPAMS)."""

import io
import math
from pathlib import Path

import numpy as np

from dictlearn_cli.arrays.dictionary import Dictionary, patch_geometry
from dictlearn_cli.arrays.preprocessing import Preprocessing
from dictlearn_cli.io.atomic import write_bytes
from dictlearn_cli.io.damage import reporting_damage
from dictlearn_cli.io.hdf5 import MAX_WHOLE_BYTES
from dictlearn_cli.io.matrices import mat_bytes, mat_variables
from dictlearn_cli.io.streams import input_name, is_standard_stream, readable_path
from dictlearn_cli.settings.coding import MAX_ATOMS
from dictlearn_cli.settings.errors import InputError, SettingsError
from dictlearn_cli.settings.fields import COUNT
from dictlearn_cli.settings.patches import is_one_pixel, patch_size, size_text

# The variable that is written, and that is taken where a `.mat` file has several matrices.
MATRIX_NAME = "D"

Stored = tuple[np.ndarray, tuple[int, ...] | None]  # atoms first; their size, if the file has it


def export_atoms(path: Path | str, dictionary: Dictionary) -> None:
    """Write `.npy` (also for `-`) or `.mat`, as the name asks."""
    contents = io.BytesIO()
    suffix = Path(path).suffix.lower()
    if suffix == ".npy" or is_standard_stream(path):
        np.save(contents, dictionary.atoms)
    elif suffix == ".mat":
        # MATLAB's toolboxes expect doubles.
        matrix, sides = dictionary.atoms.T.astype(float), np.array(dictionary.patch_size, float)
        contents.write(mat_bytes({MATRIX_NAME: matrix, "patch_size": sides}))
    else:
        raise SettingsError(f"{path}: atoms are exported as .npy or .mat; end the name in one")
    write_bytes(path, contents.getvalue())


def size_to_import(path: Path | str, dictionary: Dictionary) -> str | None:
    """The patch size that must be given to read an export back, if it would be guessed wrong."""
    size = dictionary.patch_size
    guessed = Path(path).suffix.lower() == ".mat" or _square(dictionary.atoms.shape[1]) == size
    return None if guessed or len(size) == 1 else size_text(size)


def import_atoms(path: Path | str, format: str, size: tuple[int, ...] | None) -> Dictionary:
    """Read a file in one of the formats of `READERS`."""
    with reporting_damage(path):
        stored, stored_size = READERS[format](readable_path(path))
        try:
            return dictionary_of(stored, size or stored_size)
        except InputError as refusal:
            raise InputError(f"{input_name(path)}: {refusal}") from None


def dictionary_of(stored: np.ndarray, size: tuple[int, ...] | None = None) -> Dictionary:
    """Atoms (n_atoms, ...) as they are. Rows of no stated `size` are square patches if they can be.

    Patches get the usual preprocessing, and plain vectors none.
    """
    if stored.dtype.kind not in "biuf" or not 2 <= stored.ndim <= 5 or not stored.size:
        raise InputError(f"{stored.dtype} {stored.shape} is not a matrix; give one atom per row")
    if len(stored) > MAX_ATOMS or stored.nbytes > MAX_WHOLE_BYTES:
        raise InputError(f"the atoms are past the limit of {MAX_ATOMS}, or of 2 GiB; give fewer")
    guess = _square(stored.shape[1]) if stored.ndim == 2 else None
    found, channels = patch_geometry(stored.shape[1:], size or guess)
    if size and found != size:
        raise InputError(
            f"atoms of shape {stored.shape[1:]} are not patches of {size_text(size)}; "
            "correct patch-size, or transpose the matrix"
        )
    atoms = finite_atoms(stored)
    if not atoms.any():
        raise InputError("every atom is zero; give another dictionary")
    steps = Preprocessing(len(found) > 1 and not is_one_pixel(found), len(found) > 1)
    return Dictionary(atoms, found, channels, steps)


def finite_atoms(stored: np.ndarray) -> np.ndarray:
    """Atoms of any shape and type as float32 rows."""
    with np.errstate(over="ignore", invalid="ignore"):
        atoms = np.array(stored, np.float32, order="C").reshape(len(stored), -1)
    if not np.isfinite(atoms).all():
        raise ValueError("the atoms hold NaN or infinity")
    return atoms


def _square(length: int) -> tuple[int, int] | None:
    for channels in (1, 3):
        side = math.isqrt(length // channels)
        if side > 1 and side * side * channels == length:
            return side, side
    return None


def _read_npy(path: Path) -> Stored:
    return np.load(path, mmap_mode="r"), None  # mapped, so that a huge shape allocates nothing


def _read_mat(path: Path) -> Stored:
    variables = mat_variables(path)
    matrices = [name for name, value in variables.items() if _is_matrix(value)]
    if MATRIX_NAME not in variables and len(matrices) != 1:
        found = f"several matrices, {', '.join(matrices)}" if matrices else "no dense matrix"
        raise ValueError(f"it has {found}; name the atoms {MATRIX_NAME}")
    matrix = np.asarray(variables[MATRIX_NAME if MATRIX_NAME in variables else matrices[0]])
    sides = np.ravel(variables.get("patch_size", ())).tolist()
    if sides == [len(matrix)] or len(sides) == 2:  # Vectors and whole pictures may be of any size.
        size = tuple(int(COUNT(side)) for side in sides)
    else:
        size = patch_size(sides) if sides else ()
    return np.moveaxis(matrix, -1, 0), size or None


def _is_matrix(value: object) -> bool:
    return (
        isinstance(value, np.ndarray) and value.dtype.kind in "iuf" and np.squeeze(value).ndim > 1
    )


READERS = {"npy": _read_npy, "mat": _read_mat}
