"""Which pages of a TIFF form which image, and along which axes. No page is silently dropped."""

import math
import re
import struct
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

from tifffile import TiffFile

from dictlearn_cli.io.images.orientation import upright_size
from dictlearn_cli.io.images.pyramid import levels_like
from dictlearn_cli.io.images.tiff import ome
from dictlearn_cli.io.images.tiff.colours import Colours, has_colour_palette, holds_intensities
from dictlearn_cli.io.images.tiff.page_tags import OME_START
from dictlearn_cli.io.images.tiff.pages import orientation_of
from dictlearn_cli.io.images.tiff.survey import survey
from dictlearn_cli.settings.errors import InputError

# What slide scanners, and OME files made from theirs, call the pictures that go with the image.
PREVIEW_NAME = re.compile(r"thumb|preview|overview|\b(label|macro|map)\b", re.IGNORECASE)
# Without these a file would be misread: description, palette, JPEG tables, ICC, and the
# structures of STK, LSM and ImageJ.
NEEDED_TAGS = (270, 320, 347, 34675, 33629, 34412, 50839)
PLAIN_KINDS = ("generic", "uniform", "shaped", "imagej")
OME_IGNORED = "{}, so its axes and calibration are lost; the pages are taken in order"
OME_DAMAGED = "its OME-XML is damaged or does not describe its pages"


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
    in_colour: bool = False  # whether any page has a palette of colours
    varied: bool = False  # whether pages may differ in their photometric or orientation tags


# An image, whose structure is worked out only if it is opened.
Found = Callable[[], Structure]


class _Pages:
    """Pages by their numbers, read when they are needed."""

    def __init__(self, file: TiffFile, numbers: Sequence[int]) -> None:
        self._file, self._numbers = file, numbers

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: int) -> Any:
        return self._file.pages[self._numbers[index]].aspage()


def find_images(file: TiffFile) -> list[Found]:
    """Series that are all alike are one image, along a new first axis. Otherwise each is one."""
    _check_complete(file)
    return _ome_images(file) if _is_ome(file) else _series_images(file)


def with_levels(file: TiffFile, structure: Structure) -> Structure:
    """With the sizes of its pyramid in its metadata."""
    key = structure.pages[0].keyframe
    smaller = list(key.pages or [])
    if not smaller and not _is_ome(file):
        smaller = [
            level.keyframe
            for one in file.series
            for level in one.levels
            if level.keyframe.is_reduced or one.keyframe.offset == key.offset
        ]
    sizes = [_size(page) for page in smaller if _is_level(page.aspage(), key)]
    return replace(structure, metadata=structure.metadata | levels_like(_size(key), sizes))


def _is_ome(file: TiffFile) -> bool:
    """tifffile knows OME-XML by its end, which is the first thing to be lost."""
    return file.is_ome or bool(OME_START.match(file.pages.first.description.encode()))


def _series_images(file: TiffFile) -> list[Found]:
    if len(file.pages) > 1 and file.is_uniform:  # tifffile has compared only four pages.
        file.is_uniform = survey(file).alike
    largest = max((one.keyframe for one in file.series), key=lambda page: page.size)
    series = [
        one
        for one in file.series
        if not _is_preview(one.keyframe, largest, "" if one.kind in PLAIN_KINDS else one.name)
    ] or file.series
    first = series[0]
    if len(series) == 1 and first.kind != "imagej" and _continues_past_its_page(file):
        raise ValueError("the file is cut short of the images that it declares")
    if not _describe_all_pages(file, series):
        return _pages_by_kind(file, _full_pages(file))
    single_pages = all(one.shape == one.keyframe.shape for one in series)
    if len(series) > 1 and single_pages:
        return _pages_by_kind(file, [one.keyframe for one in series])
    if first.kind == "generic" and not single_pages and not survey(file).alike:
        # tifffile's series take no account of orientations and palettes.
        return _pages_by_kind(file, [page for one in series for page in one])
    kinds = {(one.shape, one.axes, _kind(file, one.keyframe)) for one in series}
    if len(series) > 1 and len(kinds) == 1:
        pages, shape = [page for one in series for page in one], (len(series), *first.shape)
        return [partial(Structure, pages, shape, "R" + first.axes, varied=True)]
    return [partial(_whole_series, one) for one in series]


def _describe_all_pages(file: TiffFile, series: list[Any]) -> bool:
    """Whether tifffile's series are images, and leave out only levels and previews."""
    pages_in_series = sum(
        len(level)
        for one in file.series
        for level in one.levels
        if not level.keyframe.is_subifd
        and (level is one or level.keyframe.is_reduced or level.keyframe.is_tiled)
    )
    complete = pages_in_series >= len(file.pages)
    return all(
        set("YX") <= set(one.axes)
        and (
            one.is_truncated or (complete and math.prod(one.shape) == len(one) * one.keyframe.size)
        )
        for one in series
    )


