"""Sparse coding from Python."""

import os
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from dictlearn_cli.api.arrays import checked_matrix, checked_signals
from dictlearn_cli.coding.coder import Coder
from dictlearn_cli.compute.parallel import thread_count
from dictlearn_cli.settings.coding import CodingSettings
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.run import RunSettings

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def sparse_encode(
    signals: ArrayLike,
    atoms: ArrayLike | str | os.PathLike[str],
    *,
    mask: ArrayLike | None = None,
    penalty: str | None = None,
    lam: float | None = None,
    sparsity: int | None = None,
    solver: str | None = None,
    max_error: float | None = None,
    positive_codes: bool = False,
    ridge: float = 0,
    group_size: int | None = None,
    refit: bool = False,
    threads: int | None = None,
) -> "csr_array":
    """Find sparse codes such that `codes @ atoms` is close to `signals`.

    Args:
        signals: (n_signals, n_features), taken as they are, with no preprocessing.
        atoms: (n_atoms, n_features), of any norm; or a dictionary's file; or "dct", the cosines of
            square patches or, if n_features is no square, of vectors.
        mask: non-zero where a value is missing, in the shape of `signals` or of one signal. So is
            what a `numpy.ma` array masks. A code then fits the known values, whose squared error
            is scaled up by n_features / n_known; `codes @ atoms` estimates the others.
        penalty: "l1" minimises ½‖x − aD‖² + lam ‖a‖₁. "group" has lam times the sum of the groups'
            Euclidean norms instead. "l0" minimises ‖x − aD‖² with at most `sparsity` non-zeros.
            It is "l1" unless the other arguments imply another.
        lam: by default in proportion to the RMS value of `signals`.
        sparsity: the most non-zeros in a code.
        solver: "fista" (default) or "active-set" for l1; "iht" (default) or "omp" for l0.
        max_error: "omp" adds atoms until the RMS error per feature is this or less.
        positive_codes: allow no negative entry.
        ridge: adds ½ ridge ‖a‖² to "l1" or "group", as `lambda2` does in `spams.lasso`.
        group_size: the number of consecutive atoms in each group. It divides n_atoms.
        refit: undo the shrinkage, by least squares on the atoms that each code uses.
        threads: by default, the CPUs that this process may use. The result does not depend on it.

    Returns:
        A float32 `scipy.sparse.csr_array` of shape (n_signals, n_atoms).

    Raises:
        ValueError: for an array or a setting that cannot be used.
    """
    settings = CodingSettings(
        penalty, lam, sparsity, solver, max_error, positive_codes, ridge, group_size, refit
    )
    threads = thread_count(RunSettings(threads=threads).threads)
    signals, known = checked_signals(signals, mask, threads)
    if isinstance(atoms, str | os.PathLike):
        from dictlearn_cli.api.loading import atoms_named

        atoms = atoms_named(atoms, signals.shape[1])
    atoms = checked_matrix(atoms, "atoms")
    if len(atoms) == 0 or signals.shape[1] != atoms.shape[1]:
        raise InputError(
            f"atoms of shape {atoms.shape} cannot code signals of shape {signals.shape}; "
            "both are rows of the same length, and there is at least one atom"
        )
    rms = _rms(signals, known) if settings.follows_data else 0.0
    settings = settings.resolved(len(atoms), atoms.shape[1], rms)
    return Coder(atoms, settings).code(signals, threads, known).to_csr(threads)


def _rms(signals: np.ndarray, known: np.ndarray | None) -> float:
    energy = np.einsum("ij,ij->", signals, signals, dtype=np.float64)
    return float(np.sqrt(energy / max(signals.size if known is None else known.sum(), 1)))
