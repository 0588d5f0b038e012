"""The forward pass on the CPU: the steps of `reference`, on `WIDTH` patches at a time.

The matrices are small, so whole-array operations would spend more time on moving values than on
multiplying them. Here every step finds its input in the L1 cache, and each tile of a product is
used while it is still in registers. Images are flat, and a table says where their rows start.

The products are in 16-bit integers where the CPU has them (`compute/products.py`). Each patch is
centred and has its own unit, so a bright part of the image costs the rest no precision.
"""

from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from dictlearn_cli.compute.compiled import kernel, loop
from dictlearn_cli.compute.parallel import run_all
from dictlearn_cli.compute.prefetching import prefetch
from dictlearn_cli.compute.products import (
    FASTEST,
    ROWS,
    VECTORS,
    WIDTH,
    Weights,
    store_rows,
    tile_product,
    tiled,
    unit_for,
)
from dictlearn_cli.compute.simd import LANES, item, load, padded, splat, store
from dictlearn_cli.models.tuned.lattice import lattice_of
from dictlearn_cli.models.tuned.model import TunedDenoiser
from dictlearn_cli.models.tuned.neighbours import neighbour_distances
from dictlearn_cli.models.tuned.threshold import LIMIT
from dictlearn_cli.models.tuned.workspace import CHUNK, BufferedScales, buffer_rows

# The fewest patches that are worth handing to a thread. A round guess. It sets the order of the
# sums, so another value changes the last bits of the result.
_SHORTEST_RUN = 80 * CHUNK
# How many patches ahead the evidence and the image are prefetched, since they have more rows than
# the hardware can follow. Chosen by trial.
_AHEAD = 2 * CHUNK


class _Layer(NamedTuple):
    """The weights of one iteration, with zeros for the atoms that fill the last tile."""

    analysis: Weights  # A
    mixing: Weights  # W, without the columns for d
    synthesis: Weights  # −Bᵀ times the overlap weight
    memory: np.ndarray  # h
    bias: np.ndarray  # W d


class _Image(NamedTuple):
    pixels: np.ndarray
    result: np.ndarray  # starts as a copy of the pixels
    patch: np.ndarray  # where the values of patch 0 lie in both, plane by plane
    area: int  # how many of those a plane has


class _Evidence(NamedTuple):
    earlier: np.ndarray
    later: np.ndarray
    own: np.ndarray  # for each atom, where that of patch 0 lies in both
    neighbour: np.ndarray  # and where that of its neighbour does


class _Scratch(NamedTuple):
    """Rows of `WIDTH` values. The first two are operands of products; the rest are flat."""

    columns: np.ndarray  # the patches, and then the features
    removed: np.ndarray  # c
    values: np.ndarray  # the same as the columns, before they are rounded
    u: np.ndarray
    largest: np.ndarray  # one row: each column's largest value
    units: np.ndarray  # one row: the unit of each column's product


def fast_forward(
    model: TunedDenoiser,
    image: np.ndarray,
    descriptor: np.ndarray,
    threads: int,
    dtype: Any = FASTEST,
) -> np.ndarray:
    """Denoise a float32 (H, W, C) image in units of its noise, with sides as for `forward`.

    `dtype` is that of the products. The analysis atoms must have zero mean in each plane.
    """
    n_atoms, (layers, describing) = padded(model.n_atoms, ROWS), _prepared(model, dtype)
    state = BufferedScales(image, model.planes, n_atoms)
    biases = (describing @ descriptor).astype(np.float32)
    for number, scale in enumerate(model.scales):
        state.move_to(scale)
        lattice = lattice_of(state.width, model.planes, model.patch_size, number % 2)
        evidence, total, reach = state.evidence, state.evidence.total, lattice.reach
        evidence.advance()
        # Two buffers take turns. So the phases are often in place, and NumPy then copies nothing.
        pixels, result = (
            buffer_rows(("image", scale, turn % 2), len(state.phases), total + reach)
            for turn in (number, number + 1)
        )
        pixels[:, :total] = state.phases
        pixels[:, total : total + reach] = pixels[:, :reach]
        result[:, :total], result[:, total:] = pixels[:, :total], 0

        order = _by_blocks(model.planes, model.patch_size)
        patch = (lattice.rows * pixels.shape[1] + lattice.distances)[order]
        neighbour = evidence.starts + neighbour_distances(n_atoms, state.width)
        iterate = partial(
            _run,
            _Layer._make((*layers[number], biases[number])),
            _Image(pixels.ravel(), result.ravel(), patch, model.patch_size**2),
            _Evidence(evidence.earlier.ravel(), evidence.later.ravel(), evidence.starts, neighbour),
        )
        length = max(_SHORTEST_RUN, padded(reach + CHUNK, CHUNK))
        for shares in _rounds(total, length, threads):
            run_all(iterate, shares, threads)
        state.phases = lattice.wrap(result[:, : total + reach])
    return state.image()


