"""SPAMS's coders and learners behind the keywords of `sparse_encode`, and the objective of all."""

from typing import Any

import numpy as np
import spams
from scipy.sparse import csc_matrix, csr_array
from threadpoolctl import threadpool_limits

from benchmarks.workload import BATCH_SIZE, N_ATOMS


def objective(signals: np.ndarray, atoms: np.ndarray, codes: Any, options: dict) -> float:
    """The mean of what the penalty in `options` minimises."""
    codes = csr_array(codes).astype(float)
    error = np.square(signals - codes @ atoms).sum()
    if "lam" not in options:
        return error / len(signals)
    size = options.get("group_size", 1)
    groups = csr_array(np.eye(len(atoms) // size).repeat(size, axis=0))
    lengths = (codes.power(2) @ groups).sqrt().sum()
    ridge = options.get("ridge", 0) * np.square(codes.data).sum()
    return ((error + ridge) / 2 + options["lam"] * lengths) / len(signals)


def spams_codes(
    signals: np.ndarray, atoms: np.ndarray, options: dict, threads: int, **tuning: Any
) -> Any:
    """`tuning` is for its FISTA, which is its only solver for groups."""
    columns, matrix = signals.T, np.asfortranarray(atoms.T)
    if "sparsity" in options:
        # Without `eps` and `lambda1`, its float32 OMP returns empty codes.
        limits = {"L": options["sparsity"], "eps": 0.0, "lambda1": 0.0}
        return spams.omp(columns, matrix, numThreads=threads, **limits).T
    shared = {"lambda1": options["lam"], "pos": "positive_codes" in options, "numThreads": threads}
    if "group_size" not in options:
        return spams.lasso(columns, D=matrix, lambda2=options.get("ridge", 0.0), **shared).T
    zeros = np.zeros((len(atoms), len(signals)), np.float32, order="F")
    groups = {"loss": "square", "regul": "group-lasso-l2", "size_group": options["group_size"]}
    return spams.fistaFlat(columns, matrix, zeros, **groups, **shared, **tuning).T


def spams_atoms(signals: np.ndarray, options: dict, batches: int, threads: int) -> np.ndarray:
    run = {"K": N_ATOMS, "batchsize": BATCH_SIZE, "iter": batches, "numThreads": threads}
    run |= {"lambda1": options.get("lam") or options["sparsity"], "verbose": False}
    with threadpool_limits(threads):
        if "group_size" in options:
            tree = _tree_of_groups(options["group_size"])
            return spams.structTrainDL(signals.T, regul="tree-l2", tree=tree, tol=1e-2, **run).T
        if "ridge" in options:
            run["lambda2"] = options["ridge"]
        return spams.trainDL(signals.T, mode=2 if "lam" in options else 3, **run).T


def _tree_of_groups(size: int) -> dict:
    """Its learner knows groups only as the leaves of a tree. The root has no weight and no atom."""
    count = N_ATOMS // size
    children = np.zeros((count + 1, count + 1), bool)
    children[1:, 0] = True
    return {
        "eta_g": np.float32([0] + [1] * count),
        "groups": csc_matrix(children),
        "own_variables": np.int32([0, *range(0, N_ATOMS, size)]),
        "N_own_variables": np.int32([0] + [size] * count),
    }
