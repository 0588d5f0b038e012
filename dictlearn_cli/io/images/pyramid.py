"""The smaller levels of a pyramid. They are never read, and are made anew from what is written.

`metadata["levels"]` lists their heights and widths. Each is the mean of blocks of the one before.
"""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dictlearn_cli.io.images.frames import Frame, bands
from dictlearn_cli.io.images.layout import Layout
from dictlearn_cli.io.images.samples import convert_samples
from dictlearn_cli.io.images.spool import Spool, SpooledFrame


def levels_like(full: tuple[int, int], stored: Iterable[tuple[int, int]]) -> dict[str, Any]:
    """Metadata for the levels nearest to the stored ones, at whole downsampling factors."""
    levels = [list(full)]
    for size in sorted(set(stored), reverse=True):
        steps = block_shape(levels[-1], size)
        if max(steps) > 1:
            sides = zip(levels[-1], size, steps, strict=True)
            levels.append(
                [
                    new if abs(new * step - old) < step else -(-old // step)
                    for old, new, step in sides
                ]
            )
    return {"levels": levels[1:]} if levels[1:] else {}


def block_shape(larger: Iterable[int], smaller: Iterable[int]) -> tuple[int, ...]:
    return tuple(max(round(old / new), 1) for old, new in zip(larger, smaller, strict=True))


def each_level(
    layout: Layout, frames: Iterator[Frame], scratch: Path
) -> Iterator[tuple[Layout, Iterator[Frame]]]:
    """The full image, then each smaller one. Take all of a level's frames before the next level."""
    with ExitStack() as cleanup:
        for height, width in layout.metadata.get("levels", []):
            sizes = dict(zip(layout.axes, layout.shape, strict=True)) | {"Y": height, "X": width}
            smaller = replace(layout, shape=tuple(sizes.values()))
            spool = cleanup.enter_context(
                closing(Spool(scratch, smaller.frame_shape, layout.dtype))
            )
            made: list[SpooledFrame] = []
            yield layout, _reducing(frames, spool, made, layout.nodata)
            layout, frames = smaller, iter(made)
        yield layout, frames


def _reducing(
    frames: Iterator[Frame], spool: Spool, made: list[SpooledFrame], nodata: float | None
) -> Iterator[Frame]:
    for frame in frames:
        made.append(smaller := spool.take())
        height, width, _ = smaller.shape
        down, across = block_shape(frame.shape[:2], (height, width))
        for rows, band in bands(frame, down):
            if (top := rows.start // down) < height:
                means = _block_means(band, down, across, nodata)[: height - top, :width]
                smaller.put(top, 0, convert_samples(means, smaller.dtype))
        yield frame


def _block_means(band: np.ndarray, down: int, across: int, nodata: float | None) -> np.ndarray:
    """The mean of the valid pixels in each block. Blocks at the far edges may be smaller."""
    valid = np.isfinite(band) if nodata is None else np.isfinite(band) & (band != nodata)

    def sums(values: np.ndarray) -> np.ndarray:
        rows = np.add.reduceat(values, np.arange(0, band.shape[0], down), 0, np.float64)
        return np.add.reduceat(rows, np.arange(0, band.shape[1], across), 1)

    counts = sums(valid)
    empty = np.full(counts.shape, np.nan if nodata is None else nodata)
    return np.divide(sums(np.where(valid, band, 0)), counts, out=empty, where=counts > 0)