@lru_cache(maxsize=64)
def _rounds(total: int, length: int, threads: int) -> list[list[np.ndarray]]:
    """The runs of patches, each as its first patch and its end, by round and by thread.

    A run overlaps only the next run. So all even runs can go in parallel, then all odd ones, and
    the order of the sums does not depend on the threads.
    """
    runs = np.array([(first, min(first + length, total)) for first in range(0, total, length)])
    return [
        [apart[share::threads].copy() for share in range(min(threads, len(apart)))]
        for apart in (runs[0::2], runs[1::2])
        if len(apart)
    ]


@cache
def _by_blocks(planes: int, patch_size: int) -> np.ndarray:
    """The values of a patch in blocks of 2×2 pixels, which lie in four different phases.

    So the four rows of a tile are added to four rows of the result, and none waits for another.
    """
    half = patch_size // 2
    return np.arange(planes * 4 * half**2).reshape(-1, 2, half, 2).swapaxes(1, 2).ravel()


@lru_cache(maxsize=4)
def _prepared(model: TunedDenoiser, dtype: Any) -> tuple[list[Any], np.ndarray]:
    """The fields of each `_Layer` that the noise does not change, and the columns of W for d."""
    count, order = model.n_atoms, _by_blocks(model.planes, model.patch_size)
    n_atoms = padded(count, ROWS)
    weights = model.matrices(np.pad(model.weights, ((0, 0), (0, n_atoms - count), (0, 0))))
    matrices = (
        weights.analysis[..., order],
        np.pad(weights.evidence[..., :count], ((0, 0), (0, 0), (0, n_atoms - count))),
        -model.overlap_weight * weights.synthesis[..., order].swapaxes(1, 2),
    )
    memories = np.array(weights.memory[..., 0], np.float32, order="C")
    layers = zip(*(tiled(stack, dtype) for stack in matrices), memories, strict=True)
    return list(layers), weights.evidence[..., count:]


def _run(layer: _Layer, image: _Image, evidence: _Evidence, runs: np.ndarray) -> None:
    rows, dtype = max(len(layer.bias), len(image.patch)), layer.analysis.tiles.dtype
    _iterate(runs, layer, image, evidence, _scratch(rows, dtype))


def _scratch(rows: int, dtype: np.dtype) -> _Scratch:
    blocks = buffer_rows("scratch", len(_Scratch._fields), rows * WIDTH)[:, : rows * WIDTH]
    return _Scratch(*(block.view(dtype).reshape(-1, WIDTH) for block in blocks[:2]), *blocks[2:])


@kernel
def _iterate(
    runs: np.ndarray, layer: _Layer, image: _Image, evidence: _Evidence, scratch: _Scratch
) -> None:
    """One iteration for some runs of patches, each given by its first patch and its end."""
    for run in range(len(runs)):
        end = runs[run, 1]
        for start in range(runs[run, 0], end, WIDTH):
            _extract(image, start, scratch)
            _to_columns(scratch, len(image.patch), layer.analysis)
            _analyse(layer.analysis, evidence, start, scratch)
            _to_columns(scratch, len(layer.bias), layer.mixing)
            _shrink(layer, evidence, start, scratch)
            for at in range(end - start, WIDTH):  # The patches past the end remove nothing.
                for k in range(len(layer.bias)):
                    scratch.removed[k, at] = 0
            _synthesise(layer.synthesis, image, start, scratch)


@loop
def _extract(image: Any, start: int, scratch: Any) -> None:
    """The patches p, each plane less its first pixel, which A does not see."""
    for at in range(0, WIDTH, LANES):
        here, largest, first = start + at, splat(0), 0
        while first < len(image.patch):
            level = load(image.pixels, item(image.patch, first) + here)
            for k in range(first, first + image.area):
                place = item(image.patch, k) + here
                prefetch(image.pixels, place + _AHEAD)
                value = load(image.pixels, place) - level
                store(scratch.values, k * WIDTH + at, value)
                largest = max(largest, abs(value))
            first += image.area
        store(scratch.largest, at, largest)


