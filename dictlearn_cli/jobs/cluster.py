"""Running the per-file function on Dask distributed, over a shared file system."""

import json
import os
import pickle
import re
import tempfile
import time
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager, suppress
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from distributed import Client, Future, KilledWorker
from distributed.versions import VersionMismatchWarning

from dictlearn_cli.errors import SettingsError
from dictlearn_cli.jobs.failures import ClusterError
from dictlearn_cli.jobs.runner import Outcome, Task
from dictlearn_cli.jobs.worker import DISTRIBUTION, Payload, require_version, run_item

CONNECT_SECONDS = 5
WORKERLESS_SECONDS = 30  # long enough for a worker to start or restart
POLL_SECONDS = 1
TASKS_PER_THREAD = 4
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
        self._payloads: dict[str, Any] = {}
        self._count_threads()

    def map(
        self,
        function: Task,
        items: Sequence[Any],
        payload: Any = None,
        *,
        size: Callable[[Any], int] | None = None,
    ) -> Iterator[Outcome]:
        name = self._send_once(payload)
        fetched: SimpleQueue[tuple[int, bytes | BaseException]] = SimpleQueue()
        results: dict[int, bytes | BaseException] = {}
        futures: list[Future] = []  # Dask drops a task that no future refers to
        submitted = 0
        for due, item in enumerate(items):
            while due not in results:
                if time.monotonic() - self._counted_at > POLL_SECONDS:
                    self._count_threads()
                while submitted < min(due + TASKS_PER_THREAD * self.threads, len(items)):
                    task = pickle.dumps((function, items[submitted]))
                    with self._connected():
                        futures.append(self.client.submit(run_item, name, task, pure=False))
                    futures[-1].add_done_callback(partial(_fetch, fetched, submitted))
                    submitted += 1
                with suppress(Empty):
                    results.update([fetched.get(timeout=POLL_SECONDS)])
            del futures[0]
            yield self._outcome(item, results.pop(due))

    def close(self) -> None:
        """Take the payloads off the workers."""
        for name in self._payloads:
            with suppress(ClusterError), self._connected():
                self.client.unregister_worker_plugin(name)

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

    def _outcome(self, item: Any, result: bytes | BaseException) -> Outcome:
        if isinstance(result, bytes):
            return Outcome(item, *pickle.loads(result))
        if isinstance(result, KilledWorker):
            return Outcome(item, error="every worker that tried it died; give them more memory")
        with self._connected():
            raise result

    @contextmanager
    def _connected(self) -> Iterator[None]:
        lost = ClusterError("the scheduler was lost; restart it, and run again")
        if self.client.status != "running":
            raise lost
        try:
            yield
        except (OSError, CancelledError):
            raise lost from None


def _fetch(fetched: SimpleQueue[Any], index: int, future: Future) -> None:
    """Take a result at once, out of turn: if its worker died holding it, it would be redone."""
    try:
        fetched.put((index, future.result()))
    except Exception as error:
        fetched.put((index, error))
    future.release()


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
