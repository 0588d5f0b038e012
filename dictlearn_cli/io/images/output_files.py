"""Writing an image that is handed over plane by plane, to one file or to those of a sequence.

The libraries that encode images pull their frames from an iterator, which would put all the work
of making a frame inside the encoder. So each open file is written by a thread of its own, which
runs only while the caller waits for it. No more is in memory than if they were one thread.
"""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from contextvars import copy_context
from queue import SimpleQueue
from typing import Self

from dictlearn_cli.io.images.layout import RasterTile


class OutputFiles:
    """Shares out the planes of an image, whole or by region and in any order, among its files.

    `write_file(number, tiles)` writes one of them. It is begun at that file's first tile and
    finished at its last. Leaving the `with` block abandons any file that is not complete.
    """

    def __init__(
        self,
        write_file: Callable[[int, Iterator[RasterTile]], None],
        planes_per_file: int,
        shape: tuple[int, ...],
    ) -> None:
        self._write_file, self._planes_per_file = write_file, planes_per_file
        self._pixels_per_file = planes_per_file * shape[0] * shape[1]
        self._writers: dict[int, _Writer] = {}

    def write(self, tile: RasterTile) -> None:
        number, index = divmod(tile.index, self._planes_per_file)
        if number not in self._writers:
            self._writers[number] = _Writer(lambda tiles: self._write_file(number, tiles))
            self._writers[number].start()
        writer = self._writers[number]
        writer.send(tile._replace(index=index))
        writer.pixels += math.prod(tile.pixels.shape[:-1])
        if writer.pixels == self._pixels_per_file:
            writer.send(None)
            self._writers.pop(number).stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with ExitStack() as stack:
            for writer in self._writers.values():
                stack.callback(writer.stop)


class _Abandoned(BaseException):
    """Unwinds a writer, so that it removes its temporary file."""


class _Writer:
    """Runs `write(tiles)` on a thread, one tile at a time. Its errors are raised by `send`."""

    def __init__(self, write: Callable[[Iterator[RasterTile]], None]) -> None:
        self.pixels = 0
        self._tiles = SimpleQueue[RasterTile | _Abandoned | None]()
        self._replies = SimpleQueue[BaseException | None]()
        self._thread = threading.Thread(target=copy_context().run, args=(self._run, write))

    def start(self) -> None:
        self._thread.start()
        self._wait()

    def send(self, tile: RasterTile | None) -> None:
        """Return when the next tile is wanted or, after None, when the file is finished."""
        self._tiles.put(tile)
        self._wait()

    def stop(self) -> None:
        self._tiles.put(_Abandoned())
        self._thread.join()

    def _wait(self) -> None:
        if error := self._replies.get():
            raise error

    def _run(self, write: Callable[[Iterator[RasterTile]], None]) -> None:
        try:
            write(iter(self._receive, None))
            self._replies.put(None)
        except BaseException as error:
            self._replies.put(error)

    def _receive(self) -> RasterTile | None:
        self._replies.put(None)
        if isinstance(tile := self._tiles.get(), _Abandoned):
            raise tile
        return tile
