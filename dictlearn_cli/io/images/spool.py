"""Frames that are buffered on disk: those that come by region or out of order, and pyramids."""

import math
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np


@dataclass(frozen=True)
class SpooledFrame:
    """A frame `(H, W, S)` in a file. The file is not mapped, as that would count as memory."""

    file: IO[bytes]
    offset: int
    shape: tuple[int, int, int]
    dtype: str

    def put(self, top: int, left: int, pixels: np.ndarray) -> None:
        runs = pixels[None] if pixels.shape[1] == self.shape[1] else pixels
        for row, run in enumerate(runs, top):
            self._seek(row, left)
            self.file.write(np.ascontiguousarray(run, self.dtype).data)

    def __getitem__(self, rows: slice) -> np.ndarray:
        top, bottom, _ = rows.indices(self.shape[0])
        band = np.empty((bottom - top, *self.shape[1:]), self.dtype)
        self._seek(top, 0)
        self.file.readinto(band.data)  # type: ignore[attr-defined]
        return band

    def _seek(self, row: int, column: int) -> None:
        _, width, samples = self.shape
        pixel_bytes = samples * np.dtype(self.dtype).itemsize
        self.file.seek(self.offset + (row * width + column) * pixel_bytes)


class Spool:
    """Room for frames of one shape, beside the output: the system's temporary folder may be RAM."""

    def __init__(self, folder: Path, shape: tuple[int, int, int], dtype: str) -> None:
        self._folder, self._shape, self._dtype = folder, shape, dtype
        self._file: IO[bytes] | None = None
        self._free: list[SpooledFrame] = []
        self._end = 0

    def take(self) -> SpooledFrame:
        if self._free:
            return self._free.pop()
        self._file = self._file or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        frame = SpooledFrame(self._file, self._end, self._shape, self._dtype)
        self._end += math.prod(self._shape) * np.dtype(self._dtype).itemsize
        return frame

    def release(self, frame: SpooledFrame) -> None:
        self._free.append(frame)

    def close(self) -> None:
        if self._file:
            self._file.close()
