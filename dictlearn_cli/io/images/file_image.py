"""An open file as an `Image`: its pixels by chunk, with all that marks them as invalid."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dictlearn_cli.arrays.chunks import WHOLE, Chunk, Region
from dictlearn_cli.arrays.image import Pixels, declared_invalid
from dictlearn_cli.io.images.calibration import step_in
from dictlearn_cli.io.images.layout import Raster
from dictlearn_cli.io.images.masks import read_mask
from dictlearn_cli.io.images.reading import ImageSource
from dictlearn_cli.settings.files import ReadSettings

# Small planes are fetched in one call, up to this round number of samples, as each call costs time.
SAMPLES_PER_READ = 2**20


@dataclass(frozen=True)
class FileImage:
    """A pixel is invalid if it equals the file's nodata or `nodata`, has alpha 0, or is masked.

    The mask may be inside the file, or be another file.
    """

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
    def spacing(self) -> dict[str, float]:
        """The steps along Z, Y and X in micrometres, where they are known."""
        metadata = self.source.layout.metadata
        return {axis: step for axis in "ZYX" if (step := step_in(metadata, axis, "micrometer"))}

    @property
    def white(self) -> float:
        """The value at which samples saturate."""
        layout = self.source.layout
        if np.dtype(layout.dtype).kind == "f":
            return math.inf
        return layout.metadata.get("white", np.iinfo(layout.dtype).max)

    @property
    def nodata_values(self) -> list[float]:
        return [value for value in (self.source.layout.nodata, self.nodata) if value is not None]

    def read(self, chunk: Chunk) -> Pixels:
        layout, numbers, region = self.source.layout, chunk.planes, chunk.region
        values, alpha = self._planes(numbers, region)
        marked = None
        if self.masks:
            planes = [read_mask(self.masks, layout, at, self.reading, region) for at in numbers]
            marked = _stacked(np.broadcast_arrays(*planes))
        missing = marked if self.masks_mark_missing else None
        masks = [] if marked is None or self.masks_mark_missing else [marked]
        if "internal_mask" in layout.metadata:
            masks.append(_stacked([self.source.mask(at, region) for at in numbers]))
        invalid = declared_invalid(values, self.nodata_values, alpha, masks)
        return Pixels(values, invalid, alpha, missing)

    def _planes(self, numbers: Sequence[int], region: Region) -> Raster:
        small = len(numbers) * math.prod(self.shape) <= SAMPLES_PER_READ
        if small and len(numbers) > 1 and region == WHOLE and list(numbers) == sorted(numbers):
            return self.source.planes(np.array(numbers))
        # In the file's order, since an animation is decoded from its start for each step back.
        planes = {number: self.source.plane(number, region) for number in sorted(numbers)}
        values, alphas = zip(*(planes[number] for number in numbers), strict=True)
        return Raster(_stacked(values), _stacked(alphas) if self.source.layout.alpha else None)


def _stacked(planes: Sequence) -> np.ndarray:
    """A single plane, which may be large, is not copied."""
    return planes[0][None] if len(planes) == 1 else np.stack(planes)
