"""The transparency masks of TIFF 6.0, which GDAL calls internal masks: 0 where there is no data."""

from bisect import bisect
from collections.abc import Iterator
from typing import Any

import numpy as np
from tifffile import TiffFile

from dictlearn_cli.io.images.frames import Frame, FrameReader
from dictlearn_cli.io.images.layout import Layout, picture_layout
from dictlearn_cli.io.images.losses import name_as_lost
from dictlearn_cli.io.images.tiff.survey import survey


def masks_of(file: TiffFile, pages: Any, metadata: dict[str, Any]) -> dict[int, Any]:
    """The mask of each of `pages` that has one, by its place among them.

    A mask lies below its page. Or it is a page: of the image before it or, where all images have
    one, in the same order as they.
    """
    numbers: dict[int, int] = {}
    if len(file.pages) > 1 and (found := survey(file)).masks and found.images:
        before = [found.images[max(bisect(found.images, mask) - 1, 0)] for mask in found.masks]
        owners = found.images if len(found.images) == len(found.masks) else before
        numbers = dict(zip(owners, found.masks, strict=True))
    if not (numbers or _mask_below(pages[0].keyframe)):
        return {}
    masks = {}
    for place, page in enumerate(page.aspage() for page in pages):
        mask = (
            file.pages[numbers[page.index]].aspage() if page.index in numbers else _mask_below(page)
        )
        if mask is not None and mask.shape == (page.imagelength, page.imagewidth):
            masks[place] = mask
        elif mask is not None:
            name_as_lost(metadata, "internal mask, which has another size")
    return masks


def mask_frames(source: FrameReader, *, with_levels: bool) -> tuple[Layout, Iterator[Frame]]:
    """The masks of an image as an image of their own, of 1 where pixels are valid."""
    image = source.layout
    shape, count = (image.height, image.width, 1), image.frame_count
    metadata = {"levels": image.metadata.get("levels", [])} if with_levels else {}
    layout = picture_layout(shape, "uint8", "tiff", frames=count, metadata=metadata)
    return layout, (_MaskFrame(source, number, shape) for number in range(count))


def _mask_below(page: Any) -> Any:
    below = (one.aspage() for one in page.pages or [])
    return next((one for one in below if one.is_mask and not one.is_reduced), None)


class _MaskFrame:
    """It is read in bands, as a large map would not fit in memory."""

    def __init__(self, source: FrameReader, number: int, shape: tuple[int, int, int]) -> None:
        self._source, self._number, self.shape = source, number, shape

    def __getitem__(self, rows: slice) -> np.ndarray:
        region = self._source.layout.clip((rows, slice(None)))
        return (~self._source.read_mask(self._number, region)).astype(np.uint8)
