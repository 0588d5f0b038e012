"""Coding a batch, and summing what a training step needs from the codes.

With signals X, codes A and residuals R = X − AD, the gradient of ½‖R‖² with respect to the atoms
D is −AᵀR. The codes count as constants, since they minimise the objective (Danskin's theorem).
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from dictlearn_cli.coding.coder import Coder
from dictlearn_cli.coding.penalties import penalty_of
from dictlearn_cli.compute.compiled import kernel, loop, read_only
from dictlearn_cli.compute.devices import Array
from dictlearn_cli.compute.parallel import run_all
from dictlearn_cli.compute.simd import LANES, item, load, store
from dictlearn_cli.compute.tight_loops import keep_rolled, put
from dictlearn_cli.settings.coding import CodingSettings

# A batch is split into shards for the threads. Round figures: a shard needs enough multiplications
# to repay a thread, and each takes memory for its own gradient.
_SHARD_PRODUCTS, _MIN_SHARD, _MAX_SHARDS = 2**22, 64, 16


class Fit(NamedTuple):
    """The residuals, gradient and per-atom statistics of one coded batch."""

    residuals: Array  # (n_signals, n_features)
    gradient: Array  # (n_atoms, n_features)
    uses: Array  # (n_atoms,): the number of codes that use each atom
    energy: Array  # (n_atoms,): Σ a² over the codes
    magnitude: Array  # (n_atoms,): Σ of the penalty over the codes, where it has a weight
    # Only if values are missing; the residuals are 0 there. See `missing_values.py`.
    filled: Array | None = None  # the signals, with those values taken from the codes
    known_share: float = 1.0


def dense_fit(signals: Array, atoms: Array, settings: CodingSettings) -> Fit:
    """The formulas above on whole matrices, on any device."""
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
    signals: np.ndarray,
    atoms: np.ndarray,
    settings: CodingSettings,
    threads: int,
    meanwhile: Callable[[], None] = lambda: None,
) -> Fit:
    """The same on the CPU, in shards that do not depend on the threads and are added in order.

    The thread that is done first calls `meanwhile`.
    """
    coder, residuals = Coder(atoms, settings), np.empty_like(signals)
    signals, group_size = read_only(signals), settings.group_size or 1
    length = max(_SHARD_PRODUCTS // atoms.size, _MIN_SHARD)
    wanted = min(max(len(signals) // length, 1), _MAX_SHARDS)
    shards = 2 ** int(math.log2(wanted))  # so that the usual numbers of threads share them evenly
    gradients = np.empty((shards, *atoms.shape), np.float32)
    totals = np.zeros((shards, 3, len(atoms)), np.float32)

    def fit_shard(shard: int) -> None:
        rows = slice(len(signals) * shard // shards, len(signals) * (shard + 1) // shards)
        codes = coder.code(signals[rows])
        code = codes.indices, codes.values, codes.counts
        sums = residuals[rows], gradients[shard], totals[shard]
        _sum_over_codes(signals[rows], code, coder.given_atoms, group_size, *sums)

    tasks: list[Callable[[], None]] = [partial(fit_shard, shard) for shard in range(shards)]
    run_all(lambda task: task(), [*tasks, meanwhile], threads if shards > 1 else 1)
    for shard in range(1, shards):
        gradients[0] += gradients[shard]
        totals[0] += totals[shard]
    return Fit(residuals, gradients[0], *totals[0])


@kernel
def _sum_over_codes(
    signals: np.ndarray,
    codes: tuple,
    atoms: np.ndarray,
    group_size: int,
    residuals: np.ndarray,
    gradient: np.ndarray,
    totals: np.ndarray,
) -> None:
    indices, values, counts = codes
    gradient.fill(0)
    for signal in range(len(counts)):
        code = indices[signal], values[signal], counts[signal]
        _add_gradient(signals[signal], code, atoms, residuals[signal], gradient)
        _add_to_totals(code, group_size, totals)


@loop
def _add_gradient(
    signal: np.ndarray, code: tuple, atoms: np.ndarray, residual: np.ndarray, gradient: np.ndarray
) -> None:
    """residual = x − aD, and gradient −= aᵀ residual: two vectors at a time, and then the rest."""
    members, values, count = code
    whole = len(signal) // (2 * LANES) * 2 * LANES
    for start in range(0, whole, 2 * LANES):
        left, right = load(signal, start), load(signal, start + LANES)
        for entry in range(count):
            keep_rolled()
            atom, value = item(members, entry), item(values, entry)
            left -= value * load(atoms, (atom, start))
            right -= value * load(atoms, (atom, start + LANES))
        store(residual, start, left)
        store(residual, start + LANES, right)
        for entry in range(count):
            keep_rolled()
            atom, value = item(members, entry), item(values, entry)
            first, second = (atom, start), (atom, start + LANES)
            store(gradient, first, load(gradient, first) - value * left)
            store(gradient, second, load(gradient, second) - value * right)
    if whole < len(signal):
        rest = residual[whole:]
        for feature in range(len(rest)):
            rest[feature] = item(signal, whole + feature)
        for entry in range(count):
            _subtract(rest, values[entry], atoms[members[entry], whole:])
        for entry in range(count):
            _subtract(gradient[members[entry], whole:], values[entry], rest)


@loop
def _subtract(vector: np.ndarray, weight: float, other: np.ndarray) -> None:
    for place in range(len(vector)):
        vector[place] -= weight * other[place]


@loop
def _add_to_totals(code: tuple, group_size: int, totals: np.ndarray) -> None:
    """Add a code to its atoms' totals. A group's norm is added to the last of its atoms."""
    members, values, count = code
    squares = 0.0
    for entry in range(count):
        keep_rolled()
        atom, value = item(members, entry), np.float64(item(values, entry))
        put(totals, (0, atom), item(totals, (0, atom)) + 1)
        put(totals, (1, atom), item(totals, (1, atom)) + value * value)
        squares += value * value
        following = item(members, min(entry + 1, count - 1))
        if group_size == 1 or entry + 1 == count or following // group_size != atom // group_size:
            put(totals, (2, atom), item(totals, (2, atom)) + math.sqrt(squares))
            squares = 0.0
