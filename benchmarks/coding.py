"""Sparse coding beside SPAMS, scikit-learn and SPORCO. `python -m benchmarks.coding [images]`

Every time is that of the whole Python call, arrays in and sparse matrix out: the best of a few.
Quality is the objective's excess over that of SPAMS on the same signals; below zero is better.
"""

import time
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import spams
from scipy.sparse import csr_array
from sklearn.decomposition import sparse_encode as sklearn_encode
from sporco.admm.bpdn import BPDN
from threadpoolctl import threadpool_limits

from benchmarks.processes import print_table
from benchmarks.workload import (
    LAMBDA,
    N_ATOMS,
    PATCH_SIZE,
    SPARSITY,
    THREADS,
    image_folder,
    patches,
)
from dictlearn_cli import learn_atoms, sparse_encode

TRAINING_SIGNALS = 20_000
# The slow peers get fewer signals.
SIGNALS, OTHER_SIGNALS, FEW_SIGNALS = 100_000, 10_000, 1000
SOLVERS = ("fista", "active-set", "omp", "iht")


class Shape(NamedTuple):
    size: int = PATCH_SIZE
    n_atoms: int = N_ATOMS
    colour: bool = False

    def __str__(self) -> str:
        return f"{self.size}×{self.size}{' colour' * self.colour}, {self.n_atoms} atoms"


class Problem(NamedTuple):
    """With `lam` None, the penalty is l0."""

    signals: np.ndarray
    atoms: np.ndarray
    lam: float | None

    def objective(self, codes: csr_array) -> float:
        error = np.square(self.signals - codes @ self.atoms).sum(dtype=float)
        return (
            error if self.lam is None else error / 2 + self.lam * abs(codes.data).sum(dtype=float)
        )


OTHER_SHAPES = Shape(12, 512), Shape(8, 384, colour=True), Shape(7, 173), Shape(28, 200)
OTHER_LAMBDAS = 0.02, 0.05, 0.3, 0.5
STANDARD = Shape()


