"""Explicit vectors of `LANES` numbers, for kernels whose loops are too short to auto-vectorise.

LLVM maps each operation to the host's instructions, be they AVX-512, AVX2 or NEON. Everything
here but `padded` and `aligned_zeros` can be called only from compiled code:

    for start in range(0, rows.shape[1], LANES):
        store(rows, (i, start), load(rows, (i, start)) - factor * load(other, start))

Vectors have `+ - * /`, `abs`, `min`, `max` and comparisons, lane by lane; a scalar operand is
repeated in every lane, and `a * b + c` becomes one fused instruction. Comparisons give masks, for
`select`, `& | ~` and `mask_bits`. No index is checked, so pad the rows of arrays with `padded`.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from dictlearn_cli.compute.numba_internals import CPU_FEATURES, cgutils

LANES = 16 if "+avx512f" in CPU_FEATURES else 8
CACHE_LINE = 64


def padded(length: int, multiple: int = LANES) -> int:
    """`length`, rounded up to whole vectors."""
    return -(-length // multiple) * multiple


def aligned_zeros(shape: int | tuple[int, ...], dtype: Any = np.float32) -> np.ndarray:
    """Zeros that start on a cache line, since a load that straddles two takes twice as long."""
    size = (shape if isinstance(shape, int) else math.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % CACHE_LINE)


class Vector(types.Type):
    """The Numba type of `LANES` floats, or of a mask of `LANES` booleans."""

    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"Vector({element})")


MASK = Vector(types.boolean)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, LANES))


def _common(*operands: Any) -> Any:
    """The type of the first vector among the operands, or None."""
    return next((operand for operand in operands if isinstance(operand, Vector)), None)


def _convert(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    """Turn a scalar, or a vector of another precision, into a vector of type `target`."""
    vector = context.get_value_type(target)
    if source == target:
        return value
    if isinstance(source, Vector):
        widen = source.element.bitwidth < target.element.bitwidth
        return (builder.fpext if widen else builder.fptrunc)(value, vector)
    scalar = context.cast(builder, value, source, target.element)
    first = builder.insert_element(vector(None), scalar, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, LANES)(None))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Call the LLVM intrinsic `name` in its form for the last argument, a vector of floats."""
    bits = 32 if arguments[-1].type.element == ir.FloatType() else 64
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    full_name = f"llvm.{name}.v{LANES}f{bits}"
    function = cgutils.get_or_insert_function(builder.module, signature, full_name)
    return builder.call(function, arguments, fastmath=("fast",))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """A pointer to `array[index]`, the first two arguments."""
    (array_type, index_type), (array, index) = signature.args[:2], arguments[:2]
    if isinstance(index_type, types.BaseTuple):
        parts = zip(cgutils.unpack_tuple(builder, index), index_type, strict=True)
    else:
        parts = zip([index], [index_type], strict=True)
    indices = [context.cast(builder, part, kind, types.intp) for part, kind in parts]
    view = context.make_array(array_type)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, array_type, view, indices)


@intrinsic
def item(_: Any, array: Any, index: Any) -> Any:
    """`array[index]` without the test for a negative index, which is felt in the tightest loops."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments))

    return array.dtype(array, index), generate


@intrinsic
def gather(_: Any, array: Any, indices: Any, start: Any) -> Any:
    """The vector `array[indices[start : start + LANES]]`, for unsigned indices."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source = context.make_array(array)(context, builder, arguments[0]).data
        places = context.make_array(indices)(context, builder, arguments[1]).data
        places = builder.gep(places, [context.cast(builder, arguments[2], start, types.intp)])
        vector = context.get_value_type(signature.return_type)(None)
        for lane in map(cgutils.int32_t, range(LANES)):
            place = builder.zext(builder.load(builder.gep(places, [lane])), cgutils.intp_t)
            vector = builder.insert_element(
                vector, builder.load(builder.gep(source, [place])), lane
            )
        return vector

    return Vector(array.dtype)(array, indices, start), generate


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The `LANES` neighbours in memory from `array[index]` on; `index` is a number or a tuple."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = context.get_value_type(signature.return_type).as_pointer()
        address = _address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(address, pointer), align=4)

    return Vector(array.dtype)(array, index), generate


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a vector, or a scalar `LANES` times, from `array[index]` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = _convert(context, builder, arguments[2], value, Vector(array.dtype))
        address = _address(context, builder, signature, arguments)
        builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=4)

    return types.void(array, index, value), generate


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """A float32 vector with `value` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _convert(context, builder, arguments[0], value, signature.return_type)

    return Vector(types.float32)(value), generate


@intrinsic
def lane_numbers(_: Any) -> Any:
    """The float32 vector 0, 1, 2, ..."""

    def generate(*_: Any) -> Any:
        return ir.VectorType(ir.FloatType(), LANES)([float(lane) for lane in range(LANES)])

    return Vector(types.float32)(), generate


@intrinsic
def select(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen` in the lanes where `mask` holds, and `otherwise` in the rest."""
    result = _common(chosen, otherwise) or Vector(types.float32)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = _convert(context, builder, arguments[1], chosen, result)
        second = _convert(context, builder, arguments[2], otherwise, result)
        return builder.select(arguments[0], first, second)

    return result(mask, chosen, otherwise), generate


