"""The part of a cluster run that lives on the Dask workers."""

import pickle
from functools import cache, cached_property
from importlib.metadata import version
from typing import Any

from distributed import WorkerPlugin, get_worker
from threadpoolctl import threadpool_limits

from dictlearn_cli.batch.failures import ClusterError
from dictlearn_cli.batch.runner import attempt

DISTRIBUTION = "dictlearn-cli"


def require_version(machine: str, package: str, found: object, expected: str) -> None:
    """Another version could compute other bytes, or fail in ways that are hard to read."""
    if found != expected:
        has = f"{package} {found}" if isinstance(found, str) else f"no {package}"
        raise ClusterError(f"{machine} has {has}, but this is {expected}; install the same there")


class Payload(WorkerPlugin):
    """What all items share, sent once to each worker, also to those that join later.

    Scattered data would be lost with the workers that hold it, and would draw tasks to them.
    """

    def __init__(self, payload: Any) -> None:
        self.version = version(DISTRIBUTION)
        # As bytes, the scheduler passes them on without importing NumPy or Numba.
        self.pickled = pickle.dumps(payload)

    @cached_property
    def contents(self) -> Any:
        require_version("a worker", DISTRIBUTION, version(DISTRIBUTION), self.version)
        return pickle.loads(self.pickled)


def run_item(payload_name: str, task: bytes) -> bytes:
    """Run one item on one of the worker's threads, as a local run would."""
    _hold_blas_to_one_thread()
    plugin = get_worker().plugins[payload_name]
    assert isinstance(plugin, Payload)
    payload = plugin.contents
    function, item = pickle.loads(task)
    outcome = attempt(function, item, payload, 1)
    return pickle.dumps((outcome.value, outcome.error))


@cache
def _hold_blas_to_one_thread() -> None:
    """For good, as Dask's nanny does: tasks that overlap would undo each other's limits."""
    import scipy.linalg  # noqa: F401  (SciPy brings a second BLAS, which must be loaded first)

    threadpool_limits(1)
