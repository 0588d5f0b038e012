"""PBM, PGM and PPM, as text or binary. Pillow would reduce 16-bit colour to 8 bits.

The header is a magic number, the width, the height and, except in a bitmap, the value of white.
"""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from dictlearn_cli.io.images.frames import FrameReader, Writing
from dictlearn_cli.io.images.layout import Layout, picture_layout
from dictlearn_cli.io.images.samples import convert_samples
from dictlearn_cli.io.stored_provenance import MARK
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.files import ReadSettings

MAX_HEADER_BYTES = 2**16  # a round figure, with room for the longest provenance in a comment
COMMENT = rb"#[^\r\n]*+"
NUMBER = rb"(?:\s|" + COMMENT + rb")++(\d{1,10})"


class PnmFrames(FrameReader):
    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            start = file.read(MAX_HEADER_BYTES)
        magic = int(start[1:2])
        self._bitmap, self._text = magic in (1, 4), magic <= 3
        header = re.match(rb"P." + NUMBER * (2 if self._bitmap else 3) + rb"\s", start)
        if header is None:
            raise ValueError("the PNM header is incomplete")
        width, height, self._white = (*map(int, header.groups()), 1)[:3]
        if not 0 < self._white < 2**16:
            raise ValueError(f"the maximum value is {self._white}")
        self._offset = header.end()
        self.converted = self._white < 255
        metadata: dict[str, Any] = {"white": self._white} if 255 < self._white < 65535 else {}
        comments = [line[1:].removeprefix(b" ") for line in re.findall(COMMENT, header[0])]
        if comment := b"\n".join(line for line in comments if not line.startswith(MARK)):
            metadata["comment"] = comment
        self.layout = picture_layout(
            (height, width, 3 if magic in (3, 6) else 1),
            "uint16" if self._white > 255 else "uint8",
            "pnm",
            metadata=metadata | ({"bilevel": True} if self._bitmap else {}),
        )

    def read_frame(self, index: int) -> np.ndarray:
        body = memoryview(self._path.read_bytes())[self._offset :]
        samples = self._from_text(body) if self._text else self._from_binary(body)
        if samples.size != math.prod(self.layout.shape) or samples.max() > self._white:
            raise ValueError("the samples do not match the header")
        samples = samples.reshape(self.layout.frame_shape)
        if self._bitmap:
            samples = 1 - samples  # In a bitmap, 1 is ink.
        return convert_samples(samples, self.layout.dtype, max(1, 255 / self._white))

    def _from_text(self, body: memoryview) -> np.ndarray:
        words = re.sub(COMMENT, b"", body).split()
        if self._bitmap:  # Its digits need no spaces between them.
            return np.frombuffer(b"".join(words), np.uint8) - ord("0")
        return np.array(words).astype(np.uint32)

    def _from_binary(self, body: memoryview) -> np.ndarray:
        height, width, samples = self.layout.frame_shape
        dtype = np.dtype(self.layout.dtype).newbyteorder(">")
        size = height * (-(-width // 8) if self._bitmap else width * samples * dtype.itemsize)
        if len(body) < size:
            raise ValueError("the file is cut short")
        if re.match(rb"\s*P[1-6]\s", body[size:]):
            raise InputError("it holds several images in a row; split them, as with pamsplit")
        rows = np.frombuffer(body[:size], dtype).reshape(height, -1)
        return np.unpackbits(rows, axis=1, count=width) if self._bitmap else rows


def open_frames(path: Path, settings: ReadSettings) -> PnmFrames:
    return PnmFrames(path)


def write_frames(
    path: Path, layout: Layout, frames: Iterator[np.ndarray], writing: Writing
) -> None:
    (frame,) = frames
    white = 255 if layout.dtype == "uint8" else layout.metadata.get("white", 65535)
    size = f"{layout.width} {layout.height}"
    as_bitmap = writing.name.endswith(".pbm") and layout.channels == 1
    if as_bitmap and "bilevel" not in layout.metadata and ((frame > 0) & (frame < white)).any():
        raise InputError(f"{writing.shown}: PBM cannot hold shades of grey; name a .pgm output")
    if as_bitmap or (writing.one_bit and not writing.name.endswith((".pgm", ".ppm"))):
        header, samples = f"P4\n{size}\n", np.packbits(frame[..., 0] <= white // 2, axis=1)
    else:
        header = f"P{5 if layout.channels == 1 else 6}\n{size}\n{white}\n"
        samples = np.minimum(frame, white).astype(frame.dtype.newbyteorder(">"))
    with path.open("wb") as file:
        magic, _, rest = header.encode().partition(b"\n")
        comments = (b"# " + line for line in layout.metadata.get("comment", b"").splitlines())
        file.write(b"\n".join([magic, *comments, rest]))
        file.write(samples.data)
