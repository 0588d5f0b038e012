"""Running the per-file function on Dask distributed, over a shared file system."""

import asyncio
import inspect
import json
import os
import pickle
import re
import time
import uuid
import warnings
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, wait
from contextlib import closing, contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, NamedTuple

from distributed import Client, KilledWorker
from distributed.versions import VersionMismatchWarning

from dictlearn_cli.batch.failures import ClusterError
from dictlearn_cli.batch.runner import TASKS_PER_THREAD, ItemFunction, Outcome
from dictlearn_cli.batch.worker import Payload, require_version, require_visible, run_item
from dictlearn_cli.io.temporary import temporary_file
from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.version import DISTRIBUTION
from dictlearn_cli.settings.warning import warn

# Round guesses. Longer waits ride out a slow network, and delay the report of a dead cluster.
CONNECT_SECONDS = 5
WORKERLESS_SECONDS = 30  # long enough for a worker to start or restart
POLL_SECONDS = 1
PROBED_FILES = 8  # a round guess: enough inputs to notice a disk that a worker lacks
# Results wait in the command's memory for their turn: 256 MB of float32, or one for each thread.
SAMPLES_UNDER_WAY = 2**26


@contextmanager
def connect(
    scheduler: str, reads: Sequence[Path], writes: Path | None
) -> Iterator["ClusterRunner"]:
    """A runner on a cluster that has our version and can see the files."""
    address = _address(scheduler)
    try:
        with warnings.catch_warnings(action="ignore", category=VersionMismatchWarning):
            client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise ClusterError(
            f"no Dask scheduler answers at {address}; start one, or correct --scheduler"
        ) from None
    with client, _probes(reads, writes) as probes, closing(ClusterRunner(client, probes)) as runner:
        _check_versions(client)
        for path, name in probes.items():
            for worker, visible in client.run(os.access, path, os.R_OK, on_error="ignore").items():
                require_visible(worker, name, visible)
        yield runner


class _Submitted(NamedTuple):
    """An item that is under way."""

    task: Any  # Dask's future
    result: Future[bytes]


