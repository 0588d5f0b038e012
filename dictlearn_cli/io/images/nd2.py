"""Nikon's ND2, with the library `nd2`. Each stage position is a scene.

The file is a sequence of exposures, each with all its channels. Legacy files, from before 2010 or
so, are JPEG 2000 and have their colours as RGB; later ones have them as BGR.
"""

import math
from contextlib import ExitStack, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import nd2
import numpy as np

from dictlearn_cli.io.images.calibration import calibration_of
from dictlearn_cli.io.images.vendor import (
    Position,
    Scene,
    SceneFrames,
    list_scenes,
    measured_interval,
    scene_layout,
)
from dictlearn_cli.settings.files import ReadSettings


def list_images(file: Path) -> list[str]:
    return list_scenes(file, _read_scenes)


def open_frames(path: Path, settings: ReadSettings) -> SceneFrames:
    return SceneFrames(path, _read_scenes)


def _read_scenes(path: Path, stack: ExitStack) -> list[Scene]:
    file: Any = stack.enter_context(nd2.ND2File(path))
    attributes, loops = file.attributes, _loop_sizes(file)
    exposure_shape = (
        *(attributes.channelCount or 1, attributes.heightPx, attributes.widthPx),
        file.components_per_channel,
    )

    def number(place: dict[str, int]) -> int:
        return int(
            np.ravel_multi_index([0, *(place.get(a, 0) for a in loops)], [1, *loops.values()])
        )

    @lru_cache(maxsize=1)  # Its channels are asked for one by one.
    def exposure(index: int) -> np.ndarray:
        if index >= attributes.sequenceCount:
            return np.zeros(exposure_shape, file.dtype)
        pixels = file.read_frame(index).reshape(exposure_shape)
        is_bgr = exposure_shape[-1] == 3 and not file.is_legacy
        return np.array(pixels[..., ::-1] if is_bgr else pixels)  # It may be a view of the file.

    def read(scene: int, place: dict[str, int]) -> np.ndarray:
        return exposure(number(place | {"P": scene}))[place.get("C", 0)]

    def milliseconds_at(time: int) -> float:
        return file.frame_metadata(number({"T": time})).channels[0].time.relativeTimeMs

    interval = _planned_interval(file)
    if loops.get("T", 1) > 1 and not file.is_legacy:
        with suppress(IndexError):  # The file lacks its time stamps.
            if milliseconds_at(0) < milliseconds_at(1):
                interval = measured_interval(loops["T"], milliseconds_at)
    channels = file.metadata.channels or []
    sizes = {axis: size for axis, size in loops.items() if axis != "P"}
    layout = scene_layout(
        sizes | dict(zip("CYXS", exposure_shape, strict=True)),
        file.dtype,
        "nd2",
        [channel.channel.name for channel in channels],
        "\n".join(f"{key}: {text}" for key, text in file.text_info.items()),
        **calibration_of(**_lengths(file), T=(interval and interval / 1000, "s")),
    )
    stops = _stage_stops(file)
    return [
        Scene(layout, partial(read, scene), *(stops[scene] if scene < len(stops) else ()))
        for scene in range(loops.get("P", 1))
    ]


def _loop_sizes(file: Any) -> dict[str, int]:
    """The outermost first. An acquisition that was stopped early has fewer than were planned."""
    loops = {axis: size for axis, size in file.sizes.items() if axis not in "CYXS"}
    for outer in list(loops)[:1]:
        inner = math.prod(loops.values()) // loops[outer]
        loops[outer] = min(loops[outer], math.ceil(file.attributes.sequenceCount / inner))
    return loops


def _loop(file: Any, *types: str) -> Any:
    """The parameters of the experiment's loop of one of these types, or None."""
    return next((loop.parameters for loop in file.experiment if loop.type in types), None)


def _lengths(file: Any) -> dict[str, tuple[float, str]]:
    """The library gives 1 µm for a step that is unknown, and says so in `axesCalibrated`."""
    steps = {"Z": (abs(stack.stepUm), "um")} if (stack := _loop(file, "ZStackLoop")) else {}
    for channel in (file.metadata.channels or [])[:1]:
        volume = channel.volume
        for at, axis in enumerate("XY"):  # In a line scan, Y is time.
            if volume.axesCalibrated[at] and volume.axesInterpretation[at] == "distance":
                steps[axis] = volume.axesCalibration[at], "um"
    return steps


def _planned_interval(file: Any) -> float | None:
    """In milliseconds, if all the phases of the time-lapse have the same."""
    loop = _loop(file, "TimeLoop", "NETimeLoop")
    phases = getattr(loop, "periods", [loop]) if loop else []
    periods = {phase.periodMs or phase.periodDiff.avg for phase in phases}
    return periods.pop() if len(periods) == 1 else None


def _stage_stops(file: Any) -> list[tuple[str, list[Position | None]]]:
    """The name and the position of each scene. The library gives zeros where there is no stage."""
    if loop := _loop(file, "XYPosLoop"):
        return [
            (point.name or "", [[x, y, z if loop.isSettingZ else None]])
            for point in loop.points
            for x, y, z in [point.stagePositionUm]
        ]
    with suppress(IndexError):
        if not file.is_legacy and any(
            at := file.frame_metadata(0).channels[0].position.stagePositionUm
        ):
            return [("", [list(at)])]
    return []
