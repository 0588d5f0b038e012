"""The entry of `multiscales` that describes one image, in each version of OME-Zarr.

Up to 0.5 it has axes, and for each level a list of a scale and a translation. In 0.6 it has named
coordinate systems, and each level has one transformation, or one sequence, into such a system.
"""

import re
from typing import Any

import numpy as np

from dictlearn_cli.io.images.layout import Layout
from dictlearn_cli.io.images.losses import name_as_lost
from dictlearn_cli.io.images.pyramid import block_shape
from dictlearn_cli.settings.errors import InputError

KNOWN_VERSIONS = re.compile(r"0\.[1-5](-dev.*)?|0\.6(rc\d)?")
STEPS, SYSTEMS = "coordinateTransformations", "coordinateSystems"
TYPES = {"T": "time", "C": "channel", "Z": "space", "Y": "space", "X": "space"}
REWRITTEN = ("version", "axes", "datasets")
DOWNSAMPLING = ("description", "method", "version", "args", "kwargs")  # the keys of its `metadata`


def read_multiscale(
    multiscale: dict[str, Any], version: str | None, store_format: int
) -> dict[str, Any]:
    """What is kept under `metadata["zarr"]`. `version` is the one that its group declares."""
    version = version or multiscale.get("version")
    if version is not None and not KNOWN_VERSIONS.fullmatch(str(version)):
        raise InputError(
            f"it is OME-Zarr {version}, and the newest known here is 0.6; "
            "upgrade dictlearn, or convert it, as with ngff-zarr"
        )
    steps = multiscale["datasets"][0].get(STEPS, [])
    others = {key: value for key, value in multiscale.items() if key not in REWRITTEN}
    if SYSTEMS in multiscale:
        name = steps[0]["output"]["name"]
        (axes,) = (system["axes"] for system in multiscale[SYSTEMS] if system["name"] == name)
        kept = {"version": "0.6", "system": name}
    else:  # Before version 0.4 an axis was only a name, and before 0.3 there were always five.
        axes = [{"name": a} if isinstance(a, str) else a for a in multiscale.get("axes", "tczyx")]
        steps, kept = steps + others.pop(STEPS, []), {"version": plain_version(store_format)}
    scale, shift = _composed(steps, np.ones(len(axes)), np.zeros(len(axes)))
    return kept | {
        "letters": _letters(axes),
        "axes": axes,
        "scale": scale.tolist(),
        "translation": shift.tolist(),
        "multiscale": others,
    }


def plain_version(store_format: int) -> str:
    """The first version of OME-Zarr that we write in a store of Zarr 2, or of Zarr 3."""
    return "0.4" if store_format == 2 else "0.5"


def describe(layout: Layout, order: str, version: str) -> tuple[dict[str, Any], list[str]]:
    """The entry for arrays `0`, `1` and so on with the axes `order`, and the names of the axes."""
    kept, levels = layout.metadata.get("zarr", {}), layout.metadata.get("levels", [])
    axes, scale, shift = _axes(layout, order)
    entry: dict[str, Any] = {"name": "image"} | kept.get("multiscale", {})
    if levels and isinstance(how := entry.get("metadata", {}), dict):
        entry |= {"type": "mean", "metadata": {k: how[k] for k in how if k not in DOWNSAMPLING}}
    system = kept.get("system", "intrinsic")
    if version == "0.6":
        entry.setdefault(SYSTEMS, [{"name": system, "axes": axes}])
    else:
        entry |= {"axes": axes} | ({"version": version} if version == "0.4" else {})
        if entry.pop(SYSTEMS, None) and entry.pop(STEPS, None):
            name_as_lost(layout.metadata, "further coordinate systems")
    size, entry["datasets"] = [layout.height, layout.width], []
    for number, smaller in enumerate([size, *levels]):
        block = dict(zip("YX", block_shape(size, smaller), strict=True))
        coarser = scale * [block.get(axis, 1) for axis in order]
        # A coordinate is that of a pixel's centre, which moves to the middle of its block.
        scale, shift, size = coarser, shift + (coarser - scale) / 2, smaller
        steps: list[dict[str, Any]] = [{"type": "scale", "scale": scale.tolist()}]
        steps += [{"type": "translation", "translation": shift.tolist()}] * bool(shift.any())
        if version == "0.6":
            step = {"type": "sequence", "transformations": steps} if steps[1:] else steps[0]
            steps = [step | {"input": {"path": str(number)}, "output": {"name": system}}]
        entry["datasets"].append({"path": str(number), STEPS: steps})
    return entry, [axis["name"] for axis in axes]


def _composed(steps: list[dict[str, Any]], scale: Any, shift: Any) -> tuple[Any, Any]:
    """The map x → scale · x + shift, followed by `steps`."""
    for step in steps:
        if (kind := step.get("type")) == "sequence":
            scale, shift = _composed(step["transformations"], scale, shift)
        elif kind != "identity" and not (kind in ("scale", "translation") and kind in step):
            raise InputError(
                f"its pixels are placed by a transformation ({kind}) that is not known here"
            )
        scale, shift = scale * step.get("scale", 1), shift * step.get("scale", 1)
        shift = shift + step.get("translation", 0)
    return scale, shift


def _letters(axes: list[dict[str, Any]]) -> str:
    """Our letters for the axes: by name, or else by type. The last spatial axes are Y and X."""
    named = "".join(axis["name"].upper() for axis in axes)
    if len(named) == len(axes) and set("YX") <= set(named) <= set("TCZYX"):
        return named
    space = iter("ZYX"[-sum(axis.get("type") == "space" for axis in axes) :])
    of_type = {"time": "T", "channel": "C"}
    return "".join(
        next(space) if axis.get("type") == "space" else of_type.get(axis.get("type", ""), "R")
        for axis in axes
    )


def _axes(layout: Layout, order: str) -> tuple[list[dict[str, Any]], np.ndarray, np.ndarray]:
    """The axes, with the scale and the translation of the full resolution."""
    kept, calibration = layout.metadata.get("zarr", {}), layout.metadata.get("calibration", {})
    sizes, units = zip(*(calibration.get(axis, (1.0, None)) for axis in order), strict=True)
    axes = [
        _axis(letter.replace("S", "C"), unit) for letter, unit in zip(order, units, strict=True)
    ]
    if kept.get("letters") != order:
        return axes, np.array(sizes), np.zeros(len(order))
    # Old versions give no types, and the codes files of earlier releases then give no axes.
    axes = [new | old for new, old in zip(axes, kept["axes"] or axes, strict=True)]
    return axes, np.array(kept["scale"]), np.array(kept["translation"])


def _axis(letter: str, unit: str | None) -> dict[str, str]:
    fields = {"name": letter.lower(), "type": TYPES.get(letter), "unit": unit}
    return {key: value for key, value in fields.items() if value}