@loop
def _to_columns(scratch: Any, count: int, weights: Any) -> None:
    """Make `count` rows of values ready to be multiplied by these weights."""
    for at in range(0, WIDTH, LANES):
        unit = unit_for(scratch.columns, load(scratch.largest, at))
        store(scratch.units, at, unit * weights.unit)
        store(scratch.largest, at, 0)
        for k in range(0, count, 2):
            x, y = load(scratch.values, k * WIDTH + at), load(scratch.values, (k + 1) * WIDTH + at)
            store_rows(scratch.columns, k, at, x, y, 1 / unit)


@loop
def _analyse(analysis: Any, evidence: Any, start: int, scratch: Any) -> None:
    """u = A p, and the features |u| + n₊."""
    for tile in range(len(analysis.tiles)):
        sums = tile_product(analysis.tiles[tile], scratch.columns)
        for vector in range(VECTORS):
            at = vector * LANES
            unit, largest = load(scratch.units, at), load(scratch.largest, at)
            for row in range(ROWS):
                k, u = tile * ROWS + row, sums[row][vector] * unit
                nearby = item(evidence.neighbour, k) + start + at
                prefetch(evidence.earlier, nearby + _AHEAD + LANES)
                feature = abs(u) + max(load(evidence.earlier, nearby), 0)
                store(scratch.u, k * WIDTH + at, u)
                store(scratch.values, k * WIDTH + at, feature)
                largest = max(largest, feature)
            store(scratch.largest, at, largest)


@loop
def _shrink(layer: Any, evidence: Any, start: int, scratch: Any) -> None:
    """The later evidence e, and the part c of each coefficient that is removed.

    Rows and vectors are spelt out, since LLVM would not unroll loops this long.
    """
    for tile in range(len(layer.mixing.tiles)):
        a, b, c, d = tile_product(layer.mixing.tiles[tile], scratch.columns)
        _shrink_two(layer, evidence, start, scratch, tile * ROWS, a, b)
        _shrink_two(layer, evidence, start, scratch, tile * ROWS + 2, c, d)


@loop
def _shrink_two(
    layer: Any, evidence: Any, start: int, scratch: Any, k: int, sums: Any, next_sums: Any
) -> None:
    x = _removed(layer, evidence, start, scratch, k, sums)
    y = _removed(layer, evidence, start, scratch, k + 1, next_sums)
    per_unit = 1 / unit_for(scratch.removed, splat(LIMIT))
    for vector in range(VECTORS):
        store_rows(scratch.removed, k, vector * LANES, x[vector], y[vector], per_unit)


@loop
def _removed(layer: Any, evidence: Any, start: int, scratch: Any, k: int, sums: Any) -> Any:
    """c for atom k, from its row of W [|u| + n₊]."""
    here, bias, memory = item(evidence.own, k) + start, item(layer.bias, k), item(layer.memory, k)

    def one_vector(at: int, mixed: Any) -> Any:
        prefetch(evidence.earlier, here + at + _AHEAD)
        prefetch(evidence.later, here + at + _AHEAD)
        e = mixed * load(scratch.units, at) + bias + memory * load(evidence.earlier, here + at)
        store(evidence.later, here + at, e)
        return min(max(load(scratch.u, k * WIDTH + at), -LIMIT), LIMIT) / (max(e, 0) * e + 1)

    return one_vector(0, sums[0]), one_vector(LANES, sums[1]), one_vector(2 * LANES, sums[2])


@loop
def _synthesise(synthesis: Any, image: Any, start: int, scratch: Any) -> None:
    """Take average(Bᵀ c) from the result."""
    unit = unit_for(scratch.removed, splat(LIMIT)) * synthesis.unit
    for tile in range(len(synthesis.tiles)):
        a, b, c, d = tile_product(synthesis.tiles[tile], scratch.removed)
        _add_row(image, start, tile * ROWS, unit, a)
        _add_row(image, start, tile * ROWS + 1, unit, b)
        _add_row(image, start, tile * ROWS + 2, unit, c)
        _add_row(image, start, tile * ROWS + 3, unit, d)


@loop
def _add_row(image: Any, start: int, k: int, unit: Any, sums: Any) -> None:
    here = item(image.patch, k) + start
    for vector in range(VECTORS):
        at = here + vector * LANES
        prefetch(image.result, at + _AHEAD)
        store(image.result, at, load(image.result, at) + unit * sums[vector])
