"""Compiling hot loops with Numba."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use and cache on disk. Fast maths hides NaN: check inputs beforehand."""
    return numba.njit(nogil=True, fastmath=True, error_model="numpy", cache=True)(function)
