"""Which pages of a TIFF form the image, and along which axes. No page is silently dropped."""

import math
import re
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from xml.etree.ElementTree import ParseError

from tifffile import TiffFile

from dictlearn_cli.io.images.pyramid import levels_like
from dictlearn_cli.io.images.tiff import ome
from dictlearn_cli.settings.errors import InputError

# What slide scanners, and OME files made from theirs, call the pictures that go with the image.
PREVIEW_NAME = re.compile(r"thumb|preview|overview|\b(label|macro|map)\b", re.IGNORECASE)
# Without these a file would be misread: description, palette, JPEG tables, ICC, and the
# structures of STK, LSM and ImageJ.
NEEDED_TAGS = (270, 320, 347, 34675, 33629, 34412, 50839)
OME_START = re.compile(r"(<[?!][^>]*>\s*)*<(\w+:)?OME\b")
PLAIN_KINDS = ("generic", "uniform", "shaped", "imagej")
MASK_IGNORED = (
    "its internal mask is neither used nor kept; give it as --mask, or set a nodata value"
)
OME_IGNORED = (
    "its OME-XML is damaged or does not describe its pages, so its axes and calibration are lost; "
    "the pages are taken in order"
)


@dataclass(frozen=True)
class Structure:
    """An array made of `pages`, with tifffile's axis letters, in which Q and I mean unknown."""

    pages: Any
    shape: tuple[int, ...]
    axes: str
    offset: int | None = None  # of the array, if it lies in the file uncompressed and contiguous
    dialect: bool = False  # the axes come from a maker's own tags, which cannot be written
    metadata: dict[str, Any] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()


class _Pages:
    """Pages by their numbers, read when they are needed."""

    def __init__(self, file: TiffFile, numbers: Sequence[int]) -> None:
        self._file, self._numbers = file, numbers

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: int) -> Any:
        return self._file.pages[self._numbers[index]].aspage()


def find_structure(file: TiffFile) -> Structure:
    """The file's one series, at full resolution; several alike lie along a new first axis."""
    _check_complete(file)
    # tifffile knows OME-XML by its end, which is the first thing to be lost.
    is_ome = file.is_ome or bool(OME_START.match(file.pages.first.description))
    structure = _ome_structure(file) if is_ome else _series_structure(file)
    key = structure.pages[0].keyframe
    # GDAL puts its mask straight after the image.
    if key.index + 1 < len(file.pages) and file.pages[key.index + 1].aspage().is_mask:
        structure = replace(structure, warnings=(*structure.warnings, MASK_IGNORED))
    smaller = list(key.pages or [])
    if not smaller and not is_ome:
        smaller = [level.keyframe for one in file.series for level in one.levels]
    sizes = [_size(page) for page in smaller if _is_level(page.aspage(), key)]
    return replace(structure, metadata=structure.metadata | levels_like(_size(key), sizes))


def _series_structure(file: TiffFile) -> Structure:
    largest = max((one.keyframe for one in file.series), key=lambda page: page.size)
    series = [
        one
        for one in file.series
        if not _is_preview(one.keyframe, largest, "" if one.kind in PLAIN_KINDS else one.name)
    ] or file.series
    first = series[0]
    if len(series) > 1:
        if len({(one.shape, one.dtype, one.keyframe.photometric) for one in series}) > 1:
            return _pages_in_order(file)
        if first.shape == first.keyframe.shape:
            return _pages_in_order(file)
        pages = [page for one in series for page in one]
        return Structure(pages, (len(series), *first.shape), "R" + first.axes)
    if first.kind != "imagej" and _continues_past_its_page(file):
        raise ValueError("the file is cut short of the images that it declares")
    pages_in_series = sum(
        len(level)
        for one in file.series
        for level in one.levels
        if not level.keyframe.is_subifd
        and (level is one or level.keyframe.is_reduced or level.keyframe.is_tiled)
    )
    described = math.prod(first.shape) == len(first) * first.keyframe.size
    fits = first.is_truncated or (described and pages_in_series >= len(file.pages))
    if not fits or not set("YX") <= set(first.axes):
        return _pages_in_order(file)
    dialect = first.kind not in PLAIN_KINDS
    return Structure(first, first.shape, first.axes, first.dataoffset, dialect)


