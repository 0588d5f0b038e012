"""Small matrix products inside kernels, in float32, 16-bit integers or bfloat16.

AVX2 multiplies two pairs of 16-bit integers and adds them up in one step (`vpmaddwd`), which is up
to twice the float32 rate. To use that, the weights get a unit a, and each column of the data a unit
b of its own, in which they are rounded to integers (block floating point):

    Σ w x ≈ a b Σ round(w / a) round(x / b)

So a column's error is in proportion to its own largest value, however large other columns are.

Some CPUs do the same with bfloat16, the upper half of a float32 (`vdpbf16ps`). It keeps only eight
bits of a value but needs no unit, which suits gradients.

An array of dtype `PAIRS` or `BFLOAT_PAIRS` holds two rows in the halves of each element. The
functions here look at the dtype when they are compiled, so a kernel is written once for all kinds:

    store_rows(columns, k, at, row_k, next_row, 1 / b)      for each even k
    tile_product(weights.tiles[tile], columns)              the last Σ, as float32 vectors
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

from dictlearn_cli.compute.compiled import loop
from dictlearn_cli.compute.numba_internals import CPU_FEATURES, cgutils
from dictlearn_cli.compute.simd import LANES, Vector, _convert, item, load, splat, store
from dictlearn_cli.compute.tight_loops import keep_rolled

PAIRS, BFLOAT_PAIRS = np.int32, np.uint32
FASTEST: Any = PAIRS if ("+avx512bw" if LANES == 16 else "+avx2") in CPU_FEATURES else np.float32
FASTEST_FLOATS: Any = BFLOAT_PAIRS if LANES == 16 and "+avx512bf16" in CPU_FEATURES else np.float32
# A tile of the result is four rows by three vectors: twelve sums, which fit AVX2's 16 registers.
ROWS, VECTORS = 4, 3
WIDTH = VECTORS * LANES
_LARGEST = 2**15 - 2  # one short of what 16 bits hold, to allow for rounding
# Keeps the unit of zeros above zero. The product of two such units is still a normal float32.
_TINY = np.float32(1e-12)
_FLOATS, _INTEGERS = Vector(types.float32), ir.VectorType(cgutils.int32_t, LANES)


class Weights(NamedTuple):
    """A matrix, laid out for `tile_product`."""

    tiles: np.ndarray  # (rows / ROWS, columns or pairs of columns, ROWS)
    unit: np.float32


def tiled(matrices: np.ndarray, dtype: Any) -> list[Weights]:
    """Each of (count, rows, columns). `ROWS` must divide the rows, and 2 the columns."""
    values, units = np.asarray(matrices, np.float32), np.ones(len(matrices), np.float32)
    count, _, columns = values.shape
    if dtype == PAIRS:
        # Each weight must fit in 16 bits. And the sizes in a row must add up to under 2¹⁶, even
        # if all are rounded up, so that no sum overflows 32 bits.
        sizes = np.abs(values)
        largest, longest = sizes.max(axis=(1, 2)), sizes.sum(axis=2).max(axis=1)
        units = np.maximum(largest / _LARGEST, longest / (2 * _LARGEST - columns)).clip(_TINY)
        values = np.rint(values / units[:, None, None]).astype(np.int16, order="C").view(PAIRS)
    tiles = values.reshape(count, -1, ROWS, values.shape[2]).swapaxes(2, 3)
    return list(map(Weights, np.ascontiguousarray(tiles), units))


def unit_for(columns: Any, largest: Any) -> Any:
    """The unit in which `columns` can hold sizes up to `largest`, lane by lane."""


@overload(unit_for, strict=False)
def _unit_for(columns: Any, largest: Any) -> Any:
    if columns.dtype == types.float32:
        return lambda columns, largest: splat(1)
    return lambda columns, largest: max(largest, _TINY) * (1 / _LARGEST)


def store_rows(columns: Any, k: int, at: int, first: Any, second: Any, per_unit: Any) -> None:
    """Write a vector to each of rows k and k + 1, for an even k. `per_unit` is 1 / their unit."""


@overload(store_rows, jit_options={"forceinline": True, "_nrt": False})
def _store_rows(columns: Any, k: Any, at: Any, first: Any, second: Any, per_unit: Any) -> Any:
    def floats(columns: Any, k: Any, at: Any, first: Any, second: Any, per_unit: Any) -> None:
        store(columns, (k, at), first)
        store(columns, (k + 1, at), second)

    def pairs(columns: Any, k: Any, at: Any, first: Any, second: Any, per_unit: Any) -> None:
        store(columns, (k >> 1, at), _rounded_pair(first, second, per_unit))

    def bfloats(columns: Any, k: Any, at: Any, first: Any, second: Any, per_unit: Any) -> None:
        store(columns, (k >> 1, at), _bfloat_pair(first, second))

    return {types.float32: floats, types.int32: pairs, types.uint32: bfloats}[columns.dtype]


@intrinsic
def stored_rows(_: Any, columns: Any, count: Any) -> Any:
    """The rows of `columns` needed for an even `count` of rows: half as many if it holds pairs."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ashr(arguments[1], cgutils.intp_t(int(columns.dtype != types.float32)))

    return types.intp(columns, types.intp), generate