@intrinsic
def mask_bits(_: Any, mask: Any) -> Any:
    """The integer whose bit i is lane i of the mask."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(arguments[0], ir.IntType(LANES)), ir.IntType(64))

    return types.int64(mask), generate


def _unary(emit: Callable[..., Any], scalar: bool = False) -> Any:
    """An intrinsic of one vector, which gives a vector or a scalar."""

    def typer(_: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return emit(builder, arguments[0])

        return (vector.element if scalar else vector)(vector), generate

    return intrinsic(typer)


sqrt = _unary(lambda builder, a: _call(builder, "sqrt", a.type, a))
sum_lanes = _unary(
    lambda builder, a: _call(builder, "vector.reduce.fadd", a.type.element, a.type.element(0), a),
    scalar=True,
)
max_lanes = _unary(
    lambda builder, a: _call(builder, "vector.reduce.fmax", a.type.element, a), scalar=True
)


def _define_unary(function: Any, emit: Callable[..., Any]) -> None:
    type_callable(function)(lambda _: lambda a: _common(a))
    lower_builtin(function, Vector)(lambda _, builder, __, arguments: emit(builder, arguments[0]))


def _define_binary(functions: list[Any], emit: Callable[..., Any], mask: bool = False) -> None:
    """With `overload`, Numba would compile a function for each pair of types."""

    def result_type(a: Any, b: Any) -> Any:
        return MASK if mask and _common(a, b) else _common(a, b)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        common, operands = _common(*signature.args), zip(arguments, signature.args, strict=True)
        return emit(builder, *(_convert(context, builder, *one, common) for one in operands))

    for function in functions:
        type_callable(function)(lambda _: result_type)
        for kinds in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
            lower_builtin(function, *kinds)(generate)


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=("fast",))


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(sign, a, b)


_define_unary(abs, lambda builder, a: _call(builder, "fabs", a.type, a))
_define_unary(operator.neg, lambda builder, a: builder.fneg(a))
_define_unary(operator.invert, lambda builder, a: builder.not_(a))
_define_binary([operator.add, operator.iadd], _arithmetic("fadd"))
_define_binary([operator.sub, operator.isub], _arithmetic("fsub"))
_define_binary([operator.mul, operator.imul], _arithmetic("fmul"))
# Fast maths would make this an estimate and three corrections, which measures slower.
_define_binary([operator.truediv], lambda builder, a, b: builder.fdiv(a, b))
_define_binary([min], lambda builder, a, b: _call(builder, "minnum", a.type, a, b))
_define_binary([max], lambda builder, a, b: _call(builder, "maxnum", a.type, a, b))
_define_binary([operator.and_], lambda builder, a, b: builder.and_(a, b))
_define_binary([operator.or_], lambda builder, a, b: builder.or_(a, b))
_define_binary([operator.lt], _comparison("<"), mask=True)
_define_binary([operator.le], _comparison("<="), mask=True)
_define_binary([operator.gt], _comparison(">"), mask=True)
_define_binary([operator.ge], _comparison(">="), mask=True)
_define_binary([operator.eq], _comparison("=="), mask=True)
_define_binary([operator.ne], _comparison("!="), mask=True)
