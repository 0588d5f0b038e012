"""OME-XML: which page holds which plane, and a description that is true of the pages written.

Each `Image` has one `Pixels`, whose `TiffData` elements place its planes on the pages of this file
or of others. Whatever else a description says, of instruments and channels and regions, is kept.
"""

import itertools
import math
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np
from tifffile import TiffFile

from dictlearn_cli.io.formats import format_of_contents
from dictlearn_cli.io.images.calibration import UNITS, calibration_of
from dictlearn_cli.io.images.layout import Layout

NAMESPACE = "http://www.openmicroscopy.org/Schemas/OME/2016-06"
MAX_PLANES = 10_000_000  # a round figure; the table of their pages then takes 80 MB
TYPES = {name: name for name in ("uint8", "int8", "uint16", "int16", "uint32", "int32")}
TYPES |= {"float32": "float", "float64": "double"}
# The attribute for the step along each axis, and the unit where none is given.
STEPS = {axis: (f"PhysicalSize{axis}", "µm") for axis in "XYZ"} | {"T": ("TimeIncrement", "s")}


class Placed(NamedTuple):
    """The planes of one `Image` that lie in this file."""

    image: Element
    axes: str  # Z, C and T, the slowest first
    indices: list[list[int]]  # along each of them, in the whole image
    pages: np.ndarray  # page numbers, along those axes; -1 for a plane that was never recorded

    @property
    def pixels(self) -> Element:
        return self.image.findall("Pixels")[0]


def parse(xml: str | bytes) -> Element:
    """The tree, with OME's own namespace as the default, so that it is written without prefixes."""
    root = ElementTree.fromstring(xml.strip())
    if root.tag.startswith("{"):
        own = root.tag[: root.tag.index("}") + 1]
        for element in root.iter():
            if not element.tag.startswith("{"):
                element.set("xmlns", "")
            element.tag = element.tag.removeprefix(own)
        root.set("xmlns", own[1:-1])
    return root


def with_metadata_of_set(root: Element, folder: Path) -> Element:
    """A member of a set may only name the file that describes them all: a TIFF, or plain XML."""
    if (pointer := root.find("BinaryOnly")) is None:
        return root
    path = folder / PureWindowsPath(pointer.attrib["MetadataFile"]).name  # of either system
    if format_of_contents(path) == "tiff":
        with TiffFile(path, is_mmstack=False) as file:
            whole = parse(file.pages.first.description)
    else:
        whole = parse(path.read_bytes())
    whole.set("UUID", root.get("UUID", ""))
    return whole


def place_planes(root: Element, file_name: str, page_count: int) -> list[Placed]:
    """The images that have planes in this file."""
    references = root.findall("Image/Pixels/TiffData/UUID")
    own = {one.text for one in references if one.get("FileName") == file_name}
    if (every := {one.text for one in references}) and root.get("UUID") in every:
        own = {root.get("UUID")}
    elif len(every) == 1:  # Only one file is named, so it is this one, perhaps renamed.
        own = every
    placed = (_place(image, own, page_count) for image in root.findall("Image[Pixels]"))
    return [image for image in placed if image]


def narrowed(root: Element, images: list[Placed], numbers: Mapping[int, int]) -> str:
    """A description of `images` alone, in a file in which each old page has a new number."""
    kept = {image.image for image in images}
    gone = {image.get("ID") for image in root.findall("Image") if image not in kept}
    root[:] = [child for child in root if child.tag != "Image" or child in kept]
    for parent in root.iter():
        parent[:] = [
            child
            for child in parent
            if not (child.tag.endswith("ImageRef") and child.get("ID") in gone)
            and child.tag != "HashSHA1"
        ]
    for image in images:
        _narrow(image, np.vectorize(lambda page: numbers.get(page, -1))(image.pages))
    return ElementTree.tostring(root, "unicode")


def facts(pixels: Element) -> dict[str, Any]:
    """The calibration and the channels' names, for other formats."""
    steps = {
        axis: (pixels.get(name), pixels.get(f"{name}Unit", unit))
        for axis, (name, unit) in STEPS.items()
    }
    names = [channel.get("Name", "") for channel in pixels.findall("Channel")]
    return calibration_of(**steps) | ({"channel_names": names} if any(names) else {})


