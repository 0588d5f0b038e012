"""The size of a step along each axis, in one form for all formats.

`metadata["calibration"]` maps an axis to `[step, unit]`. A unit has OME-Zarr's name, or is None.
"""

import math
from contextlib import suppress
from typing import Any, NamedTuple


class Unit(NamedTuple):
    size: float  # in metres or seconds
    spellings: tuple[str, ...]  # the first is OME-XML's


LENGTHS = {
    "picometer": Unit(1e-12, ("pm",)),
    "angstrom": Unit(1e-10, ("Å", "\\u00C5")),
    "nanometer": Unit(1e-9, ("nm",)),
    "micrometer": Unit(1e-6, ("µm", "μm", "um", "micron", "microns", "\\u00B5m")),
    "millimeter": Unit(1e-3, ("mm",)),
    "centimeter": Unit(1e-2, ("cm",)),
    "inch": Unit(0.0254, ("in", "inches")),
    "meter": Unit(1.0, ("m",)),
    "kilometer": Unit(1e3, ("km",)),
}
TIMES = {
    "nanosecond": Unit(1e-9, ("ns",)),
    "microsecond": Unit(1e-6, ("µs", "us", "usec")),
    "millisecond": Unit(1e-3, ("ms", "msec")),
    "second": Unit(1.0, ("s", "sec")),
    "minute": Unit(60.0, ("min",)),
    "hour": Unit(3600.0, ("h", "hr")),
    "day": Unit(86400.0, ("d",)),
}
UNITS = LENGTHS | TIMES


def calibration_of(**steps: tuple[Any, Any]) -> dict[str, Any]:
    """Metadata from each axis's step and unit as a file has them. Invalid steps are left out."""
    calibration = {}
    for axis, (step, word) in steps.items():
        units = TIMES if axis == "T" else LENGTHS
        names = (name for name, unit in units.items() if word in (name, *unit.spellings))
        with suppress(TypeError, ValueError):
            if 0 < float(step) < math.inf:
                calibration[axis] = [float(step), next(names, None)]
    return {"calibration": calibration} if calibration else {}


def step_in(metadata: dict[str, Any], axis: str, unit: str) -> float | None:
    """The step along an axis, converted; None if it or its unit is unknown."""
    step, own = metadata.get("calibration", {}).get(axis, (None, None))
    return step * (UNITS[own].size / UNITS[unit].size) if own else None
