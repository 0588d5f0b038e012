"""Learning from signals with missing values, which are NaN (Mairal, Elad and Sapiro 2008).

    minimise Σ s · (½ w ‖r‖² + penalty(a)),   r = M ⊙ (x − aD − μ),   s = 1 / w = the known share

The term in brackets is what `coding/kernels/masked.py` minimises. Each signal counts in proportion
to what is known of it, which leaves the gradient that complete signals have: −aᵀr.

The k atoms of an l0 code overfit the few known values, and their gradient then teaches little. So
the gradient comes from the lasso, its convex relaxation, whose codes hedge between the atoms that
the known values cannot tell apart. What is reported is still measured on the l0 codes.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from dictlearn_cli.arrays.preprocessing import known_residuals, whole_norms
from dictlearn_cli.coding.coder import Coder
from dictlearn_cli.compute.devices import Array, namespace_of, to_host
from dictlearn_cli.compute.parallel import map_in_order
from dictlearn_cli.models.dictionary.fit import Fit
from dictlearn_cli.settings.coding import CodingSettings

# Signals that one thread codes at a time. A round figure, which bounds their dense codes.
_SHARD = 128
# The relaxation of k non-zeros has λ = this / k, times a signal's norm: about the size of the k-th
# largest entry in the code of a photograph's patch. Chosen by trial, for k of 4 and 10.
_RELAXED_LAMBDA = 0.5


def fit_known_values(
    signals: Array,
    atoms: Array,
    settings: CodingSettings,
    *,
    fit_complete: Callable[[Array, Array, CodingSettings], Fit],
    free_means: int,
    threads: int,
) -> Fit:
    """Complete signals go to `fit_complete`, on their device. The others are coded on the CPU."""
    xp = namespace_of(signals)
    lacking = xp.isnan(signals).any(axis=1)
    if not lacking.any():
        return fit_complete(signals, atoms, settings)
    residuals, filled = xp.empty_like(signals), signals.copy()
    gradient, (uses, energy, magnitude) = xp.zeros_like(atoms), xp.zeros((3, len(atoms)), "f4")
    sums = gradient, uses, energy, magnitude

    def add(rows: Array, part: Fit) -> None:
        residuals[rows] = xp.asarray(part.residuals)
        for total, own in zip(sums, part[1:5], strict=True):
            total += xp.asarray(own)

    if not lacking.all():
        add(~lacking, fit_complete(signals[~lacking], atoms, settings))
    incomplete = xp.flatnonzero(lacking)
    shards = [incomplete[first : first + _SHARD] for first in range(0, len(incomplete), _SHARD)]
    fit_shard = _shard_fitter(to_host(atoms), settings, free_means)
    parts = map_in_order(fit_shard, (to_host(signals[rows]) for rows in shards), threads)
    for rows, part in zip(shards, parts, strict=True):
        add(rows, part)
        filled[rows] = xp.asarray(part.filled)
    return Fit(residuals, *sums, filled, 1 - float(xp.isnan(signals).mean()))


def _shard_fitter(
    atoms: np.ndarray, settings: CodingSettings, free_means: int
) -> Callable[[np.ndarray], Fit]:
    exact = partial(_fit_incomplete, Coder(atoms, settings), free_means)
    if settings.sparsity is None or settings.max_error is not None:
        return exact
    lasso = CodingSettings(
        lam=_RELAXED_LAMBDA / settings.sparsity,
        positive_codes=settings.positive_codes,
        coding_tol=settings.coding_tol,
    )
    coder = Coder(atoms, lasso)

    def relaxed(signals: np.ndarray) -> Fit:
        fit = _fit_incomplete(coder, free_means, signals, whole_norms(signals)[:, None])
        return exact(signals)._replace(gradient=fit.gradient, energy=fit.energy, filled=fit.filled)

    return relaxed


def _fit_incomplete(
    coder: Coder, free_means: int, signals: np.ndarray, units: np.ndarray | int = 1
) -> Fit:
    """Each signal is coded in its own unit, which multiplies its λ."""
    known = ~np.isnan(signals)
    sparse = coder.code(signals / units, known=known, free_means=free_means)
    codes, rebuilt = units * sparse.to_dense(), units * sparse.times(coder.given_atoms)
    residuals, _ = known_residuals(signals - rebuilt, known, free_means)
    shares = known.mean(axis=1, dtype=np.float32)
    return Fit(
        residuals,
        -codes.T @ residuals,
        (codes != 0).sum(axis=0, dtype=np.float32),
        shares @ codes**2,
        shares @ coder.penalty.value(codes),
        filled=rebuilt + residuals,
    )
