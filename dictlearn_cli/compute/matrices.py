"""Products of a small float32 matrix and long rows, for kernels.

At these sizes BLAS spends much of its time on packing the operands, and it has no bfloat16.
A row holds `length` values, and has room for `WIDTH` more, which are overwritten. No side of the
matrix is shorter than `ROWS`, since a last tile that would not fit overlaps the one before it.

The operands are copied to a flat `scratch` of `scratch_size` elements. Its dtype is that of the
products: float32 or `products.BFLOAT_PAIRS`.
"""

from typing import Any

import numpy as np

from dictlearn_cli.compute.compiled import kernel, loop
from dictlearn_cli.compute.products import (
    ROWS,
    VECTORS,
    WIDTH,
    add_product,
    store_rows,
    stored_rows,
    tile_product,
)
from dictlearn_cli.compute.simd import LANES, load, padded, splat, store, sum_lanes
from dictlearn_cli.compute.tight_loops import keep_rolled

_padded = loop(padded)


def scratch_size(side: int, length: int) -> int:
    """Enough for a matrix with no side longer than `side`."""
    return (side + ROWS) * (max(side, length) + 2 * WIDTH)


@kernel
def multiply(
    matrix: np.ndarray, rows: np.ndarray, length: int, result: np.ndarray, scratch: np.ndarray
) -> None:
    """result = matrix @ rows"""
    height, width = matrix.shape
    transposed = np.zeros((_padded(width, 2), _padded(height, LANES)), np.float32)
    for k in range(width):
        for i in range(height):
            transposed[k, i] = matrix[i, k]
    depth, pitch = stored_rows(scratch, len(transposed)), transposed.shape[1]
    columns = scratch[: depth * WIDTH].reshape(depth, WIDTH)
    weights = scratch[columns.size : columns.size + depth * pitch].reshape(depth, pitch)
    _pack_rows(transposed, len(transposed), 0, pitch, weights)
    for start in range(0, length, WIDTH):
        _pack_rows(rows, width, start, WIDTH, columns)
        for tile in range(0, height, ROWS):
            first = min(tile, height - ROWS)
            sums = tile_product(weights[:, first:], columns)
            for row in range(ROWS):
                for vector in range(VECTORS):
                    store(result, (first + row, start + vector * LANES), sums[row][vector])


@loop
def _pack_rows(rows: Any, count: int, start: int, length: int, operand: Any) -> None:
    """If `count` is odd, the last row is repeated. It meets weights of zero."""
    for k in range(0, count, 2):
        following = min(k + 1, count - 1)
        for at in range(0, length, LANES):
            x, y = load(rows, (k, start + at)), load(rows, (following, start + at))
            store_rows(operand, k, at, x, y, 1)


@kernel
def correlate(
    left: np.ndarray, right: np.ndarray, length: int, matrix: np.ndarray, scratch: np.ndarray
) -> None:
    """matrix = left @ right.T, in tiles of four rows by three columns."""
    height, width = matrix.shape
    vectors = stored_rows(scratch, _padded(length, 2 * LANES) // LANES)
    # The four rows of `left` that are in use, and then all of `right`.
    copies = scratch[: (4 + width) * vectors * LANES].reshape(4 + width, vectors, LANES)
    for j in range(width):
        _pack_vectors(right, j, length, copies[4 + j])
    for down in range(0, height, 4):
        i = min(down, height - 4)
        for row in range(4):
            _pack_vectors(left, i + row, length, copies[row])
        for across in range(0, width, 3):
            j = min(across, width - 3)
            a = b = c = d = splat(0), splat(0), splat(0)
            for at in range(vectors):
                keep_rolled()
                x, y = load(copies, (4 + j, at, 0)), load(copies, (5 + j, at, 0))
                three = x, y, load(copies, (6 + j, at, 0))
                a = _add_products(a, load(copies, (0, at, 0)), three)
                b = _add_products(b, load(copies, (1, at, 0)), three)
                c = _add_products(c, load(copies, (2, at, 0)), three)
                d = _add_products(d, load(copies, (3, at, 0)), three)
            for row in range(4):
                for column in range(3):
                    matrix[i + row, j + column] = sum_lanes((a, b, c, d)[row][column])


@loop
def _pack_vectors(rows: Any, k: int, length: int, operand: Any) -> None:
    """Each vector of row k becomes a row of the operand. Values past `length` count as zero."""
    store(rows, (k, length), 0)
    store(rows, (k, length + LANES), 0)
    for at in range(0, length, 2 * LANES):
        store_rows(operand, at // LANES, 0, load(rows, (k, at)), load(rows, (k, at + LANES)), 1)


@loop
def _add_products(sums: Any, one: Any, three: Any) -> Any:
    first, second = add_product(sums[0], one, three[0]), add_product(sums[1], one, three[1])
    return first, second, add_product(sums[2], one, three[2])
