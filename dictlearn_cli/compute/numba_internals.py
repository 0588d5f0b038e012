"""Every use of a private part of Numba. Check this file before raising the bound on its version."""

import pickle
from collections.abc import Callable
from typing import Any

import numba
from numba.core import cgutils, serialize
from numba.core.caching import NullCache
from numba.core.codegen import get_host_cpu_features
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys

from dictlearn_cli.compute.kernel_cache import KernelFiles

__all__ = ["CPU_FEATURES", "NO_REFERENCE_COUNTS", "cgutils", "keep_on_disk"]

CPU_FEATURES = numba.config.CPU_FEATURES
if CPU_FEATURES is None:
    CPU_FEATURES = get_host_cpu_features()
NO_REFERENCE_COUNTS = {"_nrt": False}


def keep_on_disk(dispatcher: Any) -> None:
    """Have a jitted function load its compiled forms from our cache, and save them there."""
    dispatcher._cache = _Cache(dispatcher.py_func)


class _Cache(NullCache):
    """What a dispatcher asks before it compiles, and tells afterwards."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.files = KernelFiles(function)

    def load_overload(self, signature: Any, context: Any) -> Any:
        if (saved := self.files.load(_form(signature, context))) is None:
            return None
        rtsys.initialize(context)
        return CompileResult._rebuild(context, *pickle.loads(saved))

    def save_overload(self, signature: Any, result: Any) -> None:
        if not result.library.has_dynamic_globals:  # Addresses, valid in this process only.
            form = _form(signature, result.target_context)
            self.files.save(form, serialize.dumps(result._reduce()))


def _form(signature: Any, context: Any) -> str:
    return repr((str(signature), context.codegen().magic_tuple(), numba.__version__))
