"""The solvers in their shortest form, to read first. Tests compare the kernels with them."""

import math
from collections.abc import Callable

import numpy as np

from dictlearn_cli.arrays.preprocessing import known_residuals
from dictlearn_cli.compute.devices import Array, namespace_of

# A move below this share of the largest entry is float32 rounding (about 8 times its epsilon).
_FLOAT32_TOL = 1e-6


def fista(
    signals: Array,
    atoms: Array,
    prox: Callable[[Array, float], Array],
    slack: float,
    max_iterations: int,
) -> Array:
    """Minimise ½‖x − aD‖² + g(a), given the proximal operator of g (Beck and Teboulle 2009).

    It stops once every entry meets the optimality condition to within `slack`.
    """
    xp = namespace_of(signals)
    step, t = 1 / (float(xp.linalg.norm(atoms, 2)) ** 2 or 1), 1.0
    codes = extrapolated = xp.zeros((len(signals), len(atoms)), signals.dtype)
    for _ in range(max_iterations):
        last, codes = (
            codes,
            prox(extrapolated + step * (signals - extrapolated @ atoms) @ atoms.T, step),
        )
        if abs(codes - extrapolated).max() <= step * slack + _FLOAT32_TOL * abs(codes).max():
            break
        last_t, t = t, (1 + math.sqrt(1 + 4 * t * t)) / 2
        extrapolated = codes + (last_t - 1) / t * (codes - last)
    return codes


def restricted(rows: np.ndarray, known: np.ndarray, free_means: int = 0) -> np.ndarray:
    """Signals or atoms (n, n_features) as a solver sees them if only the `known` features count.

    They are zero elsewhere, and scaled to make up for that. If the means of `free_means` channels
    are fitted along with the code, each channel is centred on its known values.
    """
    rows, _ = known_residuals(rows, known, free_means)
    return rows * math.sqrt(len(known) / max(known.sum(), 1))


def omp(signal: np.ndarray, atoms: np.ndarray, sparsity: int) -> np.ndarray:
    """Order-recursive OMP by its definition: add the atom that leaves the smallest residual."""

    def fit(chosen: list[int]) -> np.ndarray:
        code = np.zeros(len(atoms))
        code[chosen] = np.linalg.lstsq(atoms[chosen].T.astype(float), signal)[0]
        return code

    chosen: list[int] = []
    for _ in range(sparsity):
        tries = np.array([fit([*chosen, atom]) for atom in range(len(atoms))])
        chosen.append(int(np.square(signal - tries @ atoms).sum(axis=1).argmin()))
    return fit(chosen)
