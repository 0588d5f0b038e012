"""Which pages of a TIFF form the image, and along which axes. No page is silently dropped."""

import math
import re
import struct
from typing import Any, NamedTuple

from tifffile import TiffFile

from dictlearn_cli.settings.errors import InputError

MAX_OME_PLANES = 10_000_000


class Structure(NamedTuple):
    """An array made of `pages`, with tifffile's axis letters, in which Q and I mean unknown.

    `offset` is where the array starts, if it lies in the file in one uncompressed piece.
    """

    pages: Any
    shape: tuple[int, ...]
    axes: str
    offset: int | None = None


def find_structure(file: TiffFile) -> Structure:
    """The file's one series; several alike are stacked along a new first axis."""
    _check_complete(file)
    series = [one for one in file.series if not _is_preview(one.keyframe)] or file.series
    first = series[0]
    if file.is_ome and not is_self_contained(file):
        return _pages_in_order(file)
    if len(series) > 1:
        if len({(one.shape, one.dtype, one.keyframe.photometric) for one in series}) > 1:
            return _pages_in_order(file)
        pages = [page for one in series for page in one]
        if file.is_ome or first.shape != first.keyframe.shape:
            return Structure(pages, (len(series), *first.shape), "R" + first.axes)
        return _pages_in_order(file)
    if first.kind != "imagej" and _continues_past_its_page(file):
        raise ValueError("the file is cut short of the images that it declares")
    if not file.is_ome and not first.is_truncated and len(first) < len(file.pages):
        return _pages_in_order(file)
    return Structure(first, first.shape, first.axes, first.dataoffset)


def is_self_contained(file: TiffFile) -> bool:
    """Whether the OME metadata describes this file's pages, all of them and in their order."""
    pages = [page for one in file.series if one.kind == "ome" for page in one]
    numbers = [None if page is None else page.index for page in pages]
    return numbers == list(range(len(file.pages)))


def _continues_past_its_page(file: TiffFile) -> bool:
    """Past 4 GB, ImageJ describes one page and lets the pixels of the others follow it."""
    page = file.pages.first
    declared = (file.imagej_metadata or {}).get("images", 1)
    if declared == 1 or len(file.pages) > 1 or not page.is_final:
        return False
    return file.filehandle.size - page.dataoffsets[0] > 1.5 * page.nbytes


def _is_preview(page: Any) -> bool:
    return page.is_reduced or page.is_mask


def _pages_in_order(file: TiffFile) -> Structure:
    file.pages.useframes = False
    pages = [page.aspage() for page in file.pages]
    pages = [page for page in pages if not _is_preview(page)] or pages
    first = pages[0]
    for page in pages:
        if (page.shape, page.dtype) != (first.shape, first.dtype):
            raise InputError(
                f"its pages differ ({first.dtype} {first.shape} and {page.dtype} {page.shape}), "
                "so they are not one stack; split the file, as with tiffsplit"
            )
    if len(pages) == 1:
        return Structure(pages, first.shape, first.axes)
    return Structure(pages, (len(pages), *first.shape), "I" + first.axes)


def _check_complete(file: TiffFile) -> None:
    """tifffile only logs a broken chain of pages, and carries on with those it found."""
    if not len(file.pages):
        raise ValueError("it has no pages")
    file.filehandle.seek(file.pages.next_page_offset or 0)
    link = file.filehandle.read(file.tiff.offsetsize)
    if len(link) < file.tiff.offsetsize or struct.unpack(file.tiff.offsetformat, link)[0]:
        raise ValueError(f"the file is cut short after page {len(file.pages)}")
    for pixels in re.findall(r"<(?:\w+:)?Pixels\b[^<>]*", file.ome_metadata or ""):
        if math.prod(map(int, re.findall(r"Size[ZCT]=.(\d+)", pixels))) > MAX_OME_PLANES:
            raise ValueError(f"it declares more than the limit of {MAX_OME_PLANES:,} planes")
