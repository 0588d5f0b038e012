"""The part of a cluster run that lives on the Dask workers."""

import os
import pickle
import warnings
from collections.abc import Mapping
from contextvars import ContextVar
from functools import cache, cached_property
from importlib.metadata import version
from typing import Any

from distributed import WorkerPlugin, get_worker
from threadpoolctl import threadpool_limits

from dictlearn_cli.batch.failures import ClusterError
from dictlearn_cli.batch.runner import attempt
from dictlearn_cli.io.ownership import CLAIMS
from dictlearn_cli.settings.version import DISTRIBUTION
from dictlearn_cli.settings.warning import DictlearnWarning

# Those of the item under way. Threads that it starts, such as its writer, inherit the list.
_warnings: ContextVar[list[Warning | str]] = ContextVar("warnings")


def require_version(machine: str, package: str, found: object, expected: str) -> None:
    """Another version could compute other bytes, or fail in ways that are hard to read."""
    if found != expected:
        has = f"{package} {found}" if isinstance(found, str) else f"no {package}"
        raise ClusterError(f"{machine} has {has}, but this is {expected}; install the same there")


def require_visible(worker: str, name: str, visible: bool) -> None:
    """A folder of the same name on a worker's own disk would swallow the outputs."""
    if not visible:
        raise ClusterError(
            f"worker {worker} cannot see {name}; "
            "use a file system that all workers share under the same path"
        )


class Payload(WorkerPlugin):
    """What all items share, sent once to each worker, also to those that join later.

    Scattered data would be lost with the workers that hold it, and would draw tasks to them.
    """

    def __init__(self, payload: Any, probes: Mapping[str, str]) -> None:
        self.version, self.probes = version(DISTRIBUTION), probes
        # As bytes, the scheduler passes them on without importing NumPy or Numba.
        self.pickled = pickle.dumps((payload, CLAIMS))

    @cached_property
    def contents(self) -> Any:
        """The payload. A worker that joined late has its version and its disks checked here."""
        worker = get_worker().address
        require_version(f"worker {worker}", DISTRIBUTION, version(DISTRIBUTION), self.version)
        for path, name in self.probes.items():
            require_visible(worker, name, os.access(path, os.R_OK))
        payload, claims = pickle.loads(self.pickled)
        CLAIMS.update(claims)
        return payload


def run_item(payload_name: str, task: bytes) -> bytes:
    """Run one item on one of the worker's threads, as a local run would."""
    _prepare_process()
    plugin = get_worker().plugins[payload_name]
    assert isinstance(plugin, Payload)
    payload = plugin.contents
    function, item = pickle.loads(task)
    token = _warnings.set([])
    try:
        outcome = attempt(function, item, payload, 1)
        return pickle.dumps((outcome.value, outcome.error, _warnings.get()))
    finally:
        _warnings.reset(token)


@cache
def _prepare_process() -> None:
    """Hold BLAS to one thread, and gather warnings for the command to show.

    Both are permanent, since tasks that overlap would undo each other's changes.
    """
    import scipy.linalg  # noqa: F401  (SciPy brings a second BLAS, which must be loaded first)

    threadpool_limits(1)
    show = warnings.showwarning

    def gather(message: Warning | str, *where: Any, **named: Any) -> None:
        if (gathered := _warnings.get(None)) is not None:
            gathered.append(message)
        else:
            show(message, *where, **named)

    warnings.showwarning = gather  # type: ignore[assignment]
    # Python shows a warning once per process, and a worker outlives a run.
    warnings.filterwarnings("always", category=DictlearnWarning)
