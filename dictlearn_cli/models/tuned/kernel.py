"""The forward pass on the CPU: the steps of `passes.forward`, on a few patches at a time.

The matrices are small, so whole-array operations would spend more time on moving values than on
multiplying them. Here every step finds its input in the L1 cache, and patches are read where
they lie in the image. All arrays are flat, and a table says where each of their rows starts.
"""

from functools import partial
from typing import Any

import numpy as np

from dictlearn_cli.compute.compiled import kernel, loop
from dictlearn_cli.compute.parallel import run_all
from dictlearn_cli.compute.prefetching import prefetch
from dictlearn_cli.compute.simd import LANES, item, load, padded, splat, store
from dictlearn_cli.models.tuned.lattice import lattice_of
from dictlearn_cli.models.tuned.model import TunedDenoiser
from dictlearn_cli.models.tuned.neighbours import neighbour_distances
from dictlearn_cli.models.tuned.threshold import LIMIT
from dictlearn_cli.models.tuned.workspace import CHUNK, BufferedScales, buffer_rows

# The fewest patches that are worth handing to a thread. A round guess. It sets the order of the
# sums, so another value changes the last bits of the result.
_SHORTEST_RUN = 80 * CHUNK


def fast_forward(
    model: TunedDenoiser, image: np.ndarray, descriptor: np.ndarray, threads: int
) -> np.ndarray:
    """Denoise a float32 (H, W, C) image in units of its noise, with sides as for `forward`."""
    n_atoms = padded(model.n_atoms, 4)
    state = BufferedScales(image, n_atoms)
    rows = np.arange(max(n_atoms, model.channels * model.patch_size**2)) * CHUNK
    for number, matrices in enumerate(zip(*_matrices(model, descriptor, n_atoms), strict=True)):
        state.move_to(model.scales[number])
        lattice = lattice_of(state.width, model.channels, model.patch_size, number)
        evidence, total, reach = state.evidence, state.evidence.total, lattice.reach
        evidence.advance()
        pixels, result = (
            buffer_rows((name, len(state.finer)), len(state.phases), total + reach)
            for name in ("pixels", "result")
        )
        pixels[:, :total] = state.phases
        pixels[:, total : total + reach] = pixels[:, :reach]
        result[:, :total], result[:, total:] = state.phases, 0

        patch = lattice.rows * pixels.shape[1] + lattice.distances
        neighbour = evidence.starts + neighbour_distances(n_atoms, state.width)
        arrays = [array.ravel() for array in (pixels, result, evidence.earlier, evidence.later)]
        work = partial(_run, (*matrices, patch, evidence.starts, neighbour, *arrays), rows)
        # A run of patches overlaps only the next run. So all even runs can go in parallel, then all
        # odd ones, and the order of the sums does not depend on the threads.
        length = max(_SHORTEST_RUN, padded(reach + CHUNK, CHUNK))
        runs = [(first, min(first + length, total)) for first in range(0, total, length)]
        run_all(work, runs[0::2], threads)
        run_all(work, runs[1::2], threads)
        state.phases = lattice.wrap(result[:, : total + reach])
    return np.array(state.image())


def _matrices(model: TunedDenoiser, descriptor: np.ndarray, n_atoms: int) -> list[np.ndarray]:
    """The weights in the order in which `_iterate` takes them, padded to `n_atoms` with zeros.

    They are A, W without the columns for d, and −Bᵀ times the overlap weight, each in tiles of four
    rows; and then the vectors W d and h.
    """
    count = model.n_atoms
    weights = model.matrices(np.pad(model.weights, ((0, 0), (0, n_atoms - count), (0, 0))))
    mixing = np.pad(weights.evidence[..., :count], ((0, 0), (0, 0), (0, n_atoms - count)))
    tiled = [
        stack.reshape(len(stack), -1, 4, stack.shape[2]).swapaxes(2, 3)
        for stack in (
            weights.analysis,
            mixing,
            -model.overlap_weight * weights.synthesis.swapaxes(1, 2),
        )
    ]
    vectors = weights.evidence[..., count:] @ descriptor, weights.memory[..., 0]
    return [np.array(stack, np.float32, order="C") for stack in (*tiled, *vectors)]


