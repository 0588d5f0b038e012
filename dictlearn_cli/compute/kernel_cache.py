"""Keeping compiled kernels on disk.

This stands in for Numba's `cache=True`, which raises when it has nowhere to write, misses changes
to callees in other files, shares one index between jobs on different CPUs, and imports the whole
compiler just to load a result. Here each compiled signature is one file that starts with a digest
of the source and the code, so one that is stale, damaged or half written is ignored.
"""

import hashlib
import logging
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

DIGEST_BYTES = hashlib.sha256().digest_size

log = logging.getLogger(__name__)


class KernelFiles:
    """The cache files of one function. A `form` names the argument types, CPU and compiler."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.name = f"{function.__module__}.{function.__qualname__}"
        self.source = Path(function.__code__.co_filename)
        # Taken at import, so that it describes the code that runs even if the files change later.
        self.fingerprint = _fingerprint(self.source)

    def load(self, form: str) -> bytes | None:
        for path in self._paths(form, create=False):
            with suppress(OSError), path.open("rb") as file:
                digest, code = file.read(DIGEST_BYTES), file.read()
                if digest == self._digest(code):
                    return code
        _announce_compiling()
        return None

    def save(self, form: str, code: bytes) -> None:
        for path in self._paths(form, create=True):
            with suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(self._digest(code) + code)
                return

    def _digest(self, code: bytes) -> bytes:
        return hashlib.sha256(self.fingerprint + code).digest()

    def _paths(self, form: str, create: bool) -> Iterator[Path]:
        key = hashlib.sha256(repr((form, sys.version, str(self.source))).encode()).hexdigest()
        return (
            folder / f"{self.name}-{key[:20]}.kernel" for folder in _folders(self.source, create)
        )


def _folders(source: Path, create: bool) -> Iterator[Path]:
    """The cache folders, best first. With none to write to, every run compiles afresh."""
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    yield Path(chosen, "dictlearn") if chosen else source.parent / "__pycache__"
    import platformdirs  # Most starts end at the first folder.

    with suppress(RuntimeError):  # There is no home.
        yield platformdirs.user_cache_path("dictlearn", appauthor=False)
    # Kernels are code, so platformdirs' refusal of a folder that is not the user's own matters.
    with suppress(OSError, RuntimeError):
        with warnings.catch_warnings(action="ignore"):  # Cron sets no XDG_RUNTIME_DIR.
            private = platformdirs.user_runtime_path("dictlearn", False, ensure_exists=create)
        yield private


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
