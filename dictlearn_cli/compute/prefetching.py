"""Asking for memory ahead of its use, from compiled code."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from dictlearn_cli.compute.numba_internals import cgutils

_FOR_READING, _INTO_SECOND_CACHE, _AS_DATA = 0, 2, 1


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to fetch `array[index]`, of a flat array. An index past its end does no harm."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        hints = [*map(cgutils.int32_t, (_FOR_READING, _INTO_SECOND_CACHE, _AS_DATA))]
        kind = ir.FunctionType(ir.VoidType(), [address.type, *(hint.type for hint in hints)])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *hints])

    return types.void(array, types.intp), generate