class ClusterRunner:
    """Each worker thread takes one item at a time. Dask runs those of a lost worker again."""

    def __init__(self, client: Client, probes: dict[str, str]) -> None:
        self.client, self._probes = client, probes
        self._loop: asyncio.AbstractEventLoop = client.loop.asyncio_loop  # type: ignore[union-attr]
        self._payloads: dict[str, Any] = {}
        self._unfetched: set[Future[bytes]] = set()
        self._watch_workers()

    def map(
        self,
        function: ItemFunction,
        items: Sequence[Any],
        payload: Any = None,
        *,
        size: Callable[[Any], int] | None = None,
    ) -> Iterator[Outcome]:
        name = self._send_once(payload)
        pending: deque[_Submitted] = deque()
        for index, item in enumerate(items):
            ahead = TASKS_PER_THREAD * self.threads
            if size is not None:
                ahead = min(ahead, max(self.threads + 1, SAMPLES_UNDER_WAY // (size(item) or 1)))
            while len(pending) < min(ahead, len(items) - index):
                pending.append(self._submit(name, function, items[index + len(pending)]))
            while True:
                if time.monotonic() - self._watched_at > POLL_SECONDS:
                    self._watch_workers()
                    for place, sent in enumerate(list(pending)):
                        if sent.task.key in self._stuck_tasks and sent.result.cancel():
                            pending[place] = self._submit(name, function, items[index + place])
                if wait([pending[0].result], POLL_SECONDS).done:
                    break
            yield self._outcome(item, pending.popleft().result)

    def close(self) -> None:
        """Drop the tasks that are left, and take the payloads off the workers."""
        for result in list(self._unfetched):
            result.cancel()
        for name in self._payloads:
            with suppress(ClusterError), self._connected():
                self.client.unregister_worker_plugin(name)

    def _submit(self, payload_name: str, function: ItemFunction, item: Any) -> _Submitted:
        # Results are fetched as they come: one that waited on a worker would die with it.
        async def fetch(task: Awaitable[bytes]) -> bytes:
            return await task

        with self._connected():
            pickled = pickle.dumps((function, item))
            task = self.client.submit(run_item, payload_name, pickled, pure=False)
            fetching = fetch(task)
            try:
                result = asyncio.run_coroutine_threadsafe(fetching, self._loop)
            except BaseException:  # After a signal, Python would warn that it was never awaited.
                if inspect.getcoroutinestate(fetching) == inspect.CORO_CREATED:
                    fetching.close()
                raise
        self._unfetched.add(result)
        result.add_done_callback(self._unfetched.discard)
        return _Submitted(task, result)

    def _outcome(self, item: Any, result: Future[bytes]) -> Outcome:
        with self._connected():
            try:
                value, error, warned = pickle.loads(result.result())
            except KilledWorker:
                return Outcome(item, error="every worker that tried it died; give them more memory")
            except ImportError as missing:
                raise ClusterError(f"a worker has no {missing.name}; install it there") from None
        for warning in warned:
            warnings.warn(warning, stacklevel=1)
        return Outcome(item, value, error)

    def _send_once(self, payload: Any) -> str:
        for name, sent in self._payloads.items():
            if sent is payload:
                return name
        name = f"dictlearn-{uuid.uuid4().hex}"
        with self._connected():
            self.client.register_plugin(Payload(payload, self._probes), name=name)
        self._payloads[name] = payload
        return name

    def _watch_workers(self) -> None:
        """Count the working threads, and give up if there are none: Dask would wait for ever.

        A worker that has paused at its memory limit resumes only when a task ends and frees some.
        If it runs none, it is stuck. Dask leaves its queued tasks there, so `map` resubmits them.
        """
        deadline = time.monotonic() + WORKERLESS_SECONDS
        while True:
            with self._connected():
                workers = self.client.scheduler_info(n_workers=-1)["workers"]
                stuck = [address for address, state in workers.items() if _is_stuck(state)]
                waiting = self.client.processing(stuck) if stuck else {}
            self._stuck_tasks = {key for keys in waiting.values() for key in keys}
            self._watched_at = time.monotonic()
            for address in stuck:
                warn(f"worker {address} has paused at its memory limit")
            self.threads: int = sum(workers[at]["nthreads"] for at in workers if at not in stuck)
            if self.threads:
                return
            if self._watched_at > deadline:
                raise ClusterError(
                    f"every worker has been paused at its memory limit for {WORKERLESS_SECONDS} s; "
                    "raise the --memory-limit of dask worker, or lower its --nthreads"
                    if stuck
                    else f"the scheduler has had no worker for {WORKERLESS_SECONDS} s; "
                    "start some with dask worker"
                )
            time.sleep(POLL_SECONDS / 4)

    @contextmanager
    def _connected(self) -> Iterator[None]:
        lost = ClusterError("the scheduler was lost; restart it, and run again")
        if self.client.status != "running":
            raise lost
        try:
            yield
        except Exception as error:
            # Once a client knows that it is cut off, its errors are of no particular type.
            if isinstance(error, OSError | CancelledError) or self.client.status != "running":
                raise lost from None
            raise


def _address(scheduler: str) -> str:
    if "://" in scheduler or re.fullmatch(r"[^/]+:\d+", scheduler):
        return scheduler
    # Dask itself would wait for ever for a file that is missing or incomplete.
    try:
        return str(json.loads(Path(scheduler).read_bytes())["address"])
    except (OSError, ValueError, KeyError, TypeError):
        raise SettingsError(
            f"scheduler {scheduler} is neither HOST:PORT nor a readable Dask scheduler file"
        ) from None


def _check_versions(client: Client) -> None:
    # Only the standard library is called there, since dictlearn may be what is missing.
    for package in (DISTRIBUTION, "distributed"):
        expected, found = version(package), None
        with suppress(PackageNotFoundError):
            found = client.run_on_scheduler(version, package)
        require_version("the scheduler", package, found, expected)
        for worker, found in client.run(version, package, on_error="return").items():
            require_version(f"worker {worker}", package, found, expected)


def _is_stuck(worker: dict[str, Any]) -> bool:
    executing = worker["metrics"].get("task_counts", {}).get("executing")
    return worker["status"] == "paused" and not executing


@contextmanager
def _probes(reads: Sequence[Path], writes: Path | None) -> Iterator[dict[str, str]]:
    """Files that a worker must see, each with what a message calls it.

    They are a few of the inputs, and a marker that lies where the outputs go while the run lasts.
    """
    inputs = filter(lambda path: os.access(path, os.R_OK), reads[:: len(reads) // PROBED_FILES + 1])
    probes = {str(path.absolute()): str(path) for path in inputs}
    if writes is None:
        yield probes
        return
    folder = next(path for path in (writes, *writes.parents) if path.is_dir())
    with temporary_file(folder, "cluster") as marker:
        yield probes | {str(marker.absolute()): str(folder)}
