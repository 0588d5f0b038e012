"""The calibration that ImageJ and the makers of microscopes and scanners keep in their own tags."""

import re
from typing import Any

import numpy as np
from tifffile import TiffFile

from dictlearn_cli.io.images.calibration import calibration_of

MICROMETRES_PER_METRE = 1e6


def read_dialect(file: TiffFile, page: Any) -> dict[str, Any]:
    if imagej := file.imagej_metadata:
        return _imagej(imagej, page)
    if lsm := file.lsm_metadata:
        sizes = {axis: lsm[f"VoxelSize{axis}"] * MICROMETRES_PER_METRE for axis in "XYZ"}
        steps = {axis: (size, "um") for axis, size in sizes.items()}
        names = lsm.get("ChannelColors", {}).get("ColorNames")
        facts = calibration_of(**steps, T=(lsm.get("TimeIntervall"), "s"))
        return facts | ({"channel_names": names} if names else {})
    if stk := file.stk_metadata:
        return _stk(stk)
    if file.is_svs and (found := re.search(r"\|MPP = ([\d.]+)", page.description)):
        return calibration_of(X=(found[1], "um"), Y=(found[1], "um"))
    return {}


def _imagej(imagej: dict[str, Any], page: Any) -> dict[str, Any]:
    steps = {"T": (imagej.get("finterval"), imagej.get("tunit", "s"))}
    if (unit := imagej.get("unit")) not in (None, "pixel", "pixels"):
        across, down = (1 / dots if dots else 0 for dots in page.resolution)
        steps |= {"X": (across, unit), "Y": (down, imagej.get("yunit", unit))}
        steps["Z"] = (imagej.get("spacing"), imagej.get("zunit", unit))
    return calibration_of(**steps)


def _stk(stk: dict[str, Any]) -> dict[str, Any]:
    steps = {}
    if stk.get("SpatialCalibration"):
        unit = stk.get("CalibrationUnits")
        steps = {axis: (stk.get(f"{axis}Calibration"), unit) for axis in "XY"}
    if stk["NumberPlanes"] > 1:
        if stk["ZDistance"].all():
            steps["Z"] = (abs(stk["ZDistance"][0]), "um")
        else:
            steps["T"] = (np.median(np.diff(stk["TimeCreated"].astype(int))), "ms")
    return calibration_of(**steps)
