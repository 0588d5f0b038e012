"""Compiling hot loops with Numba. Fast maths hides NaN, so inputs are checked beforehand."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from dictlearn_cli.compute.numba_internals import (
    NO_REFERENCE_COUNTS,
    KernelCompiler,
    PartCompiler,
    keep_on_disk,
)

_OPTIONS = {"fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """A function that Python calls: compiled on first use, kept on disk, run without the GIL."""
    dispatcher = numba.njit(nogil=True, pipeline_class=KernelCompiler, **_OPTIONS)(function)
    keep_on_disk(dispatcher)
    return dispatcher


def loop(function: Callable[..., Any]) -> Any:
    """A part of a kernel, inlined into it. It counts no references, which is quicker.

    It must therefore neither allocate an array nor return one.
    """
    options = _OPTIONS | NO_REFERENCE_COUNTS
    return numba.njit(
        forceinline=True, no_cpython_wrapper=True, pipeline_class=PartCompiler, **options
    )(function)


def read_only(array: np.ndarray) -> np.ndarray:
    """A C-ordered float32 view that cannot be written, so one compiled form serves any input."""
    view = np.ascontiguousarray(array, np.float32).view()
    view.flags.writeable = False
    return view
