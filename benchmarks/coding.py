"""Sparse coding beside SPAMS, in about 90 seconds.

    python -m benchmarks.coding [image folder] [--threads 2] [--slow-peers]

A time is that of the whole Python call, arrays in and codes out: the best of a few, taken in turn
with the peer's. The excess is that of the objective over SPAMS's, so below zero is better.
"""

import argparse
import itertools
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.processes import print_table
from benchmarks.spams_peer import objective, spams_codes
from benchmarks.workload import (
    LAMBDA,
    N_ATOMS,
    PATCH_SIZE,
    PENALTIES,
    SAMPLE_IMAGES,
    THREADS,
    patches,
    timed,
)
from dictlearn_cli import learn_atoms, sparse_encode

TRAINING_SIGNALS = 20_000
SIGNALS, OTHER_SIGNALS, FEW_SIGNALS = 100_000, 10_000, 1000
ROUNDS = 3
# SPAMS's FISTA may stop this far above our objective.
SAME_OBJECTIVE = 1e-4


class Shape(NamedTuple):
    size: int = PATCH_SIZE
    n_atoms: int = N_ATOMS
    colour: bool = False

    def __str__(self) -> str:
        return f"{self.size}×{self.size}{' colour' * self.colour}, {self.n_atoms} atoms"


STANDARD = Shape()
OTHER_CASES = [
    *((shape, LAMBDA) for shape in (Shape(12, 512), Shape(8, 384, True), Shape(28, 200))),
    (STANDARD, 0.05),
    (STANDARD, 0.3),
]


@cache
def workload(folder: Path, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """Signals, and atoms learned from other signals."""
    count = SIGNALS if shape == STANDARD else OTHER_SIGNALS
    rows = patches(folder, count + TRAINING_SIGNALS, shape.size, shape.colour)
    atoms = learn_atoms(rows[:TRAINING_SIGNALS], shape.n_atoms, lam=LAMBDA, steps=200)
    return rows[TRAINING_SIGNALS:], atoms


def solvers_for(options: dict) -> tuple[str, ...]:
    if "sparsity" in options:
        return "iht", "omp"
    return ("fista",) if "group_size" in options else ("fista", "active-set")


def best_tuning(signals: np.ndarray, atoms: np.ndarray, options: dict) -> dict:
    """The quickest settings at which SPAMS's FISTA reaches our objective.

    With non-negative codes it settles above that, and is stopped as soon as it has.
    """
    ours = objective(signals, atoms, sparse_encode(signals, atoms, **options), options)
    found = []
    for gram, first_curvature in itertools.product((False, True), (0.1, 4.0)):
        runs = []
        for iterations in 30, 40, 50, 65, 80, 100, 130, 160, 200, 400:
            # A fixed number of iterations spares it the duality gap.
            tuning = {"compute_gram": gram, "L0": first_curvature}
            tuning |= {"max_it": iterations, "it0": iterations + 1}
            seconds, codes = timed(partial(spams_codes, signals, atoms, options, 1, **tuning), 1)
            runs.append((seconds, tuning, objective(signals, atoms, codes, options)))
        goal = max(ours, runs[-1][2]) * (1 + SAME_OBJECTIVE)
        found.append(next(run for run in runs if run[2] <= goal))
    return min(found, key=lambda entry: entry[0])[1]


def race(
    signals: np.ndarray, atoms: np.ndarray, options: dict, threads: int
) -> Iterator[tuple[str, float, float, float]]:
    """For each solver: its name, its signals per second, SPAMS's, and its excess."""
    tuning = best_tuning(signals[:64], atoms, options) if "group_size" in options else {}
    coders: dict[str, Callable[[], Any]] = {
        solver: partial(sparse_encode, signals, atoms, solver=solver, threads=threads, **options)
        for solver in solvers_for(options)
    }
    for coder in coders.values():
        coder()  # loads the kernels
    coders["SPAMS"] = partial(spams_codes, signals, atoms, options, threads, **tuning)
    rates, codes = dict.fromkeys(coders, 0.0), {}
    for _, (name, coder) in itertools.product(range(ROUNDS), coders.items()):
        seconds, codes[name] = timed(coder, threads)
        rates[name] = max(rates[name], len(signals) / seconds)
    reached = {name: objective(signals, atoms, found, options) for name, found in codes.items()}
    for solver in solvers_for(options):
        yield solver, rates[solver], rates["SPAMS"], reached[solver] / reached["SPAMS"] - 1


def standard_rows(folder: Path, threads: int) -> Iterator[list[str]]:
    signals, atoms = workload(folder, STANDARD)
    cases = PENALTIES | {
        f"{name}, non-negative": PENALTIES[name] | {"positive_codes": True}
        for name in ("elastic net", "group")
    }
    for name, options in cases.items():
        count = 4 * FEW_SIGNALS if "group" in name else SIGNALS
        for solver, ours, theirs, excess in race(signals[:count], atoms, options, threads):
            speeds = f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.1f} ×"
            yield [name, solver, *speeds, f"{excess:+.0e}"]


