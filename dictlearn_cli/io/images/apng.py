"""Animated PNG at any depth. Each frame is cut out as a still PNG, so that imagecodecs reads it.

An `fcTL` chunk places a frame on the canvas, and its pixels follow in `IDAT` or `fdAT` chunks. The
constants are those of the PNG specification, third edition.
"""

import struct
import zlib
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import imagecodecs
import numpy as np

from dictlearn_cli.io.images.samples import convert_samples

SIGNATURE = b"\x89PNG\r\n\x1a\n"
CONTROL = struct.Struct(">5I2H2B")  # an `fcTL` chunk, with the fields of `Control`
DISPOSE_BACKGROUND, DISPOSE_PREVIOUS = 1, 2
LONGEST_DELAY = 2**16 - 1


class Control(NamedTuple):
    sequence: int
    width: int
    height: int
    left: int = 0
    top: int = 0
    delay: int = 0
    delays_per_second: int = 0  # 0 means 100
    disposal: int = 0
    blended: int = 0


def chunk(kind: str, contents: bytes) -> bytes:
    body = kind.encode() + contents
    return struct.pack(f">I{len(body)}sI", len(contents), body, zlib.crc32(body))


def timing(chunks: list[tuple[str, bytes]]) -> dict[str, Any]:
    """Metadata: each frame's milliseconds, and how often all are played."""
    count, plays = struct.unpack(">II", dict(chunks)["acTL"])
    controls = [Control(*CONTROL.unpack(contents)) for kind, contents in chunks if kind == "fcTL"]
    if len(controls) != count or chunks[-1][0] != "IEND":
        raise ValueError(f"the animation is cut short of its {count} frames")
    durations = [1000 * one.delay / (one.delays_per_second or 100) for one in controls]
    return {"durations": durations, "loop": plays}


def play(path: Path, has_alpha: bool) -> Iterator[np.ndarray]:
    """The canvas after each frame. A default image that is not animated is left out."""
    canvas = None
    for (height, width), control, pixels in _frames(path.read_bytes()):
        if canvas is None:
            canvas = np.zeros((height, width, pixels.shape[2]), pixels.dtype)
        area = canvas[control.top :, control.left :][: control.height, : control.width]
        before = area.copy()
        area[:] = _over(pixels, before) if control.blended and has_alpha else pixels
        yield canvas.copy()
        if control.disposal in (DISPOSE_BACKGROUND, DISPOSE_PREVIOUS):
            area[:] = before if control.disposal == DISPOSE_PREVIOUS else 0


def frame_chunks(still: bytes, number: int, milliseconds: float) -> Iterator[bytes]:
    """A still PNG as frame `number`, which replaces the whole canvas."""
    parts = list(_chunks(still))
    width, height = struct.unpack_from(">II", parts[0][1])
    seconds = Fraction(milliseconds / 1000)
    seconds = seconds.limit_denominator(max(int(LONGEST_DELAY / max(seconds, Fraction(1))), 1))
    delay = min(seconds.numerator, LONGEST_DELAY), seconds.denominator
    sequence = max(2 * number - 1, 0)
    yield chunk("fcTL", CONTROL.pack(*Control(sequence, width, height, 0, 0, *delay)))
    pixels = b"".join(contents for kind, contents in parts if kind == "IDAT")
    yield (
        chunk("fdAT", struct.pack(">I", sequence + 1) + pixels) if number else chunk("IDAT", pixels)
    )


def _chunks(file: bytes) -> Iterator[tuple[str, bytes]]:
    position, kind = len(SIGNATURE), ""
    while kind != "IEND":
        (length,) = struct.unpack_from(">I", file, position)
        body, checksum = struct.unpack_from(f">{length + 4}sI", file, position + 4)
        if zlib.crc32(body) != checksum:
            raise ValueError("a checksum in the animation is wrong")
        kind, position = body[:4].decode("latin-1"), position + 12 + length
        yield kind, body[4:]


def _frames(file: bytes) -> Iterator[tuple[tuple[int, int], Control, np.ndarray]]:
    (_, header), *chunks = _chunks(file)
    width, height = struct.unpack_from(">II", header)
    colours = [chunk(kind, contents) for kind, contents in chunks if kind in ("PLTE", "tRNS")]
    control, pixels = None, []
    for kind, contents in chunks:
        if kind in ("IDAT", "fdAT"):
            pixels.append(chunk("IDAT", contents[4 * (kind == "fdAT") :]))
        elif kind in ("fcTL", "IEND"):
            if control:
                if control.left + control.width > width or control.top + control.height > height:
                    raise ValueError("a frame lies outside the picture")
                size = struct.pack(">II", control.width, control.height)
                still = [SIGNATURE, chunk("IHDR", size + header[8:]), *colours, *pixels]
                decoded = imagecodecs.png_decode(b"".join([*still, chunk("IEND", b"")]))
                yield (height, width), control, np.atleast_3d(decoded)
            control, pixels = Control(*CONTROL.unpack(contents)) if contents else None, []


def _over(front: np.ndarray, back: np.ndarray) -> np.ndarray:
    """Alpha compositing: the "over" operator of Porter and Duff (1984), for straight alpha."""
    opaque = np.iinfo(front.dtype).max
    near = front[..., -1:] / opaque
    far = back[..., -1:] / opaque * (1 - near)
    cover = near + far
    colour = (front[..., :-1] * near + back[..., :-1] * far) / np.where(cover > 0, cover, 1)
    return convert_samples(np.dstack([colour, cover * opaque]), front.dtype.name)