def _ome_structure(file: TiffFile) -> Structure:
    """Other files of a set are never opened: each is an input of its own."""
    try:
        root = ome.parse(file.pages.first.description)
    except ParseError:
        return _without_ome(file)
    placed = ome.place_planes(root, file.filename, len(file.pages))
    keys = [file.pages[int(image.pages.max())].aspage() for image in placed]
    claimed = {page for image in placed for page in image.pages.ravel().tolist()}
    others = [file.pages[at].aspage() for at in range(len(file.pages)) if at not in claimed]
    if not placed or not all(page.is_reduced or page.is_mask for page in others):
        return _without_ome(file)
    largest = max(keys, key=lambda page: page.size)
    kept = [
        (image, key)
        for image, key in zip(placed, keys, strict=True)
        if key is largest or not _is_preview(key, largest, image.image.get("Name", ""))
    ]
    images = [image for image, _ in kept]
    _check_alike([key for _, key in kept])
    numbers = [page for image in images for page in image.pages.ravel().tolist() if page >= 0]
    first, pages = images[0], _Pages(file, numbers)
    alike = len({(image.axes, image.pages.shape) for image in images}) == 1
    if alike and len(numbers) == len(images) * first.pages.size:
        sizes = dict(zip("R" + first.axes, (len(images), *first.pages.shape), strict=True))
    else:  # Images of unlike depth, or a recording that was stopped: each plane stands alone.
        sizes = {"R": len(numbers)}
    sizes = {axis: size for axis, size in sizes.items() if size > 1}
    xml = ome.narrowed(root, images, {page: at for at, page in enumerate(numbers)})
    shape, axes = (*sizes.values(), *largest.shape), "".join(sizes) + largest.axes
    return Structure(pages, shape, axes, metadata={"ome": xml} | ome.facts(first.pixels))


def _without_ome(file: TiffFile) -> Structure:
    return replace(_pages_in_order(file), metadata={"description": ""}, warnings=(OME_IGNORED,))


def _continues_past_its_page(file: TiffFile) -> bool:
    """Past 4 GB, ImageJ describes one page and lets the pixels of the others follow it."""
    page = file.pages.first
    declared = (file.imagej_metadata or {}).get("images", 1)
    if declared == 1 or len(file.pages) > 1 or not page.is_final:
        return False
    # Halfway between the size of one page and that of two.
    return file.filehandle.size - page.dataoffsets[0] > 1.5 * page.nbytes


def _size(page: Any) -> tuple[int, int]:
    return page.keyframe.imagelength, page.keyframe.imagewidth


def _is_preview(page: Any, largest: Any, name: str | None) -> bool:
    named = _size(page) != _size(largest) and PREVIEW_NAME.search(name or "")
    return bool(page.is_reduced or page.is_mask or named)


def _is_level(page: Any, key: Any) -> bool:
    """Thumbnails are in strips, and labels have other proportions."""
    (height, width), (full_height, full_width) = _size(page), _size(key)
    proportional = abs(height * full_width - width * full_height) <= full_height + full_width
    return page.is_subifd or (page.is_tiled and proportional and not page.is_mask)


def _pages_in_order(file: TiffFile) -> Structure:
    file.pages.useframes = False
    pages = [page.aspage() for page in file.pages]
    pages = [page for page in pages if not (page.is_reduced or page.is_mask)] or pages
    _check_alike(pages)
    first = pages[0]
    if len(pages) == 1:
        return Structure(pages, first.shape, first.axes)
    return Structure(pages, (len(pages), *first.shape), "I" + first.axes)


def _check_alike(pages: list[Any]) -> None:
    first = pages[0]
    for page in pages:
        if (page.shape, page.dtype) != (first.shape, first.dtype):
            raise InputError(
                f"its pages differ ({first.dtype} {first.shape} and {page.dtype} {page.shape}), "
                "so they are not one stack; split the file, as with tiffsplit"
            )


def _check_complete(file: TiffFile) -> None:
    """tifffile only logs a broken chain of pages, or a tag past the end, and carries on."""
    if not len(file.pages):
        raise ValueError("it has no pages")
    handle, tiff, first = file.filehandle, file.tiff, file.pages.first
    handle.seek(file.pages.next_page_offset or 0)
    link = handle.read(tiff.offsetsize)
    if len(link) < tiff.offsetsize or struct.unpack(tiff.offsetformat, link)[0]:
        raise ValueError(f"the file is cut short after page {len(file.pages)}")
    handle.seek(first.offset)
    (count,) = struct.unpack(tiff.tagnoformat, handle.read(tiff.tagnosize))
    for _ in range(count):
        code, _ = struct.unpack_from(tiff.tagformat1, handle.read(tiff.tagsize))
        if code in NEEDED_TAGS and code not in first.tags:
            raise ValueError("the file is cut short of its metadata")
