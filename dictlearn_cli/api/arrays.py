"""Checking arrays where they enter the package. Past this point they are trusted."""

import numpy as np
from numpy.typing import ArrayLike

from dictlearn_cli.compute.parallel import run_in_slices
from dictlearn_cli.settings.errors import InputError


def checked_matrix(array: ArrayLike, name: str, threads: int = 1) -> np.ndarray:
    """`array` as finite, C-ordered float32 rows. It is copied only if need be, never changed."""
    try:
        given = np.asarray(array)
    except ValueError:
        raise InputError(f"{name} has rows of different lengths; pass a matrix") from None
    if given.dtype.kind not in "biuf":
        raise InputError(f"{name} holds {given.dtype} values; pass a dense array of real numbers")
    if given.ndim != 2 or given.shape[1] == 0:
        raise InputError(
            f"{name} has the shape {given.shape}; pass a matrix with a vector in each row"
        )
    with np.errstate(over="ignore"):
        matrix = np.ascontiguousarray(given, np.float32)

    def check(rows: slice) -> None:
        finite = np.isfinite(matrix[rows])
        if not finite.all():
            raise InputError(
                f"{name} holds NaN, infinity or a value too large for float32, as in row "
                f"{rows.start + finite.all(axis=1).argmin()}; remove or fill those values"
            )

    run_in_slices(check, len(matrix), threads, shortest=512)
    return matrix
