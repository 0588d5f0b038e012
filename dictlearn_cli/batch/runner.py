"""Running one function over many files, in order, on local threads or on a cluster."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from dictlearn_cli.arrays.chunks import SAMPLES_PER_THREAD
from dictlearn_cli.batch.failures import ClusterError, describe
from dictlearn_cli.compute.parallel import single_threaded_blas
from dictlearn_cli.settings.errors import DictlearnError, SettingsError

# function(item, payload, threads): the payload is what all items share, such as a dictionary.
ItemFunction = Callable[[Any, Any, int], Any]

# How far the work may run ahead of the oldest unfinished item. A round guess: more keeps threads
# busy behind a slow item, and holds more results in memory.
TASKS_PER_THREAD = 4


@dataclass(frozen=True)
class Outcome:
    """What became of one item: the function's value, or a line that says why there is none."""

    item: Any
    value: Any = None
    error: str | None = None

    def result(self) -> Any:
        """The value, for a caller that cannot go on without it."""
        if self.error is not None:
            raise DictlearnError(self.error)
        return self.value


class Runner(Protocol):
    """Where the work happens."""

    @property
    def threads(self) -> int:
        """How many items can be under way at once."""

    def map(
        self,
        function: ItemFunction,
        items: Sequence[Any],
        payload: Any = None,
        *,
        size: Callable[[Any], int] | None = None,
    ) -> Iterator[Outcome]:
        """Yield an outcome per item, in order, with a bounded number under way.

        `size` gives an item's number of samples, so that a large one gets more threads, or on a
        cluster fewer are under way. There, all but `size` must be picklable, and paths absolute.
        """


def attempt(function: ItemFunction, item: Any, payload: Any, threads: int) -> Outcome:
    """Run one item. Whatever goes wrong with it, the others can go on."""
    try:
        return Outcome(item, function(item, payload, threads))
    except (BrokenPipeError, ClusterError, SettingsError):
        raise  # These are not about this item, and would recur with every other.
    except Exception as error:
        return Outcome(item, error=describe(error))


class LocalRunner:
    """Threads. Small files get one each, so one is read or written while another computes."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._maps: list[Generator[Outcome, None, None]] = []

    def map(
        self,
        function: ItemFunction,
        items: Sequence[Any],
        payload: Any = None,
        *,
        size: Callable[[Any], int] | None = None,
    ) -> Iterator[Outcome]:
        self._maps.append(self._outcomes(partial(attempt, function), items, payload, size))
        return self._maps[-1]

    def close(self) -> None:
        """Wait for the items that have begun, so that none leaves a temporary file."""
        for outcomes in self._maps:
            outcomes.close()

    def _threads_for(self, item: Any, count: int, size: Callable[[Any], int] | None) -> int:
        share = max(1, self.threads // count)
        if size is not None and share < self.threads:
            share = max(share, size(item) // SAMPLES_PER_THREAD)
        return min(share, self.threads)

    def _outcomes(
        self,
        run: ItemFunction,
        items: Sequence[Any],
        payload: Any,
        size: Callable[[Any], int] | None,
    ) -> Generator[Outcome, None, None]:
        free = threading.Semaphore(self.threads)
        pending: deque[Future[Outcome]] = deque()
        window = TASKS_PER_THREAD * self.threads

        def run_and_release(item: Any, share: int) -> Outcome:
            try:
                return run(item, payload, share)
            finally:
                free.release(share)

        with single_threaded_blas(), ThreadPoolExecutor(self.threads) as pool:
            for item in items:
                share = self._threads_for(item, len(items), size)
                alone = share == self.threads
                while pending and (alone or pending[0].done() or len(pending) > window):
                    yield pending.popleft().result()
                if alone:
                    # On the main thread, a signal stops even a long item at once.
                    yield run(item, payload, share)
                else:
                    for _ in range(share):
                        free.acquire()
                    pending.append(pool.submit(run_and_release, item, share))
            while pending:
                yield pending.popleft().result()
