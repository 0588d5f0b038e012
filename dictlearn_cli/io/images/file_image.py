"""An open file as an `Image`: its pixels by chunk, with all that marks them as invalid."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dictlearn_cli.arrays.chunks import Chunk
from dictlearn_cli.arrays.image import Pixels, declared_invalid
from dictlearn_cli.io.images.masks import read_mask
from dictlearn_cli.io.images.reading import ImageSource
from dictlearn_cli.settings.files import ReadSettings


@dataclass(frozen=True)
class FileImage:
    """Invalid are the file's own nodata value, `nodata`, alpha 0, and what the `masks` mark."""

    source: ImageSource
    reading: ReadSettings
    nodata: float | None = None
    masks: Sequence[Path] = ()  # one, or one for each file of a sequence
    masks_mark_missing: bool = False  # what they mark is to be filled, and is not invalid
    name: str = ""

    @property
    def sizes(self) -> dict[str, int]:
        layout = self.source.layout
        return {axis: layout.size(axis) for axis in layout.stack_axes}

    @property
    def shape(self) -> tuple[int, ...]:
        layout = self.source.layout
        return layout.height, layout.width, layout.channels

    @property
    def colour(self) -> bool:
        return self.source.layout.colour

    @property
    def nodata_values(self) -> list[float]:
        return [value for value in (self.source.layout.nodata, self.nodata) if value is not None]

    def read(self, chunk: Chunk) -> Pixels:
        layout, numbers, region = self.source.layout, chunk.planes, chunk.region
        # In the file's order, since an animation is decoded from its start for each step back.
        planes = {number: self.source.plane(number, region) for number in sorted(numbers)}
        values = _stacked([planes[number].pixels for number in numbers])
        alpha = _stacked([planes[number].alpha for number in numbers]) if layout.alpha else None
        marked = None
        if self.masks:
            masks = [read_mask(self.masks, layout, at, self.reading, region) for at in numbers]
            marked = _stacked(np.broadcast_arrays(*masks))
        if marked is None or self.masks_mark_missing:
            return Pixels(
                values, declared_invalid(values, self.nodata_values, alpha), alpha, marked
            )
        return Pixels(values, declared_invalid(values, self.nodata_values, alpha, [marked]), alpha)


def _stacked(planes: Sequence) -> np.ndarray:
    """A single plane, which may be large, is not copied."""
    return planes[0][None] if len(planes) == 1 else np.stack(planes)
