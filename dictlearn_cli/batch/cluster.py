"""Running the per-file function on Dask distributed, over a shared file system."""

import asyncio
import json
import os
import pickle
import re
import tempfile
import time
import uuid
import warnings
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, wait
from contextlib import closing, contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from distributed import Client, KilledWorker
from distributed.versions import VersionMismatchWarning

from dictlearn_cli.batch.failures import ClusterError
from dictlearn_cli.batch.runner import TASKS_PER_THREAD, ItemFunction, Outcome
from dictlearn_cli.batch.worker import DISTRIBUTION, Payload, require_version, run_item
from dictlearn_cli.settings.errors import SettingsError

CONNECT_SECONDS = 5
WORKERLESS_SECONDS = 30  # long enough for a worker to start or restart
POLL_SECONDS = 1
PROBED_FILES = 8


@contextmanager
def connect(
    scheduler: str, reads: Sequence[Path], writes: Path | None
) -> Iterator["ClusterRunner"]:
    """A runner on a cluster that has been found fit for the work."""
    address = _address(scheduler)
    try:
        with warnings.catch_warnings(action="ignore", category=VersionMismatchWarning):
            client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise ClusterError(
            f"no Dask scheduler answers at {address}; start one, or correct --scheduler"
        ) from None
    with client, closing(ClusterRunner(client)) as runner:
        _check_versions(client)
        _check_files(client, reads, writes)
        yield runner


class ClusterRunner:
    """Each worker thread takes one item at a time. Dask runs those of a lost worker again."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self._loop: asyncio.AbstractEventLoop = client.loop.asyncio_loop  # type: ignore[union-attr]
        self._payloads: dict[str, Any] = {}
        self._unfetched: set[Future[bytes]] = set()
        self._count_threads()

    def map(
        self,
        function: ItemFunction,
        items: Sequence[Any],
        payload: Any = None,
        *,
        size: Callable[[Any], int] | None = None,
    ) -> Iterator[Outcome]:
        name = self._send_once(payload)
        pending: deque[Future[bytes]] = deque()
        for due, item in enumerate(items):
            while len(pending) < min(TASKS_PER_THREAD * self.threads, len(items) - due):
                pending.append(self._submit(name, function, items[due + len(pending)]))
            yield self._outcome(item, pending.popleft())

    def close(self) -> None:
        """Drop the tasks that are left, and take the payloads off the workers."""
        for result in list(self._unfetched):
            result.cancel()
        for name in self._payloads:
            with suppress(ClusterError), self._connected():
                self.client.unregister_worker_plugin(name)

    def _submit(self, payload_name: str, function: ItemFunction, item: Any) -> Future[bytes]:
        # Results are fetched as they come: one that waited on a worker would die with it.
        async def fetch(task: Awaitable[bytes]) -> bytes:
            return await task

        with self._connected():
            pickled = pickle.dumps((function, item))
            task = self.client.submit(run_item, payload_name, pickled, pure=False)
            result = asyncio.run_coroutine_threadsafe(fetch(task), self._loop)
        self._unfetched.add(result)
        result.add_done_callback(self._unfetched.discard)
        return result

    def _outcome(self, item: Any, result: Future[bytes]) -> Outcome:
        while True:
            if time.monotonic() - self._counted_at > POLL_SECONDS:
                self._count_threads()
            if wait([result], POLL_SECONDS).done:
                break
        with self._connected():
            try:
                return Outcome(item, *pickle.loads(result.result()))
            except KilledWorker:
                return Outcome(item, error="every worker that tried it died; give them more memory")

    def _send_once(self, payload: Any) -> str:
        for name, sent in self._payloads.items():
            if sent is payload:
                return name
        name = f"dictlearn-{uuid.uuid4().hex}"
        with self._connected():
            self.client.register_plugin(Payload(payload), name=name)
        self._payloads[name] = payload
        return name

    def _count_threads(self) -> None:
        """Workers come and go. With none, Dask would wait for ever."""
        deadline = time.monotonic() + WORKERLESS_SECONDS
        while True:
            with self._connected():
                self.threads: int = sum(self.client.nthreads().values())
            self._counted_at = time.monotonic()
            if self.threads:
                return
            if self._counted_at > deadline:
                raise ClusterError(
                    f"the scheduler has had no worker for {WORKERLESS_SECONDS} s; "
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


def _check_files(client: Client, reads: Sequence[Path], writes: Path | None) -> None:
    for path in reads[:: len(reads) // PROBED_FILES + 1]:
        if os.access(path, os.R_OK):
            _require_visible(client, path, path)
    if writes is not None:
        # A folder of the same name on a worker's own disk would swallow the outputs.
        folder = next(path for path in (writes, *writes.parents) if path.is_dir())
        with tempfile.NamedTemporaryFile(dir=folder, prefix=".dictlearn-") as marker:
            _require_visible(client, Path(marker.name), folder)


def _require_visible(client: Client, path: Path, name: Path) -> None:
    answers = client.run(os.access, str(path.absolute()), os.R_OK, on_error="ignore")
    for worker, visible in answers.items():
        if not visible:
            raise ClusterError(
                f"worker {worker} cannot see {name}; "
                "use a file system that all workers share under the same path"
            )
