"""Settings of which pixels hold no data."""

import math
from dataclasses import dataclass
from typing import Any

from dictlearn_cli.settings.fields import Settings, setting


def nodata_value(value: Any) -> float | None:
    """Any number. What is not finite holds no data anyway, so it needs no setting."""
    try:
        number = float(str(value))
    except ValueError:
        raise ValueError("a number") from None
    return number if math.isfinite(number) else None


@dataclass(frozen=True)
class NodataSettings(Settings):
    """Invalid pixels"""

    nodata: float | None = setting(
        None,
        nodata_value,
        "Pixels of this value hold no data, as do NaN and a GeoTIFF's own nodata value.",
        metavar="X",
    )
