"""Every use of a private part of Numba. Check this file before raising the bound on its version."""

import gc
import pickle
from collections.abc import Callable
from typing import Any

import numba
from numba.core import cgutils, serialize
from numba.core.caching import NullCache
from numba.core.codegen import JITCodeLibrary, get_host_cpu_features
from numba.core.compiler import Compiler, CompileResult
from numba.core.runtime import rtsys

from dictlearn_cli.compute.kernel_cache import KernelFiles

__all__ = [
    "CPU_FEATURES",
    "NO_REFERENCE_COUNTS",
    "KernelCompiler",
    "PartCompiler",
    "cgutils",
    "keep_on_disk",
]

CPU_FEATURES = numba.config.CPU_FEATURES
if CPU_FEATURES is None:
    CPU_FEATURES = get_host_cpu_features()
NO_REFERENCE_COUNTS = {"_nrt": False}


class _PartLibrary(JITCodeLibrary):
    """LLVM IR that is only linked into its callers. It is optimised and translated with them."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True


class KernelCompiler(Compiler):
    """A `pipeline_class` for functions that Python calls."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        # Compiling makes many small objects, and searching them for garbage takes a tenth of it.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


class PartCompiler(Compiler):
    """One for functions that are always inlined, and so need no machine code of their own."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        state = self.state
        state.library = _PartLibrary(state.targetctx.codegen(), function.__qualname__)
        state.flags.no_compile = True
        result = super().compile_extra(function)
        key = object().__dir__  # Numba files a function under a built-in one, which is not called.
        state.targetctx.insert_user_function(key, result.fndesc, [state.library])
        return result._replace(entry_point=key)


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