@loop
def tile_product(weights: Any, columns: Any) -> Any:
    """weights[:, :ROWS].T @ columns[: len(weights), :WIDTH], each row as a tuple of vectors."""
    a0 = a1 = a2 = b0 = b1 = b2 = c0 = c1 = c2 = d0 = d1 = d2 = _zeros_like(columns)
    for k in range(len(weights)):
        keep_rolled()
        v, w = item(weights, (k, 0)), item(weights, (k, 1))
        a0, b0 = _add_to_both(a0, b0, v, w, load(columns, (k, 0)))
        a1, b1 = _add_to_both(a1, b1, v, w, load(columns, (k, LANES)))
        a2, b2 = _add_to_both(a2, b2, v, w, load(columns, (k, 2 * LANES)))
        _spare_registers()
        v, w = item(weights, (k, 2)), item(weights, (k, 3))
        c0, d0 = _add_to_both(c0, d0, v, w, load(columns, (k, 0)))
        c1, d1 = _add_to_both(c1, d1, v, w, load(columns, (k, LANES)))
        c2, d2 = _add_to_both(c2, d2, v, w, load(columns, (k, 2 * LANES)))
    a, b = _as_floats((a0, a1, a2)), _as_floats((b0, b1, b2))
    return a, b, _as_floats((c0, c1, c2)), _as_floats((d0, d1, d2))


@loop
def _add_to_both(first: Any, second: Any, v: Any, w: Any, vector: Any) -> Any:
    return add_product(first, v, vector), add_product(second, w, vector)


@intrinsic
def _spare_registers(_: Any) -> Any:
    """Have LLVM load the columns again, where it lacks the registers to keep them.

    AVX2 has 16, and would put a sum in memory instead, which halves the speed.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        if LANES == 8:
            nothing = ir.FunctionType(ir.VoidType(), [])
            builder.asm(nothing, "", "~{memory}", [], side_effect=True)

    return types.void(), generate


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _fused(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """a b + c, in one instruction if the CPU has it. Fast maths may not rearrange this."""
    return _call(builder, f"llvm.fmuladd.v{LANES}f32", a.type, a, b, c)


def _halves(builder: Any, vector: Any) -> Any:
    return builder.bitcast(vector, ir.VectorType(ir.IntType(16), 2 * LANES))


@intrinsic
def _zeros_like(_: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_value_type(signature.return_type)(None)

    return (Vector(types.int32) if array.dtype == types.int32 else _FLOATS)(array), generate


@intrinsic
def add_product(_: Any, total: Any, weight: Any, vector: Any) -> Any:
    """total + weight · vector. LLVM makes one instruction of the integer form, given VNNI."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        factors = _convert(context, builder, arguments[1], weight, vector), arguments[2]
        if vector == _FLOATS:
            return _fused(builder, *factors, arguments[0])
        if total == _FLOATS:
            name = "llvm.x86.avx512bf16.dpbf16ps.512"
            return _call(builder, name, arguments[0].type, arguments[0], *factors)
        name = "llvm.x86.avx512.pmaddw.d.512" if LANES == 16 else "llvm.x86.avx2.pmadd.wd"
        halves = (_halves(builder, factor) for factor in factors)
        return builder.add(arguments[0], _call(builder, name, arguments[0].type, *halves))

    return total(total, weight, vector), generate


@intrinsic
def _as_floats(_: Any, vectors: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if vectors.dtype == _FLOATS:
            return arguments[0]
        kind, each = context.get_value_type(_FLOATS), cgutils.unpack_tuple(builder, arguments[0])
        converted = [builder.sitofp(vector, kind) for vector in each]
        return context.make_tuple(builder, signature.return_type, converted)

    return types.UniTuple(_FLOATS, len(vectors))(vectors), generate


@intrinsic
def _rounded_pair(_: Any, first: Any, second: Any, factor: Any) -> Any:
    """round(first · factor) in the low half of each lane, and that of `second` in the high half."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # Float32 steps by one near 1.5 × 2²³, so adding that leaves the integer in the last bits.
        shift = arguments[0].type([1.5 * 2**23] * LANES)
        rows = [_fused(builder, row, arguments[2], shift) for row in arguments[:2]]
        return _paired(builder, rows, half=0)

    return Vector(types.int32)(first, second, factor), generate


@intrinsic
def _bfloat_pair(_: Any, first: Any, second: Any) -> Any:
    """As `_rounded_pair`, with the nearest bfloat16."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        half_step = _INTEGERS([2**15] * LANES)
        rows = [builder.add(builder.bitcast(row, _INTEGERS), half_step) for row in arguments]
        return _paired(builder, rows, half=1)

    return Vector(types.uint32)(first, second), generate


def _paired(builder: Any, rows: list[Any], half: int) -> Any:
    """The low (0) or the high (1) halves of the lanes of two vectors, side by side."""
    picks = [2 * lane + half + side for lane in range(LANES) for side in (0, 2 * LANES)]
    order = ir.VectorType(cgutils.int32_t, 2 * LANES)(picks)
    pairs = builder.shuffle_vector(*(_halves(builder, row) for row in rows), order)
    return builder.bitcast(pairs, _INTEGERS)
