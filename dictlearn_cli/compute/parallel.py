"""Threads. No result depends on their number, nor on which of them does what."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from queue import SimpleQueue
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count(threads: int | None) -> int:
    """`threads`, or else the number of CPUs that this process may use."""
    if threads is not None:
        return threads
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _native_pools() -> Any:
    import numpy  # noqa: F401  (the controller sees only libraries that are already loaded)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class _BlasLimit:
    """The limit holds for the whole process, so it is reference-counted."""

    lock = threading.Lock()
    holders = 0
    limiter: Any = None


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread, so that ours are the only ones and sums keep their order."""
    with _BlasLimit.lock:
        if _BlasLimit.holders == 0:
            _BlasLimit.limiter = _native_pools().limit(limits=1)
        _BlasLimit.holders += 1
    try:
        yield
    finally:
        with _BlasLimit.lock:
            _BlasLimit.holders -= 1
            if _BlasLimit.holders == 0:
                _BlasLimit.limiter.restore_original_limits()


def map_in_order(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """Yield `function(item)` for each item in order, with a bounded number in flight."""
    with single_threaded_blas():
        if threads == 1:
            yield from map(function, items)
            return
        pool = ThreadPoolExecutor(threads)
        try:
            pending: deque[Future[Result]] = deque()
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) > 2 * threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


class _Job:
    """Work that an idle thread may take. It replaces `Future`, which costs a tenth of a step."""

    def __init__(self, work: Callable[[], None]) -> None:
        self.work: Callable[[], None] | None = work
        self.error: BaseException | None = None
        self.busy = threading.Lock()

    def take(self) -> None:
        with self.busy:
            try:
                if self.work:
                    self.work()
            except BaseException as error:
                self.error = error

    def close(self) -> None:
        """Wait for the thread that took it, if one did."""
        with self.busy:
            self.work = None


@cache
def _job_queue(count: int, process: int) -> SimpleQueue[_Job]:
    """The queue of a persistent pool. Threads do not survive a fork, so each process has one."""
    jobs = SimpleQueue[_Job]()

    def serve() -> None:
        while True:
            jobs.get().take()

    for _ in range(count):
        threading.Thread(target=serve, daemon=True).start()
    return jobs


def run_all(function: Callable[[Item], object], items: Iterable[Item], threads: int) -> None:
    """Call `function` on every item, in any order. It is cheap enough for a training step.

    The caller works too, and never waits for a thread that has not started, so calls may nest.
    """
    if threads == 1:
        for item in items:
            function(item)
        return
    queue = deque(items)

    def work() -> None:
        try:
            while True:
                try:
                    item = queue.popleft()
                except IndexError:
                    return
                function(item)
        finally:
            queue.clear()  # After an error or a signal, the other threads stop as well.

    jobs = [_Job(work) for _ in range(min(threads, len(queue)) - 1)]
    try:
        for job in jobs:
            _job_queue(threads - 1, os.getpid()).put(job)
        work()
    finally:
        for job in jobs:
            job.close()
    for job in jobs:
        if job.error:
            raise job.error


def results_of(
    function: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> list[Result]:
    """`run_all`, for a function that returns something. The results are in the items' order."""
    results: dict[int, Result] = {}
    run_all(lambda at: results.update({at: function(items[at])}), range(len(items)), threads)
    return [results[at] for at in range(len(items))]


def run_in_slices(
    function: Callable[[slice], object], length: int, threads: int, shortest: int
) -> None:
    """Call `function` on slices that cover `range(length)`, for work in which rows are independent.

    Guided scheduling: each round hands out half of what is left, so the threads finish together.
    """
    slices, start = [], 0
    while start < length:
        share = -(-(length - start) // threads)
        last_round = threads == 1 or share <= 4 * shortest
        # The upper bound keeps the wait for a signal short.
        size = min(max(share if last_round else share // 2, shortest), 64 * shortest)
        stop = min(start + threads * size, length)
        slices += [slice(first, min(first + size, stop)) for first in range(start, stop, size)]
        start = stop
    run_all(function, slices, threads)
