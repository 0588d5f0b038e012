"""SIGINT and SIGTERM become an exception, so that every `with` block cleans up on the way out."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

# Windows sends no SIGTERM. Ctrl+Break, and closing the console, are its SIGBREAK.
STOPPING = [at for at in signal.Signals if at.name in ("SIGINT", "SIGTERM", "SIGBREAK")]


class Interrupted(KeyboardInterrupt):
    """A signal asked the program to stop."""

    def __init__(self, number: int) -> None:
        super().__init__(f"stopped by {signal.Signals(number).name}")
        self.exit_status = 128 + number


def raising_on_signals() -> AbstractContextManager[None]:
    """Raise `Interrupted` in the main thread when a signal arrives."""

    def interrupt(number: int, _frame: Any) -> None:
        raise Interrupted(number)

    return _handled_by(interrupt)


@contextmanager
def deferred_signals() -> Iterator[Callable[[], bool]]:
    """Hold back a signal until the block ends, so that a loop can stop between two steps.

    Yields a function that tells whether one has arrived. A second signal is not held back.
    """
    received: list[int] = []

    def remember(number: int, _frame: Any) -> None:
        if received:
            raise Interrupted(number)
        received.append(number)

    with _handled_by(remember):
        yield lambda: bool(received)
    if received:
        raise Interrupted(received[0])


@contextmanager
def _handled_by(handler: Callable[[int, Any], None]) -> Iterator[None]:
    on_main_thread = threading.current_thread() is threading.main_thread()
    numbers = STOPPING if on_main_thread else ()
    earlier = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, previous in earlier.items():
            signal.signal(number, previous)