def other_rows(folder: Path, threads: int) -> Iterator[list[str]]:
    for shape, lam in OTHER_CASES:
        signals, atoms = workload(folder, shape)
        cells = [
            f"{ours / theirs:.1f} × ({excess:+.0e})"
            for options in [{"lam": lam}] + [PENALTIES["l0"]] * (lam == LAMBDA)
            for _, ours, theirs, excess in race(signals[:OTHER_SIGNALS], atoms, options, threads)
        ]
        yield [str(shape), str(lam), *cells, *[""] * (4 - len(cells))]


def slow_peer_rows(folder: Path, threads: int) -> Iterator[list[str]]:
    from sklearn.decomposition import sparse_encode as sklearn_encode
    from sporco.admm.bpdn import BPDN

    warnings.filterwarnings("ignore", module="sklearn")
    signals, atoms = workload(folder, STANDARD)
    signals, sparsity = signals[:FEW_SIGNALS], PENALTIES["l0"]["sparsity"]
    sklearn = partial(sklearn_encode, signals, atoms)
    admm = BPDN.Options({"Verbose": False, "MaxMainIter": 500, "RelStopTol": 1e-3})
    for name, penalty, coder in (
        ("scikit-learn", "l1", partial(sklearn, algorithm="lasso_lars", alpha=LAMBDA)),
        ("SPORCO", "l1", lambda: BPDN(atoms.T, signals.T, LAMBDA, admm).solve().T),
        ("scikit-learn", "l0", partial(sklearn, algorithm="omp", n_nonzero_coefs=sparsity)),
    ):
        options, (seconds, codes) = PENALTIES[penalty], timed(coder, threads)
        truth = objective(signals, atoms, spams_codes(signals, atoms, options, threads), options)
        excess = objective(signals, atoms, codes, options) / truth - 1
        yield [penalty, name, f"{len(signals) / seconds:,.0f}", f"{excess:+.0e}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=SAMPLE_IMAGES)
    parser.add_argument("--threads", type=int, default=THREADS)
    parser.add_argument("--slow-peers", action="store_true", help="add scikit-learn and SPORCO")
    arguments = parser.parse_args()
    given = arguments.folder, arguments.threads
    with threadpool_limits(arguments.threads):
        print_table(
            f"Coding the standard workload on {arguments.threads} threads",
            ["Penalty", "Solver", "Patches/s", "SPAMS", "Against SPAMS", "Excess"],
            standard_rows(*given),
        )
        print_table(
            "Other shapes and λ: speed against SPAMS (excess)",
            ["Patches", "λ", "fista", "active-set", "iht", "omp"],
            other_rows(*given),
        )
        if arguments.slow_peers:
            header = ["Penalty", "Library", "Patches/s", "Excess"]
            print_table("Other libraries", header, slow_peer_rows(*given))


if __name__ == "__main__":
    main()
