"""Coding a batch, and summing what a training step needs from the codes.

With signals X, codes A and residuals R = X − AD, the gradient of ½‖R‖² with respect to the atoms
D is −AᵀR. The codes count as constants, since they minimise the objective (Danskin's theorem).
"""

import math
from typing import NamedTuple

import numpy as np

from dictlearn_cli.coding.coder import Coder
from dictlearn_cli.coding.penalties import penalty_of
from dictlearn_cli.compute.compiled import kernel
from dictlearn_cli.compute.devices import Array
from dictlearn_cli.compute.parallel import run_all
from dictlearn_cli.settings.coding import CodingSettings

# A shard has enough work to be worth a thread's while, and each needs a gradient of its own.
_SHARD_PRODUCTS, _SHORTEST_SHARD, _MOST_SHARDS = 2**22, 64, 16


class Fit(NamedTuple):
    """How some atoms fit a batch."""

    residuals: Array  # (n_signals, n_features)
    gradient: Array  # (n_atoms, n_features)
    uses: Array  # (n_atoms,): the number of codes that use each atom
    energy: Array  # (n_atoms,): Σ a² over the codes
    magnitude: Array  # (n_atoms,): Σ of the penalty over the codes, where it has a weight


def dense_fit(signals: Array, atoms: Array, settings: CodingSettings) -> Fit:
    """The formulas as they stand, on any device."""
    penalty = penalty_of(settings)
    codes = penalty.solve(signals, atoms)
    residuals = signals - codes @ atoms
    uses = (codes != 0).sum(axis=0, dtype=np.float32)
    return Fit(
        residuals,
        -codes.T @ residuals,
        uses,
        (codes**2).sum(axis=0),
        penalty.value(codes).sum(axis=0),
    )


def sparse_fit(
    signals: np.ndarray, atoms: np.ndarray, settings: CodingSettings, threads: int
) -> Fit:
    """The same on the CPU, in shards that do not depend on the threads and are added in order."""
    coder, residuals = Coder(atoms, settings), signals.copy()
    group_size = settings.group_size or 1
    length = max(_SHARD_PRODUCTS // atoms.size, _SHORTEST_SHARD)
    wanted = min(max(len(signals) // length, 1), _MOST_SHARDS)
    shards = 2 ** int(math.log2(wanted))  # so that the usual numbers of threads share them evenly
    gradients = np.empty((shards, *atoms.shape), np.float32)
    totals = np.zeros((shards, 3, len(atoms)), np.float32)

    def fit_shard(shard: int) -> None:
        rows = slice(len(signals) * shard // shards, len(signals) * (shard + 1) // shards)
        codes = coder.code(signals[rows])
        sums = residuals[rows], gradients[shard], totals[shard]
        _sum_over_codes(codes.indices, codes.values, codes.counts, atoms, group_size, *sums)

    run_all(fit_shard, range(shards), threads)
    return Fit(residuals, gradients.sum(axis=0), *totals.sum(axis=0))


@kernel
def _sum_over_codes(
    indices: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
    atoms: np.ndarray,
    group_size: int,
    residuals: np.ndarray,
    gradient: np.ndarray,
    totals: np.ndarray,
) -> None:
    uses, energy, magnitude = totals[0], totals[1], totals[2]
    for atom in range(len(atoms)):
        for feature in range(atoms.shape[1]):
            gradient[atom, feature] = 0
    for signal in range(len(counts)):
        count, squares = counts[signal], 0.0
        for entry in range(count):
            atom, value = indices[signal, entry], values[signal, entry]
            uses[atom] += value != 0
            energy[atom] += value * value
            # The entries of a group follow each other, and each has a share of its length.
            squares += value * value
            if entry + 1 == count or indices[signal, entry + 1] // group_size != atom // group_size:
                magnitude[atom] += math.sqrt(squares)
                squares = 0
            for feature in range(atoms.shape[1]):
                residuals[signal, feature] -= value * atoms[atom, feature]
        for entry in range(counts[signal]):
            atom, value = indices[signal, entry], values[signal, entry]
            for feature in range(atoms.shape[1]):
                gradient[atom, feature] -= value * residuals[signal, feature]
