"""Arrays on the CPU or a GPU. Dense code is written once, against `xp`: NumPy or CuPy."""

from collections.abc import Callable
from functools import cache, wraps
from types import FunctionType
from typing import Any

import numpy as np

from dictlearn_cli.settings.errors import SettingsError

# A NumPy or a CuPy array.
Array = Any
# On the CPU, a batch is quickest while it stays in the caches: about the size of an L3.
CPU_BATCH_BYTES = 16 * 2**20


@cache
def namespace_for(device: str) -> Any:
    """NumPy for "cpu" and CuPy for "cuda". There is no fall-back from one to the other."""
    if device == "cpu":
        return np
    try:
        import cupy
    except ImportError:
        raise SettingsError(
            "device is cuda, but CuPy cannot be imported; "
            'install it with pip install ".[gpu]", or use device cpu'
        ) from None
    try:
        available = cupy.cuda.is_available()
    except RuntimeError:  # CuPy 13 raises where there is no driver.
        available = False
    if not available:
        raise SettingsError(
            "device is cuda, but CuPy finds no GPU; check the NVIDIA driver, or use device cpu"
        )
    return cupy


def namespace_of(array: Array) -> Any:
    """The namespace that `array` belongs to."""
    return namespace_for("cuda") if hasattr(array, "__cuda_array_interface__") else np


def to_host(array: Array) -> np.ndarray:
    """`array` in main memory, copied only if it is on a GPU."""
    return np.asarray(array) if namespace_of(array) is np else array.get()


def batch_length(xp: Any, bytes_per_item: int) -> int:
    """How many items to work on at once: on a GPU, those that fit in a quarter of its memory.

    It follows the card's size and not what is free, so that a run can be repeated exactly.
    """
    budget = CPU_BATCH_BYTES if xp is np else xp.cuda.Device().mem_info[1] // 4
    return max(1, budget // bytes_per_item)


def elementwise(function: Callable[..., Any]) -> Callable[..., Any]:
    """Run a function as one fused kernel when its first argument is on a GPU.

    It takes arrays and scalars by position and uses only arithmetic, comparisons and `abs` on them.
    """

    @cache
    def fused(xp: Any) -> Callable[..., Any]:
        if xp is np:
            return function
        # The values that CuPy traces with have no `__abs__`, so it gets a copy that calls its own.
        names = function.__globals__ | {"abs": xp.abs}
        return xp.fuse(FunctionType(function.__code__, names, closure=function.__closure__))

    @wraps(function)
    def run(*arguments: Any) -> Any:
        return fused(namespace_of(arguments[0]))(*arguments)

    return run
