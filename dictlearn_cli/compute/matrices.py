"""Products of a small float32 matrix and long rows, for kernels.

At these sizes BLAS spends much of its time on packing the operands. Here they are read in place.
A row holds `length` values, and has room for `WIDTH` more, which are overwritten. No side of the
matrix is shorter than `ROWS`, since a last tile that would not fit overlaps the one before it.
"""

from typing import Any

import numpy as np

from dictlearn_cli.compute.compiled import kernel, loop
from dictlearn_cli.compute.products import ROWS, VECTORS, WIDTH, tile_product
from dictlearn_cli.compute.simd import LANES, load, splat, store, sum_lanes


@kernel
def multiply(matrix: np.ndarray, rows: np.ndarray, length: int, result: np.ndarray) -> None:
    """result = matrix @ rows"""
    for start in range(0, length, WIDTH):
        for tile in range(0, len(matrix), ROWS):
            first = min(tile, len(matrix) - ROWS)
            sums = tile_product(matrix[first:].T, rows[:, start:])
            for row in range(ROWS):
                for vector in range(VECTORS):
                    store(result, (first + row, start + vector * LANES), sums[row][vector])


@kernel
def correlate(left: np.ndarray, right: np.ndarray, length: int, matrix: np.ndarray) -> None:
    """matrix = left @ right.T, in tiles of four rows by three columns."""
    height, width = matrix.shape
    for i in range(height):
        store(left, (i, length), 0)
    for j in range(width):
        store(right, (j, length), 0)
    for down in range(0, height, 4):
        for across in range(0, width, 3):
            i, j = min(down, height - 4), min(across, width - 3)
            a = b = c = d = splat(0), splat(0), splat(0)
            for at in range(0, length, LANES):
                three = load(right, (j, at)), load(right, (j + 1, at)), load(right, (j + 2, at))
                a = _add_products(a, load(left, (i, at)), three)
                b = _add_products(b, load(left, (i + 1, at)), three)
                c = _add_products(c, load(left, (i + 2, at)), three)
                d = _add_products(d, load(left, (i + 3, at)), three)
            for row in range(4):
                for column in range(3):
                    matrix[i + row, j + column] = sum_lanes((a, b, c, d)[row][column])


@loop
def _add_products(sums: Any, one: Any, three: Any) -> Any:
    return sums[0] + one * three[0], sums[1] + one * three[1], sums[2] + one * three[2]
