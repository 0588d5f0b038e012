"""Numba intrinsics for inner loops, beside those of `simd`. Only compiled code can call these."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from dictlearn_cli.compute.numba_internals import CPU_FEATURES, cgutils
from dictlearn_cli.compute.simd import LANES, Vector, _address, _call


@intrinsic
def keep_rolled(_: Any) -> Any:
    """Keep LLVM from unrolling the loop that this is in, since that only slows a short loop."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        # An empty instruction of a kind that may not be copied into the remainder of a loop.
        nothing = ir.InlineAsm(ir.FunctionType(ir.VoidType(), []), "", "", side_effect=True)
        builder.call(nothing, [], attrs=("convergent", "nounwind"))

    return types.void(), generate


@intrinsic
def put(_: Any, array: Any, index: Any, value: Any) -> Any:
    """`array[index] = value` without the test for a negative index: the counterpart of `item`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        converted = context.cast(builder, arguments[2], value, array.dtype)
        builder.store(converted, _address(context, builder, signature, arguments))

    return types.void(array, index, value), generate


@intrinsic
def column_of(_: Any, matrix: Any, index: Any) -> Any:
    """The `LANES` numbers of a matrix from `index` downward."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        shape = context.make_array(matrix)(context, builder, arguments[0]).shape
        row_length, address = (
            builder.extract_value(shape, 1),
            _address(context, builder, signature, arguments),
        )
        vector = context.get_value_type(signature.return_type)(None)
        for lane in map(cgutils.int32_t, range(LANES)):
            vector = builder.insert_element(vector, builder.load(address), lane)
            address = builder.gep(address, [row_length])
        return vector

    return Vector(matrix.dtype)(matrix, index), generate


@intrinsic
def pop_lowest(_: Any, bits: Any) -> Any:
    """The number of the lowest bit that is set, and the other bits."""
    pair = types.UniTuple(types.int64, 2)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (given,) = arguments
        others = builder.and_(given, builder.sub(given, given.type(1)))
        return context.make_tuple(builder, pair, [builder.cttz(given, cgutils.true_bit), others])

    return pair(types.int64), generate


@intrinsic
def rough_inverse_root(_: Any, vector: Any) -> Any:
    """1 / √a of a float32 vector to at least 11 bits, which is enough for ranking."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (a,) = arguments
        if "+avx512f" in CPU_FEATURES:
            name, arguments = "llvm.x86.avx512.rsqrt14.ps.512", [a, a, ir.IntType(LANES)(-1)]
        elif "+avx2" in CPU_FEATURES:
            name = "llvm.x86.avx.rsqrt.ps.256"
        else:
            return builder.fdiv(a.type([1.0] * LANES), _call(builder, "sqrt", a.type, a))
        kind = ir.FunctionType(a.type, [argument.type for argument in arguments])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    return vector(vector), generate


@intrinsic
def keep_best(_: Any, best: Any, scores: Any, tags: Any, tag_bits: Any) -> Any:
    """The larger of `best`, which is not negative, and `scores` with `tags` for their last bits.

    So one maximum finds both the highest float32 score and whose it is. `tags` is of int32, and
    `tag_bits` has those bits set that a tag may use.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integers = arguments[2].type
        held, offered = (builder.bitcast(vector, integers) for vector in arguments[:2])
        kept = builder.not_(builder.trunc(arguments[3], integers.element))
        kept = builder.insert_element(integers(None), kept, cgutils.int32_t(0))
        kept = builder.shuffle_vector(kept, kept, integers(None))
        offered = builder.or_(builder.and_(offered, kept), arguments[2])
        larger = builder.select(builder.icmp_signed(">", offered, held), offered, held)
        return builder.bitcast(larger, arguments[0].type)

    return best(best, scores, tags, types.int64), generate


@intrinsic
def tagged(_: Any, score: Any, tag: Any, tag_bits: Any) -> Any:
    """One score with `tag` for its last bits."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        own, bits = (builder.trunc(number, cgutils.int32_t) for number in arguments[1:])
        kept = builder.and_(builder.bitcast(arguments[0], cgutils.int32_t), builder.not_(bits))
        return builder.bitcast(builder.or_(kept, own), ir.FloatType())

    return types.float32(types.float32, types.int64, types.int64), generate


@intrinsic
def tag_of(_: Any, score: Any, tag_bits: Any) -> Any:
    """The tag of one score from `keep_best`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.zext(builder.bitcast(arguments[0], cgutils.int32_t), ir.IntType(64))
        return builder.and_(bits, arguments[1])

    return types.int64(types.float32, types.int64), generate