@cache
def workload(folder: Path, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """Signals, and atoms learned from other signals."""
    count = SIGNALS if shape == STANDARD else OTHER_SIGNALS
    rows = patches(folder, count + TRAINING_SIGNALS, shape.size, shape.colour)
    atoms = learn_atoms(rows[:TRAINING_SIGNALS], shape.n_atoms, lam=LAMBDA, steps=200)
    return rows[TRAINING_SIGNALS:], atoms


def problem_for(
    folder: Path, solver: str, count: int, shape: Shape = STANDARD, lam: float = LAMBDA
) -> Problem:
    signals, atoms = workload(folder, shape)
    return Problem(signals[:count], atoms, lam if solver in ("fista", "active-set") else None)


def with_dictlearn(solver: str, problem: Problem, threads: int = THREADS) -> csr_array:
    limit = {"sparsity": SPARSITY} if problem.lam is None else {"lam": problem.lam}
    return sparse_encode(problem.signals, problem.atoms, solver=solver, threads=threads, **limit)


def with_spams(problem: Problem) -> Any:
    columns, matrix = problem.signals.T, problem.atoms.T
    if problem.lam is None:
        # Without `eps` and `lambda1`, its float32 OMP returns empty codes.
        return spams.omp(columns, matrix, L=SPARSITY, eps=0.0, lambda1=0.0, numThreads=THREADS).T
    return spams.lasso(columns, D=matrix, lambda1=problem.lam, numThreads=THREADS).T


def with_sklearn(problem: Problem) -> Any:
    if problem.lam is None:
        options = {"algorithm": "omp", "n_nonzero_coefs": SPARSITY}
    else:
        options = {"algorithm": "lasso_lars", "alpha": problem.lam}
    return sklearn_encode(problem.signals, problem.atoms, **options)


def with_sporco(problem: Problem) -> Any:
    options = BPDN.Options({"Verbose": False, "MaxMainIter": 500, "RelStopTol": 1e-3})
    return BPDN(problem.atoms.T, problem.signals.T, problem.lam, options).solve().T


def timed(function: Callable[[], Any], seconds: float = 1.0) -> tuple[float, Any]:
    """The best time of the tries that fit in `seconds`, and the result."""
    times: list[float] = []
    while sum(times) < seconds:
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def measured(
    coder: Callable[[Problem], Any], problem: Problem, seconds: float = 1.0
) -> tuple[float, float]:
    """Signals per second, and the objective."""
    coder(problem._replace(signals=problem.signals[:16]))
    best, codes = timed(partial(coder, problem), seconds)
    return len(problem.signals) / best, problem.objective(csr_array(codes))


def standard_rows(folder: Path) -> Iterator[list[str]]:
    for solvers in ("fista", "active-set"), ("omp", "iht"):
        problem, few = (problem_for(folder, solvers[0], n) for n in (SIGNALS, FEW_SIGNALS))
        spams_rate, truth = measured(with_spams, problem, seconds=3)
        few_truth = few.objective(csr_array(with_spams(few)))
        peers = ["", ""]
        for column, peer in enumerate([with_sklearn] + [with_sporco] * (few.lam is not None)):
            rate, objective = measured(peer, few)
            peers[column] = f"{rate:,.0f} ({objective / few_truth - 1:+.0e})"
        for solver in solvers:
            rate, objective = measured(partial(with_dictlearn, solver), problem, seconds=2)
            ours = [f"{rate:,.0f}", f"{rate / spams_rate:.1f} ×", f"{objective / truth - 1:+.1e}"]
            yield [solver, *ours, f"{spams_rate:,.0f}", *peers]


def other_rows(folder: Path) -> Iterator[list[str]]:
    cases = [(shape, LAMBDA) for shape in OTHER_SHAPES] + [(STANDARD, lam) for lam in OTHER_LAMBDAS]
    for shape, lam in cases:
        cells = []
        for solvers in [("fista", "active-set")] + [("omp", "iht")] * (lam == LAMBDA):
            problem = problem_for(folder, solvers[0], OTHER_SIGNALS, shape, lam)
            spams_rate, truth = measured(with_spams, problem, seconds=0.5)
            for solver in solvers:
                rate, objective = measured(partial(with_dictlearn, solver), problem, seconds=0.3)
                cells.append(f"{rate / spams_rate:.1f} × ({objective / truth - 1:+.0e})")
        yield [str(shape), str(lam), *cells, *[""] * (len(SOLVERS) - len(cells))]


def scaling_rows(folder: Path) -> Iterator[list[str]]:
    for solver in SOLVERS:
        problem = problem_for(folder, solver, SIGNALS)
        (alone, first), (together, second) = (
            timed(partial(with_dictlearn, solver, problem, threads), 1.5)
            for threads in (1, THREADS)
        )
        same = all(
            getattr(first, part).tobytes() == getattr(second, part).tobytes()
            for part in ("data", "indices", "indptr")
        )
        rates = (f"{len(problem.signals) / seconds:,.0f}" for seconds in (alone, together))
        yield [solver, *rates, f"{alone / together:.2f} ×", "yes" if same else "NO"]


def efficiency_rows(folder: Path) -> Iterator[list[str]]:
    """Only operations that a code cannot do without are counted, so a share is a lower bound."""
    square = np.random.default_rng(0).random((1024, 1024), np.float32)
    with threadpool_limits(1):
        peak = 2 * len(square) ** 3 / timed(lambda: square @ square)[0]
    yield ["BLAS matrix product", "", f"{peak / 1e9:.0f}", "100%"]
    for solver in SOLVERS:
        problem = problem_for(folder, solver, OTHER_SIGNALS)
        seconds, codes = timed(partial(with_dictlearn, solver, problem, 1), 0.5)
        counts = np.diff(codes.indptr)
        # The correlations, then one Gram row per atom in use: once, or after each greedy choice.
        rows = counts * (counts - 1) / 2 if problem.lam is None else counts
        needed = 2 * len(problem.atoms) * (problem.atoms.shape[1] + rows.mean())
        rate = needed * len(counts) / seconds
        yield [solver, f"{needed:,.0f}", f"{rate / 1e9:.0f}", f"{rate / peak:.0%}"]


def main() -> None:
    folder = image_folder()
    warnings.filterwarnings("ignore", module="sklearn")
    with threadpool_limits(THREADS):
        ours = ["Solver", "Patches/s", "Against SPAMS", "Excess"]
        print_table(
            f"Coding the standard workload on {THREADS} threads",
            [*ours, "SPAMS", "scikit-learn (excess)", "SPORCO (excess)"],
            standard_rows(folder),
        )
        print_table(
            "Other shapes and penalties: speed against SPAMS (excess)",
            ["Patches", "λ", *SOLVERS],
            other_rows(folder),
        )
        print_table(
            "Threads",
            ["Solver", "Patches/s on 1", f"On {THREADS}", "Gain", "Same bytes"],
            scaling_rows(folder),
        )
        print_table(
            "Share of the matrix-product rate, on one thread",
            ["Kernel", "Needed operations per patch", "GFLOP/s", "Share"],
            efficiency_rows(folder),
        )


if __name__ == "__main__":
    main()