def describe(layout: Layout, *, planar: bool, big_endian: bool, provenance: str | None) -> str:
    """The description of a file whose pages are the frames of `layout`."""
    root = _inherited(layout)
    if root is None:
        root = _fresh(layout)
    for pixels in root.findall("Image/Pixels"):
        key = "PixelType" if "PixelType" in pixels.attrib else "Type"  # as it was until 2009
        if pixels.get(key) != TYPES[layout.dtype]:
            pixels.attrib.pop("SignificantBits", None)
        pixels.set(key, TYPES[layout.dtype])
        if "BigEndian" in pixels.attrib or big_endian:
            pixels.set("BigEndian", str(big_endian).lower())
        if root.get("xmlns") == NAMESPACE:
            pixels.set("Interleaved", str(layout.frame_shape[2] > 1 and not planar).lower())
    # Not random, so that equal runs give equal bytes. The input's own UUID is part of the seed.
    seed = ElementTree.tostring(root, "unicode") + (provenance or "")
    root.set("UUID", uuid.uuid5(uuid.NAMESPACE_OID, seed).urn)
    return '<?xml version="1.0" encoding="UTF-8"?>' + ElementTree.tostring(root, "unicode")


def _place(image: Element, own: set[str | None], page_count: int) -> Placed | None:
    pixels = image.findall("Pixels")[0]
    axes = pixels.attrib["DimensionOrder"][:1:-1]
    sizes = {axis: int(pixels.attrib[f"Size{axis}"]) for axis in axes}
    if math.prod(sizes.values()) > MAX_PLANES:
        raise ValueError(f"it declares more than the limit of {MAX_PLANES:,} planes")
    sizes["C"] = max(sizes["C"] // _samples(pixels), 1)
    pages = np.full(tuple(sizes.values()), -1)
    for data in pixels.findall("TiffData"):
        position = [int(data.get(f"First{axis}", 0)) for axis in axes]
        elsewhere = any(one.text not in own for one in data.findall("UUID"))
        if elsewhere or np.greater_equal(position, pages.shape).any():  # ImageJ's crops do this.
            continue
        unsaid = data.get("NumPlanes", 1 if "IFD" in data.attrib else page_count)
        run = pages.reshape(-1)[np.ravel_multi_index(position, pages.shape) :]
        run = run[: int(data.get("PlaneCount", unsaid)) or page_count]
        run[:] = int(data.get("IFD", 0)) + np.arange(len(run))
    pages[pages >= page_count] = -1
    indices = [np.unique(along).tolist() for along in np.nonzero(pages >= 0)]
    return Placed(image, axes, indices, pages[np.ix_(*indices)]) if indices[0] else None


def _samples(pixels: Element) -> int:
    return next((int(one.get("SamplesPerPixel", 1)) for one in pixels.findall("Channel")), 1)


def _narrow(image: Placed, pages: np.ndarray) -> None:
    pixels, samples = image.pixels, _samples(image.pixels)
    new_index = {
        axis: {old: new for new, old in enumerate(along)}
        for axis, along in zip(image.axes, image.indices, strict=True)
    }
    channels = [one for at, one in enumerate(pixels.findall("Channel")) if at in new_index["C"]]
    planes = []
    for plane in pixels.findall("Plane"):
        position = {axis: new_index[axis].get(int(plane.get(f"The{axis}", 0))) for axis in "ZCT"}
        if None not in position.values():
            plane.attrib |= {f"The{axis}": str(at) for axis, at in position.items()}
            planes.append(plane)
    if len(new_index["C"]) < int(pixels.attrib["SizeC"]) // samples:
        pixels.set("SizeC", str(len(new_index["C"]) * samples))
    pixels.attrib |= {f"Size{axis}": str(len(new_index[axis])) for axis in "ZT"}
    others = [one for one in pixels if one.tag not in ("Channel", "TiffData", "Plane")]
    pixels[:] = [*channels, *_tiff_data(image.axes, pages), *planes, *others]


def _tiff_data(axes: str, pages: np.ndarray) -> list[Element]:
    if pages.flat[0] >= 0 and (np.diff(pages.ravel()) == 1).all():
        return [Element("TiffData", IFD=str(pages.flat[0]), PlaneCount=str(pages.size))]
    return [
        Element(
            "TiffData",
            {f"First{axis}": str(at) for axis, at in zip(axes, position, strict=True)},
            IFD=str(page),
            PlaneCount="1",
        )
        for position, page in np.ndenumerate(pages)
        if page >= 0
    ]


def _inherited(layout: Layout) -> Element | None:
    """The input's description, if it fits. One from an older codes file may list a thumbnail."""
    try:
        root = parse(layout.metadata["ome"])
        images = [
            image
            for image in place_planes(root, "", MAX_PLANES)
            if [int(image.pixels.attrib[f"Size{axis}"]) for axis in "YX"]
            == [layout.height, layout.width]
        ]
    except (KeyError, ValueError, ElementTree.ParseError):
        return None
    pages = sorted({page for image in images for page in image.pages.ravel().tolist()} - {-1})
    if len(pages) != layout.frame_count:
        return None
    return parse(narrowed(root, images, {page: at for at, page in enumerate(pages)}))


def _fresh(layout: Layout) -> Element:
    """Positions, and any other axis that OME lacks, become images of their own."""
    own = layout.frame_axes
    outer = [axis for axis in own if axis not in "TZC"]
    absent = [axis for axis in "TZC" if axis not in own]
    axes = "".join([*absent, *(axis for axis in own if axis in "TZC")])
    order = [*absent, *own]
    sizes = [1] * len(absent) + [layout.size(axis) for axis in own]
    pages = np.arange(layout.frame_count).reshape(sizes)
    pages = pages.transpose([order.index(axis) for axis in (*outer, *axes)])
    root = Element("OME", xmlns=NAMESPACE, Creator="dictlearn")
    for number, planes in enumerate(pages.reshape(-1, *pages.shape[-3:])):
        image = SubElement(root, "Image", ID=f"Image:{number}")
        if name := _entry(layout, "image_names", number):
            image.set("Name", _as_xml_allows(name))
        if description := layout.metadata.get("description"):
            SubElement(image, "Description").text = _as_xml_allows(description)
        image.append(_fresh_pixels(layout, number, axes, planes))
    if notes := layout.metadata.get("vendor_notes"):
        annotations = SubElement(root, "StructuredAnnotations")
        for number, text in enumerate(notes):
            annotation = SubElement(annotations, "CommentAnnotation", ID=f"Annotation:{number}")
            SubElement(annotation, "Value").text = _as_xml_allows(text)
    return root


def _fresh_pixels(layout: Layout, number: int, axes: str, pages: np.ndarray) -> Element:
    height, width, samples = layout.frame_shape
    sizes = {"X": width, "Y": height} | dict(zip(axes, pages.shape, strict=True))
    pixels = Element("Pixels", ID=f"Pixels:{number}", DimensionOrder="XY" + axes[::-1])
    for axis, size in sizes.items():
        pixels.set(f"Size{axis}", str(size * samples if axis == "C" else size))
    for axis, (step, unit) in layout.metadata.get("calibration", {}).items():
        if unit or axis != "T":
            symbol = UNITS[unit].spellings[0] if unit else "reference frame"
            pixels.attrib |= {STEPS[axis][0]: repr(step), f"{STEPS[axis][0]}Unit": symbol}
    names = itertools.chain(layout.metadata.get("channel_names", []), itertools.repeat(""))
    for at, name in zip(range(sizes["C"]), names, strict=False):
        named = {"Name": _as_xml_allows(name)} if name else {}
        SubElement(
            pixels, "Channel", named, ID=f"Channel:{number}:{at}", SamplesPerPixel=str(samples)
        )
    pixels.extend(_tiff_data(axes, pages))
    position = zip("XYZ", _entry(layout, "positions", number) or (), strict=False)
    if known := {axis: float(at) for axis, at in position if at is not None}:
        pixels.extend(_planes_at(known, axes, pages.shape))
    return pixels


def _entry(layout: Layout, key: str, number: int) -> Any:
    """From a list in the metadata that has an entry for each `Image`."""
    entries = layout.metadata.get(key, [])
    return entries[number] if number < len(entries) else None


def _planes_at(position: dict[str, float], axes: str, shape: tuple[int, ...]) -> Iterator[Element]:
    """`position` is that of the first plane, in µm. The others' Z is not known, as it may fall."""
    for index in np.ndindex(shape):
        plane = Element("Plane", {f"The{a}": str(at) for a, at in zip(axes, index, strict=True)})
        for axis, at in position.items():
            if axis != "Z" or plane.get("TheZ") == "0":
                plane.attrib |= {f"Position{axis}": repr(at), f"Position{axis}Unit": "µm"}
        yield plane


def _as_xml_allows(text: str) -> str:
    return "".join(letter for letter in text if letter.isprintable() or letter in "\n\t")
