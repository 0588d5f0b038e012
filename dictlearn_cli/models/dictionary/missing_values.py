"""Learning from signals with missing values, which are NaN (Mairal, Elad and Sapiro 2008).

    r = M ⊙ (x − aD − μ),   gradient of atom d = −Σ a (r − ⟨r, u⟩ u),   u = M ⊙ d / ‖M ⊙ d‖

The codes a and means μ are those of `coding/kernels/masked.py`. The residual r is zero at missing
values, so each signal counts in proportion to its known share s. Three things differ from complete
data, each because a code has few values to fit.

- A step along u would only move an atom's weight onto the values that happen to be known. Left in,
  it turns a quarter of the atoms into single pixels. For complete signals u is d, and that
  component is dropped too.
- λ is divided by √s, since chance correlations with the atoms are larger by that factor.
- The k atoms of an l0 code overfit the known values, and their gradient teaches little. So it comes
  from the lasso, the convex relaxation, whose codes hedge between the atoms that the known values
  cannot tell apart. What is reported is still measured on the l0 codes.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from dictlearn_cli.arrays.preprocessing import known_residuals, whole_norms
from dictlearn_cli.coding.coder import Coder
from dictlearn_cli.coding.dense import DEPENDENCE_TOL
from dictlearn_cli.compute.devices import Array, namespace_of, to_host
from dictlearn_cli.compute.parallel import map_in_order
from dictlearn_cli.models.dictionary.fit import Fit
from dictlearn_cli.settings.coding import CodingSettings

# Signals that one thread codes at a time. A round figure, which bounds their dense codes.
_SHARD = 128
# The relaxation of k non-zeros has λ = this / k, times a signal's norm. Chosen by trial on
# photographs, for k of 4 and 10. A lower one is slower, and a higher one suits a smaller k.
_RELAXED_LAMBDA = 0.45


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
    fit = partial(_fit_incomplete, Coder(atoms, settings), free_means)
    if settings.rules.weighted:
        return lambda signals: fit(signals, _known_shares(signals) ** -0.5)
    if settings.sparsity is None or settings.max_error is not None:
        return fit
    lasso = CodingSettings(
        lam=_RELAXED_LAMBDA / settings.sparsity,
        positive_codes=settings.positive_codes,
        coding_tol=settings.coding_tol,
    )
    fit_lasso = partial(_fit_incomplete, Coder(atoms, lasso), free_means)

    def fit_relaxed(signals: np.ndarray) -> Fit:
        relaxed = fit_lasso(signals, whole_norms(signals))
        return fit(signals)._replace(
            gradient=relaxed.gradient, energy=relaxed.energy, filled=relaxed.filled
        )

    return fit_relaxed


def _known_shares(signals: np.ndarray) -> np.ndarray:
    return 1 - np.isnan(signals).mean(axis=1, dtype=np.float32)


def _fit_incomplete(
    coder: Coder, free_means: int, signals: np.ndarray, factors: np.ndarray | None = None
) -> Fit:
    """`factors` multiply each signal's λ, which equals coding it in that unit."""
    known, units = ~np.isnan(signals), np.float32(1) if factors is None else factors[:, None]
    sparse = coder.code(signals / units, known=known, free_means=free_means)
    codes, rebuilt = units * sparse.to_dense(), units * sparse.times(coder.given_atoms)
    residuals, _ = known_residuals(signals - rebuilt, known, free_means)
    shares = _known_shares(signals)
    return Fit(
        residuals,
        _gradient(codes, residuals, known, coder.given_atoms, free_means),
        (codes != 0).sum(axis=0, dtype=np.float32),
        shares @ codes**2,
        shares @ coder.penalty.value(codes),
        filled=rebuilt + residuals,
    )


def _gradient(
    codes: np.ndarray, residuals: np.ndarray, known: np.ndarray, atoms: np.ndarray, free_means: int
) -> np.ndarray:
    """The formula above. With free means it is centred, so that atoms of mean zero stay so."""
    masks = known.astype(np.float32)
    along = codes * (residuals @ atoms.T) / (masks @ (atoms**2).T).clip(DEPENDENCE_TOL)
    gradient = atoms * (along.T @ masks) - codes.T @ residuals
    return known_residuals(gradient, np.ones(gradient.shape, bool), free_means)[0]
