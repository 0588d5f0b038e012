"""The shortest forms of the solvers, to read first. Tests hold the kernels to them."""

import math
from collections.abc import Callable

import numpy as np

from dictlearn_cli.compute.devices import Array, namespace_of

# FISTA ends when no entry moves by more than this share of the largest: float32 holds no more.
_SETTLED = 1e-6


def fista(
    signals: Array, atoms: Array, prox: Callable[[Array, float], Array], slack: float, most: int
) -> Array:
    """Minimise ½‖x − aD‖² + g(a), given the proximal operator of g (Beck and Teboulle 2009).

    It ends once no entry of the gradient is further than `slack` from being optimal.
    """
    xp = namespace_of(signals)
    step, t = 1 / (float(xp.linalg.norm(atoms, 2)) ** 2 or 1), 1.0
    codes = ahead = xp.zeros((len(signals), len(atoms)), signals.dtype)
    for _ in range(most):
        last, codes = codes, prox(ahead + step * (signals - ahead @ atoms) @ atoms.T, step)
        if abs(codes - ahead).max() <= step * slack + _SETTLED * abs(codes).max():
            break
        last_t, t = t, (1 + math.sqrt(1 + 4 * t * t)) / 2
        ahead = codes + (last_t - 1) / t * (codes - last)
    return codes


def omp(signal: np.ndarray, atoms: np.ndarray, sparsity: int) -> np.ndarray:
    """Order-recursive OMP by its definition: add the atom after which least squares errs least."""

    def fit(chosen: list[int]) -> np.ndarray:
        code = np.zeros(len(atoms))
        code[chosen] = np.linalg.lstsq(atoms[chosen].T.astype(float), signal)[0]
        return code

    chosen: list[int] = []
    for _ in range(sparsity):
        tries = np.array([fit([*chosen, atom]) for atom in range(len(atoms))])
        chosen.append(int(np.square(signal - tries @ atoms).sum(axis=1).argmin()))
    return fit(chosen)
