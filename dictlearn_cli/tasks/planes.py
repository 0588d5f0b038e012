"""The planes of a file, with all that marks their pixels as invalid."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dictlearn_cli.io.images import ImageSource
from dictlearn_cli.io.images.samples import beside, convert_samples
from dictlearn_cli.restore.stacks.planes import WHOLE, Pixels, Region, any_of, nodata_pixels
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.tasks.masks import read_mask


@dataclass(frozen=True)
class FilePlanes:
    """Invalid are the file's own nodata value, `nodata`, alpha 0, and what the `masks` mark."""

    image: ImageSource
    reading: ReadSettings
    nodata: float | None = None
    masks: Sequence[Path] = ()  # one, or one for each file of a sequence

    @property
    def sizes(self) -> dict[str, int]:
        return {axis: self.image.layout.size(axis) for axis in self.image.layout.stack_axes}

    @property
    def shape(self) -> tuple[int, ...]:
        return self.image.layout.height, self.image.layout.width, self.image.layout.channels

    @property
    def colour(self) -> bool:
        return self.image.layout.colour

    def read(self, numbers: Sequence[int], region: Region = WHOLE) -> Pixels:
        return self.read_with_alpha(numbers, region)[0]

    def read_with_alpha(
        self, numbers: Sequence[int], region: Region = WHOLE
    ) -> tuple[Pixels, np.ndarray | None]:
        layout = self.image.layout
        # In the file's order, since an animation is decoded from its start for each step back.
        slabs = {number: self.image.plane(number, region) for number in sorted(numbers)}
        values = _stacked([slabs[number].pixels for number in numbers])
        alpha = _stacked([slabs[number].alpha for number in numbers]) if layout.alpha else None
        marks = [nodata_pixels(values, one) for one in self._nodata_values]
        marks += [] if alpha is None else [alpha == 0]
        if self.masks:
            masks = [read_mask(self.masks, layout, at, self.reading, region) for at in numbers]
            marks.append(_stacked(list(np.broadcast_arrays(*masks))))
        return Pixels(values, any_of(marks, values.shape)), alpha

    def keep_valid(self, result: np.ndarray, given: np.ndarray, dtype: str) -> None:
        """Move by a level the changed values of planes that would be written as nodata."""
        for nodata in self._nodata_values if np.dtype(dtype).kind != "f" else ():
            for plane, before in zip(result, given, strict=True):
                struck = (convert_samples(plane, dtype) == nodata) & (plane != before)
                struck &= ~np.isnan(plane)
                if struck.any():
                    plane[struck] = beside(nodata, plane[struck], dtype)

    @property
    def _nodata_values(self) -> list[float]:
        return [one for one in (self.image.layout.nodata, self.nodata) if one is not None]


def _stacked(planes: list) -> np.ndarray:
    """A single plane, which may be large, is not copied."""
    return planes[0][None] if len(planes) == 1 else np.stack(planes)
