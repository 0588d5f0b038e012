"""Checking arrays where they enter the package. Past this point they are trusted."""

import numpy as np
from numpy.typing import ArrayLike

from dictlearn_cli.compute.parallel import run_in_slices
from dictlearn_cli.settings.errors import InputError


def checked_matrix(array: ArrayLike, name: str, threads: int = 1) -> np.ndarray:
    """`array` as finite, C-ordered float32 rows. It is copied only if need be, never changed."""
    if np.ma.is_masked(array):
        raise InputError(f"{name} has masked values; fill them")
    matrix = _float_rows(array, name)
    _require_finite(matrix, name, "remove or fill those values", threads)
    return matrix


def checked_signals(
    array: ArrayLike, mask: ArrayLike | None, threads: int
) -> tuple[np.ndarray, np.ndarray | None]:
    """As `checked_matrix`, and which values are known: None if all are. The others are 0.

    Missing values are those that `mask` marks, or that a masked array masks.
    """
    signals, missing = _float_rows(array, "signals"), np.ma.getmask(array)
    if mask is not None:
        marked = np.ma.filled(mask, True) != 0
        if marked.shape not in (signals.shape, signals.shape[1:]):
            raise InputError(
                f"mask has the shape {marked.shape}, but signals has {signals.shape}; "
                "pass a mask of that shape, or of one signal's"
            )
        missing = missing | np.broadcast_to(marked, signals.shape)
    known = ~np.asarray(missing) if missing.any() else None
    if known is not None:
        if not known.any():
            raise InputError("every value of signals is masked; mark the missing ones, as True")
        signals = np.where(known, signals, 0)
    _require_finite(signals, "signals", "remove those values, or mark them in mask", threads)
    return signals, known


def _float_rows(array: ArrayLike, name: str) -> np.ndarray:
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
        return np.ascontiguousarray(given, np.float32)


def _require_finite(matrix: np.ndarray, name: str, remedy: str, threads: int) -> None:
    def check(rows: slice) -> None:
        finite = np.isfinite(matrix[rows])
        if not finite.all():
            raise InputError(
                f"{name} holds NaN, infinity or a value too large for float32, as in row "
                f"{rows.start + finite.all(axis=1).argmin()}; {remedy}"
            )

    run_in_slices(check, len(matrix), threads, shortest=512)
