"""Coding a signal with missing values, as a complete problem in restricted atoms.

    minimise ½ w ‖M ⊙ (x − aD − μ)‖² + penalty(a),   w = n_features / n_known

The mask M is 1 at known values. The weight w scales their error up to that of a whole signal, so λ
and an error target keep their meaning. The mean μ of each channel is zero, or else it is fitted
along with the code, which equals centring x and every atom on the known values.

So x and D are restricted to the known features, centred and scaled by √w, and every solver runs
unchanged. Each signal then has a Gram matrix of its own. A solver reads only the rows of the atoms
that it tries, so a row is computed when it is first asked for. `reference.restricted` is the
short form.
"""

import math
from typing import NamedTuple

import numpy as np

from dictlearn_cli.coding.dense import DEPENDENCE_TOL, SMALLEST_NORM
from dictlearn_cli.compute.compiled import loop
from dictlearn_cli.compute.simd import LANES, aligned_zeros, item, load, splat, store
from dictlearn_cli.compute.tight_loops import keep_rolled


class Restricted(NamedTuple):
    """Scratch space: the atoms, restricted to the known features of the current signal."""

    n_known: np.ndarray  # (1,)
    features: np.ndarray  # (n_features,) the known ones, channel by channel
    signal: np.ndarray  # (n_features,) float64: the signal there
    weights: np.ndarray  # (n_features,) of the columns in a product
    columns: np.ndarray  # (n_features, padded): the atoms there, centred
    scales: np.ndarray  # (padded,): what gives those unit norm
    inverse_norms: np.ndarray  # (padded,), as in `UnitAtoms`
    gram: np.ndarray  # (padded, padded)
    has_row: np.ndarray  # (padded,): whether that row of `gram` is this signal's

    @classmethod
    def empty(cls, n_features: int, padded: int) -> "Restricted":
        return cls(
            np.zeros(1, np.int64),
            np.zeros(n_features, np.int64),
            np.zeros(n_features),
            np.zeros(n_features, np.float32),
            aligned_zeros((n_features, padded)),
            aligned_zeros(padded),
            aligned_zeros(padded),
            aligned_zeros((padded, padded)),
            np.zeros(padded, bool),
        )


class Masks(NamedTuple):
    """The masks of a kernel's signals, and all that is needed to restrict the atoms to each."""

    known: np.ndarray  # bool (n_signals, n_features)
    free_means: int  # the number of channels, if their means are fitted; else 0
    ridge: float
    group_size: int
    panels: np.ndarray  # of the whole atoms, as in `UnitAtoms`
    inverse_norms: np.ndarray  # likewise
    restricted: Restricted


@loop
def restrict_to_signal(
    masks: Masks, row: int, signal: np.ndarray, correlations: np.ndarray
) -> float:
    """Begin on a signal: restrict the atoms, and correlate them with it. Returns its norm."""
    work, channels, count = masks.restricted, max(masks.free_means, 1), 0
    for channel in range(channels):
        first = count
        for feature in range(channel, len(signal), channels):
            work.features[count], work.signal[count] = feature, signal[feature]
            count += masks.known[row, feature]
        _copy_columns(masks, first, count)
    work.n_known[0] = count
    weight = len(signal) / max(count, 1)
    _choose_scales(masks, weight)
    energy = 0.0
    for place in range(count):
        energy += work.signal[place] ** 2
    norm = math.sqrt(energy) if energy > SMALLEST_NORM**2 else 0
    for place in range(count):
        work.weights[place] = work.signal[place] / norm if norm else 0
    _multiply(work, correlations)
    return math.sqrt(weight) * norm


@loop
def compute_gram_row(masks: Masks, atom: int) -> None:
    """Fill in one row of the current signal's Gram matrix, unless it is there."""
    work = masks.restricted
    if not work.has_row[atom]:
        work.has_row[atom] = True
        for place in range(work.n_known[0]):
            work.weights[place] = work.columns[place, atom] * work.scales[atom]
        _multiply(work, work.gram[atom])
        work.gram[atom, atom] += masks.ridge * work.inverse_norms[atom] * work.inverse_norms[atom]


@loop
def _copy_columns(masks: Masks, first: int, end: int) -> None:
    """Fetch the known features from `first` to `end`, which are one channel's, and centre them."""
    work, width = masks.restricted, masks.panels.shape[2]
    share = 1 / (end - first) if masks.free_means and end > first else 0.0
    for start in range(0, len(work.scales), LANES):
        panel, offset, total = start // width, start % width, splat(0)
        for place in range(first, end):
            keep_rolled()
            total += load(masks.panels, (panel, item(work.features, place), offset))
        mean = total * share
        for place in range(first, end):
            keep_rolled()
            entries = load(masks.panels, (panel, item(work.features, place), offset))
            store(work.columns, (place, start), entries - mean)
    signal_mean = 0.0
    for place in range(first, end):  # From the first value, so that a flat signal leaves zeros.
        signal_mean += (work.signal[place] - work.signal[first]) * share
    signal_mean += work.signal[first] if share else 0
    for place in range(first, end):
        work.signal[place] -= signal_mean


@loop
def _choose_scales(masks: Masks, weight: float) -> None:
    """Scale the restricted atoms to unit norm. One with nothing left of it is never used."""
    work, size = masks.restricted, masks.group_size
    for start in range(0, len(work.scales), LANES):
        energies = splat(0)
        for place in range(work.n_known[0]):
            keep_rolled()
            energies += load(work.columns, (place, start)) * load(work.columns, (place, start))
        store(work.scales, start, energies)
    for first in range(0, len(work.scales), size):
        end, energy = min(first + size, len(work.scales)), 0.0
        for atom in range(first, end):
            keep_rolled()
            energy = max(energy, item(work.scales, atom))
        whole = np.float64(masks.inverse_norms[first])
        energy += masks.ridge * whole * whole / weight
        scale = 1 / math.sqrt(energy) if energy > DEPENDENCE_TOL else 0
        for atom in range(first, end):
            keep_rolled()
            work.scales[atom], work.has_row[atom] = scale, False
            work.inverse_norms[atom] = whole * scale / math.sqrt(weight)


@loop
def _multiply(work: Restricted, out: np.ndarray) -> None:
    """out = the products of `work.weights` with the unit restricted atoms, four vectors at once."""
    for start in range(0, len(out), 4 * LANES):
        a = b = c = d = splat(0)
        for place in range(work.n_known[0]):
            keep_rolled()
            weight = item(work.weights, place)
            a += weight * load(work.columns, (place, start))
            b += weight * load(work.columns, (place, start + LANES))
            c += weight * load(work.columns, (place, start + 2 * LANES))
            d += weight * load(work.columns, (place, start + 3 * LANES))
        for part, products in enumerate((a, b, c, d)):
            at = start + part * LANES
            store(out, at, products * load(work.scales, at))