def _whole_series(series: Any) -> Structure:
    dialect = series.kind not in PLAIN_KINDS
    return Structure(series, series.shape, series.axes, series.dataoffset, dialect)


def _ome_images(file: TiffFile) -> list[Found]:
    """The pixels of a set's other files are never read: each is an input of its own."""
    try:
        root = _ome_root(file)
    except (ParseError, KeyError):
        return _without_ome(file, OME_DAMAGED)
    except InputError as error:
        return _without_ome(file, f"its OME-XML is in another file ({error})")
    placed = ome.place_planes(root, file.filename, len(file.pages))
    keys = [file.pages[int(image.pages.max())].aspage() for image in placed]
    claimed = {page for image in placed for page in image.pages.ravel().tolist()}
    others = [file.pages[at].aspage() for at in range(len(file.pages)) if at not in claimed]
    if not placed or not all(page.is_reduced or page.is_mask for page in others):
        return _without_ome(file, OME_DAMAGED)
    largest = max(keys, key=lambda page: page.size)
    kept = [
        (image, key)
        for image, key in zip(placed, keys, strict=True)
        if key is largest or not _is_preview(key, largest, image.image.get("Name", ""))
    ]
    kinds = {(image.axes, image.pages.shape, key.shape, key.dtype) for image, key in kept}
    groups = [kept] if len(kinds) == 1 else [[one] for one in kept]
    return [partial(_ome_structure, file, root, *zip(*group, strict=True)) for group in groups]


def _ome_root(file: TiffFile) -> Any:
    root = ome.parse(file.pages.first.description)
    return ome.with_metadata_of_set(root, Path(file.filehandle.path).parent)


def _ome_structure(
    file: TiffFile, root: Any, images: Sequence[ome.Placed], keys: Sequence[Any]
) -> Structure:
    """Images that are alike. It cuts all others out of `root`, so only one group can be opened."""
    numbers = [page for image in images for page in image.pages.ravel().tolist() if page >= 0]
    first, key = images[0], keys[0]
    if len(numbers) == len(images) * first.pages.size:
        sizes = dict(zip("R" + first.axes, (len(images), *first.pages.shape), strict=True))
    else:  # A recording that was stopped: each plane stands alone.
        sizes = {"R": len(numbers)}
    sizes = {axis: size for axis, size in sizes.items() if size > 1}
    xml = ome.narrowed(root, list(images), {page: at for at, page in enumerate(numbers)})
    shape, axes = (*sizes.values(), *key.shape), "".join(sizes) + key.axes
    metadata = {"ome": xml} | ome.facts(first.pixels)
    return Structure(_Pages(file, numbers), shape, axes, metadata=metadata)


def _without_ome(file: TiffFile, reason: str) -> list[Found]:
    found = {"metadata": {"description": ""}, "warnings": (OME_IGNORED.format(reason),)}
    return [partial(replace, image(), **found) for image in _pages_by_kind(file, _full_pages(file))]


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


def _full_pages(file: TiffFile) -> list[Any]:
    file.pages.useframes = False
    pages = [page.aspage() for page in file.pages]
    return [page for page in pages if not (page.is_reduced or page.is_mask)] or pages


def _pages_by_kind(file: TiffFile, pages: list[Any]) -> list[Found]:
    """Pages that a viewer shows in one size and type are a stack, in the order of the file."""
    in_colour, stacks = any(map(has_colour_palette, pages)), defaultdict(list)
    for page in sorted(pages, key=lambda page: page.treeindex):
        stacks[_kind(file, page, in_colour)].append(page)
    return [partial(_stack_of, stack, in_colour) for stack in stacks.values()]


def _stack_of(pages: list[Any], in_colour: bool) -> Structure:
    first, several = pages[0], len(pages) > 1
    shape, axes = (len(pages),) * several + first.shape, "I" * several + first.axes
    return Structure(pages, shape, axes, in_colour=in_colour, varied=several)


def _kind(file: TiffFile, page: Any, in_colour: bool = False) -> tuple[Any, ...]:
    """What the pages of a stack have in common. One that cannot be read fails alone."""
    try:
        colours = Colours(page, intensities=holds_intensities(file), in_colour=in_colour)
    except InputError as refusal:
        return (str(refusal),)
    size = page.imagedepth, *upright_size(*_size(page), orientation_of(page))
    bits = page.bitspersample if colours.dtype == "uint16" else page.dtype == bool
    return *size, colours.samples, colours.rgb, colours.alpha, colours.dtype, bits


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
