"""The forward pass on the CPU: the steps of `passes.forward`, on a few patches at a time.

The matrices are small, so whole-array operations would spend more time on moving values than on
multiplying them. Here every step finds its input in the cache, and no step waits for Python.
"""

from functools import partial
from typing import Any

import numpy as np

from dictlearn_cli.compute.compiled import kernel, loop
from dictlearn_cli.compute.parallel import run_in_slices
from dictlearn_cli.compute.simd import LANES, aligned_zeros, item, load, padded, splat, store
from dictlearn_cli.models.tuned.lattice import Lattice, lattice_of, merge_phases, split_phases
from dictlearn_cli.models.tuned.model import Matrices, TunedDenoiser
from dictlearn_cli.models.tuned.neighbours import neighbour_distances
from dictlearn_cli.models.tuned.threshold import LIMIT

# Patches at a time; a multiple of 3 LANES.
_CHUNK = 240
# Each run of patches has sums of its own, so their order does not depend on the threads.
_RUN = 8 * _CHUNK


def fast_forward(
    model: TunedDenoiser, image: np.ndarray, descriptor: np.ndarray, threads: int
) -> np.ndarray:
    """Denoise a float32 (H, W, C) image with even sides, in units of its noise."""
    phases, width = np.array(split_phases(image)), image.shape[1]
    total, n_atoms = phases.shape[1], padded(model.n_atoms, 4)
    runs, away = -(-total // _RUN), neighbour_distances(n_atoms, width)
    # The evidence has a margin at both ends, which repeats the other end for the neighbours.
    margin = padded(width // 2 + 1)
    earlier, later = aligned_zeros((2, n_atoms, runs * _RUN + 2 * margin + LANES))
    beyond = np.r_[-margin:0, total : total + margin]

    def work(matrices: tuple[np.ndarray, ...], lattice: Lattice, *images: Any) -> None:
        *arrays, some = images
        scratch = aligned_zeros((4, max(n_atoms, len(lattice.rows)), _CHUNK))
        layout = lattice.rows, lattice.distances, margin, away
        _iterate(some.start, some.stop, *matrices, *layout, *arrays, scratch)

    for number, weights in enumerate(model.weights):
        lattice = lattice_of(width, model.channels, model.patch_size, number)
        matrices = _matrices(model.parts(weights), descriptor, n_atoms)
        sums = np.empty((runs, len(phases), _RUN + lattice.reach), np.float32)
        images = lattice.extend(phases), total, earlier, later, sums
        run_in_slices(partial(work, matrices, lattice, *images), runs, threads, 1)
        _take_away(sums, np.float32(model.share), phases)
        later[:, margin + beyond] = later[:, margin + beyond % total]
        earlier, later = later, earlier
    return merge_phases(phases, width)


def _matrices(parts: Matrices, descriptor: np.ndarray, n_atoms: int) -> tuple[np.ndarray, ...]:
    """A, Bᵀ, W without d, W d and h, filled up with atoms of zeros."""
    count = len(parts.analysis)
    mixing, bias = parts.evidence[:, :count], parts.evidence[:, count:] @ descriptor
    arrays = [parts.analysis, parts.synthesis, mixing, bias, parts.memory[:, 0]]
    if count < n_atoms:
        arrays[2] = np.pad(mixing, ((0, 0), (0, n_atoms - count)))
        arrays = [np.insert(array, [count] * (n_atoms - count), 0, axis=0) for array in arrays]
    arrays[1] = arrays[1].T
    return tuple(np.array(array, np.float32, order="C") for array in arrays)


@kernel
def _iterate(
    first_run: int,
    last_run: int,
    analysis: np.ndarray,
    synthesis: np.ndarray,
    mixing: np.ndarray,
    bias: np.ndarray,
    memory: np.ndarray,
    rows: np.ndarray,
    distances: np.ndarray,
    margin: int,
    away: np.ndarray,
    image: np.ndarray,
    total: int,
    earlier: np.ndarray,
    later: np.ndarray,
    sums: np.ndarray,
    scratch: np.ndarray,
) -> None:
    patches, u, features, evidence = scratch[0], scratch[1], scratch[2], scratch[3]
    for run in range(first_run, last_run):
        _clear(sums[run])
        for start in range(run * _RUN, min((run + 1) * _RUN, total), _CHUNK):
            count, at = min(_CHUNK, total - start), margin + start
            for k in range(len(rows)):
                _copy(image[rows[k], start + distances[k] :], patches[k], count)
            _product(analysis, patches, u)
            for k in range(len(analysis)):
                _features(u[k], earlier[k, at + away[k] :], features[k])
            _product(mixing, features, evidence)
            for k in range(len(analysis)):
                _threshold(u[k], evidence[k], bias[k], memory[k], earlier[k, at:], later[k, at:])
            _product(synthesis, u, patches)
            for k in range(len(rows)):
                _add(patches[k], sums[run, rows[k], start - run * _RUN + distances[k] :], count)


@loop
def _product(matrix: Any, columns: Any, out: Any) -> None:
    """Four rows by three vectors at a time: twelve sums, which fit any host's registers."""
    for at in range(0, _CHUNK, 3 * LANES):
        for row in range(0, len(matrix), 4):
            a = b = c = d = (splat(0), splat(0), splat(0))
            for k in range(matrix.shape[1]):
                values = (
                    load(columns, (k, at)),
                    load(columns, (k, at + LANES)),
                    load(columns, (k, at + 2 * LANES)),
                )
                a = _plus(a, item(matrix, (row, k)), values)
                b = _plus(b, item(matrix, (row + 1, k)), values)
                c = _plus(c, item(matrix, (row + 2, k)), values)
                d = _plus(d, item(matrix, (row + 3, k)), values)
            for number, sums in enumerate((a, b, c, d)):
                for part in range(3):
                    store(out, (row + number, at + part * LANES), sums[part])


@loop
def _plus(sums: Any, weight: Any, values: Any) -> Any:
    return sums[0] + weight * values[0], sums[1] + weight * values[1], sums[2] + weight * values[2]


@loop
def _features(u: Any, nearby: Any, features: Any) -> None:
    for at in range(0, _CHUNK, LANES):
        store(features, at, abs(load(u, at)) + max(load(nearby, at), 0))


@loop
def _threshold(u: Any, mixed: Any, bias: Any, memory: Any, earlier: Any, later: Any) -> None:
    """Store the evidence in `later`, and leave in `u` the part that is removed."""
    for at in range(0, _CHUNK, LANES):
        evidence = load(mixed, at) + bias + memory * load(earlier, at)
        store(later, at, evidence)
        positive = max(evidence, 0)
        store(u, at, min(max(load(u, at), -LIMIT), LIMIT) / (positive * positive + 1))


@loop
def _clear(values: Any) -> None:
    for row in values:
        for i in range(len(row)):
            row[i] = 0


@loop
def _copy(source: Any, target: Any, count: int) -> None:
    for at in range(0, count - LANES + 1, LANES):
        store(target, at, load(source, at))
    for i in range(count - count % LANES, count):
        target[i] = source[i]


@loop
def _add(source: Any, target: Any, count: int) -> None:
    for at in range(0, count - LANES + 1, LANES):
        store(target, at, load(target, at) + load(source, at))
    for i in range(count - count % LANES, count):
        target[i] += source[i]


@kernel
def _take_away(sums: np.ndarray, share: np.float32, phases: np.ndarray) -> None:
    """Subtract a share of each run's sums from the image, wrapping around at its end."""
    for run in range(len(sums)):
        for row in range(len(phases)):
            values, pixels = sums[run, row], phases[row, run * _RUN :]
            while len(values):
                count = min(len(values), len(pixels))
                for i in range(count):
                    pixels[i] -= share * values[i]
                values, pixels = values[count:], phases[row]
