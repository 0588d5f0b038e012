"""Leica's LIF, with `liffile`. Each series of a project is a scene.

A frame is the two axes that were scanned fastest. So the rows of an XZ scan are depths: they are
our Y, with the step of the scan's Z.
"""

from contextlib import ExitStack
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import liffile
import numpy as np

from dictlearn_cli.io.images.calibration import UNITS, calibration_of
from dictlearn_cli.io.images.vendor import Position, Scene, SceneFrames, list_scenes, scene_layout
from dictlearn_cli.settings.files import ReadSettings

DESCRIPTION = "Data/Image/ImageDescription"
# The DimID of each axis that has a calibration, by liffile's name for it.
DIMENSION_IDS = {"X": 1, "Y": 2, "Z": 3, "T": 4}
WAVELENGTHS = ("λ", "Λ")  # of emission and of excitation
SPARE_LETTERS = "EFGHJK"


def list_images(file: Path) -> list[str]:
    return list_scenes(file, _read_scenes)


def open_frames(path: Path, settings: ReadSettings) -> SceneFrames:
    return SceneFrames(path, _read_scenes)


def _read_scenes(path: Path, stack: ExitStack) -> list[Scene]:
    file = stack.enter_context(liffile.LifFile(path))
    # Not `file.images`, which has only the last of those that share a name.
    elements = file.xml_element.findall(f".//Element/{DESCRIPTION}/../../..")
    images = [liffile.LifImage(file, element, element.get("Name", "")) for element in elements]
    planar = [image for image in images if len(set(image.frames.frame_dims) - {"S"}) == 2]
    others = len(images) > len(planar) or any(image.is_flim for image in file.images)
    dropped = {"dropped": ["curves or photon counts"]} if others else {}
    return [_scene(image, dropped) for image in planar]


def _scene(image: Any, metadata: dict[str, Any]) -> Scene:
    letters = _letters(image)
    order = sorted(letters, key=lambda name: "TCZYXS".find(letters[name]))
    steps = {letters[name]: _step(image, name) for name in order if name in DIMENSION_IDS}
    layout = scene_layout(
        {letters[name]: image.sizes[name] for name in order},
        image.dtype,
        "lif",
        _channel_names(image, letters),
        ElementTree.tostring(image.xml_element.find("Data"), "unicode"),
        **calibration_of(**{axis: step for axis, step in steps.items() if _fits(axis, step)}),
        **metadata,
    )

    def read(place: dict[str, int]) -> np.ndarray:
        return image.frame(**{name: place[axis] for name, axis in letters.items() if axis in place})

    outer = [axis for axis in layout.frame_axes if axis not in "TZC"]
    return Scene(layout, read, image.name, _tile_positions(image) if outer == ["M"] else ())


def _letters(image: Any) -> dict[str, str]:
    """Our letter for each axis. Wavelengths are channels, if it has no others."""
    letters = dict(zip(image.frames.frame_dims, "YXS", strict=False))
    spare = iter(SPARE_LETTERS)
    for name in sorted(
        (name for name in image.sizes if name not in letters), key=WAVELENGTHS.__contains__
    ):
        wanted = "C" if name in WAVELENGTHS else "Z" if name in ("X", "Y") else name
        free = len(wanted) == 1 and wanted.isalpha() and wanted not in letters.values()
        letters[name] = wanted if free else next(spare)
    return letters


def _step(image: Any, name: str) -> tuple[float, str]:
    """Length runs from the first element to the last, and is negative for a scan backwards."""
    query = f"{DESCRIPTION}/Dimensions/DimensionDescription[@DimID='{DIMENSION_IDS[name]}']"
    dimension = image.xml_element.find(query)
    step, unit = (
        abs(float(dimension.get("Length"))) / (image.sizes[name] - 1),
        dimension.get("Unit"),
    )
    return (step / UNITS["micrometer"].size, "um") if unit == "m" else (step, unit)


def _fits(axis: str, step: tuple[float, str]) -> bool:
    """The rows of a line scan are times, which no format can declare."""
    return step[1] == "s" if axis == "T" else axis in "XYZ" and step[1] == "um"


def _channel_names(image: Any, letters: dict[str, str]) -> list[str]:
    """Wavelengths, or else the names of the lookup tables, since channels have none."""
    for name in WAVELENGTHS:
        if letters.get(name) == "C":
            nanometres = image.coords.get(name, np.empty(0)) / UNITS["nanometer"].size
            return [f"{wavelength:.4g} nm" for wavelength in nanometres]
    channels = image.xml_element.findall(f"{DESCRIPTION}/Channels/ChannelDescription")
    channels.sort(key=lambda channel: int(channel.get("BytesInc")))
    names = [channel.get("LUTName", "") for channel in channels]
    return names if len(names) == image.sizes.get("C", 1) else []


def _tile_positions(image: Any) -> list[Position]:
    """The file has them in metres."""
    if image.tilescan is None or len(image.tilescan) != image.sizes["M"]:
        return []
    metres = np.transpose([image.tilescan[f"pos_{axis}"] for axis in "xyz"])
    return [[x, y, z or None] for x, y, z in (metres / UNITS["micrometer"].size).tolist()]
