"""Keeping compiled kernels on disk.

This stands in for Numba's `cache=True`, which raises when it has nowhere to write, misses changes
to callees in other files, shares one index between jobs on different CPUs, and imports the whole
compiler just to load a result. Here each compiled form is one file, written atomically.
"""

import hashlib
import logging
import os
import pickle
import re
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys

log = logging.getLogger(__name__)


class KernelCache(NullCache):
    """What a Numba dispatcher asks before it compiles, and tells afterwards."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.name = f"{function.__module__}.{function.__qualname__}"
        self.source = Path(function.__code__.co_filename)
        # Taken at import, so that it describes the code that runs even if the files change later.
        self.fingerprint = _fingerprint(self.source)

    def load_overload(self, signature: Any, context: Any) -> Any:
        for path in self._paths(signature, context, create=False):
            with suppress(OSError, EOFError, pickle.UnpicklingError), path.open("rb") as file:
                if file.read(len(self.fingerprint)) == self.fingerprint:
                    rtsys.initialize(context)
                    return CompileResult._rebuild(context, *pickle.load(file))
        _announce_compiling()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:
            return  # It holds addresses that are valid in this process only.
        saved = self.fingerprint + serialize.dumps(result._reduce())
        for path in self._paths(signature, result.target_context, create=True):
            with suppress(OSError):
                _write_atomically(path, saved)
                return

    def _paths(self, signature: Any, context: Any, create: bool) -> Iterator[Path]:
        form = (str(signature), context.codegen().magic_tuple(), numba.__version__, sys.version)
        digest = hashlib.sha256(repr((form, str(self.source))).encode()).hexdigest()
        name = f"{self.name}-{digest[:20]}.kernel"
        return (folder / name for folder in _folders(self.source, create))


def _folders(source: Path, create: bool) -> Iterator[Path]:
    """Where kernels may lie, best first. With none to write to, every run compiles afresh."""
    if numba.config.CACHE_DIR:
        yield Path(numba.config.CACHE_DIR, "dictlearn")
    else:
        yield source.parent / "__pycache__"
    with suppress(RuntimeError):  # There is no home.
        yield Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "dictlearn")
    if hasattr(os, "getuid"):
        with suppress(OSError):
            folder = Path(tempfile.gettempdir(), f"dictlearn-kernels-{os.getuid()}")
            if create:
                folder.mkdir(mode=0o700, exist_ok=True)
            # Kernels are code, so a folder that someone else could have filled is passed over.
            if _is_private(folder):
                yield folder


def _is_private(folder: Path) -> bool:
    status = folder.lstat()
    return status.st_uid == os.getuid() and not status.st_mode & 0o077


def _write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{uuid.uuid4().hex}")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@cache
def _fingerprint(source: Path) -> bytes:
    """A digest of a file and of all that it imports from its package, directly or not."""
    sources = [source]
    for path in sources:
        sources.extend(found for found in _read(path)[1] if found not in sources)
    return hashlib.sha256(b"".join(_read(path)[0] for path in sources)).digest()


@cache
def _read(source: Path) -> tuple[bytes, list[Path]]:
    """The text of a source file, and the files of its own package that it imports."""
    text, package = source.read_bytes(), source.parent
    while (package.parent / "__init__.py").exists():
        package = package.parent
    statement = rf"\nfrom {re.escape(package.name)}\b([\w.]*) import (\([^)]*|.*)"
    paths = []
    for module, names in re.findall(statement, text.decode()):
        stem = package.joinpath(*module.split("."))
        paths += [Path(f"{stem}.py"), *(stem / f"{name}.py" for name in re.findall(r"\w+", names))]
    return text, [path for path in paths if path.is_file()]


@cache
def _announce_compiling() -> None:
    log.info("compiling kernels for this machine; only the first run waits for this")