def _run(arrays: tuple[np.ndarray, ...], rows: np.ndarray, run: tuple[int, int]) -> None:
    _iterate(*run, *arrays, rows, *buffer_rows("scratch", 3, len(rows) * CHUNK))


@kernel
def _iterate(
    first: int,
    last: int,
    analysis: np.ndarray,
    mixing: np.ndarray,
    synthesis: np.ndarray,
    bias: np.ndarray,
    memory: np.ndarray,
    patch: np.ndarray,
    own: np.ndarray,
    neighbour: np.ndarray,
    image: np.ndarray,
    result: np.ndarray,
    earlier: np.ndarray,
    later: np.ndarray,
    rows: np.ndarray,
    u: np.ndarray,
    features: np.ndarray,
    sums: np.ndarray,
) -> None:
    """One iteration for the patches from `first` to `last`. The last three are scratch."""
    zero = np.int64(0)  # A plain 0 would have `_product` compiled a second time.
    for start in range(first, last, CHUNK):
        _product(analysis, image, patch, start, u)
        for k in range(len(bias)):
            nearby = item(neighbour, k) + start
            for at in range(0, CHUNK, LANES):
                # There are more rows than the hardware prefetcher can follow.
                prefetch(earlier, nearby + at + CHUNK + LANES)
                received = max(load(earlier, nearby + at), 0)
                store(features, k * CHUNK + at, abs(load(u, k * CHUNK + at)) + received)
        _product(mixing, features, rows, zero, sums)
        for k in range(len(bias)):
            here, offset, carried = item(own, k) + start, item(bias, k), item(memory, k)
            for at in range(0, CHUNK, LANES):
                prefetch(earlier, here + at + CHUNK)
                prefetch(later, here + at + CHUNK)
                evidence = load(sums, k * CHUNK + at) + offset + carried * load(earlier, here + at)
                store(later, here + at, evidence)
                bounded = min(max(load(u, k * CHUNK + at), -LIMIT), LIMIT)
                store(u, k * CHUNK + at, bounded / (max(evidence, 0) * evidence + 1))
        if last - start < CHUNK:  # Nothing is removed by the patches past the end.
            for k in range(len(bias)):
                for at in range(last - start, CHUNK):
                    u[k * CHUNK + at] = 0
        _product(synthesis, u, rows, zero, sums)
        for at in range(0, CHUNK, LANES):
            for k in range(len(patch)):
                pixel = item(patch, k) + start + at
                store(result, pixel, load(result, pixel) + load(sums, k * CHUNK + at))


@loop
def _product(tiles: Any, columns: Any, starts: Any, first: int, out: Any) -> None:
    """Four rows by three vectors at a time: twelve sums, which fit any host's registers."""
    for at in range(0, CHUNK, 3 * LANES):
        for tile in range(len(tiles)):
            a0 = a1 = a2 = b0 = b1 = b2 = c0 = c1 = c2 = d0 = d1 = d2 = splat(0)
            for k in range(tiles.shape[1]):
                row = item(starts, k) + first + at
                x = load(columns, row)
                y = load(columns, row + LANES)
                z = load(columns, row + 2 * LANES)
                weight = item(tiles, (tile, k, 0))
                a0, a1, a2 = a0 + weight * x, a1 + weight * y, a2 + weight * z
                weight = item(tiles, (tile, k, 1))
                b0, b1, b2 = b0 + weight * x, b1 + weight * y, b2 + weight * z
                weight = item(tiles, (tile, k, 2))
                c0, c1, c2 = c0 + weight * x, c1 + weight * y, c2 + weight * z
                weight = item(tiles, (tile, k, 3))
                d0, d1, d2 = d0 + weight * x, d1 + weight * y, d2 + weight * z
            place = 4 * tile * CHUNK + at
            _put(out, place, a0, a1, a2)
            _put(out, place + CHUNK, b0, b1, b2)
            _put(out, place + 2 * CHUNK, c0, c1, c2)
            _put(out, place + 3 * CHUNK, d0, d1, d2)


@loop
def _put(out: Any, place: int, x: Any, y: Any, z: Any) -> None:
    store(out, place, x)
    store(out, place + LANES, y)
    store(out, place + 2 * LANES, z)
