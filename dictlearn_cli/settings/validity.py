"""Settings of which pixels hold no data."""

import math
from dataclasses import dataclass

from dictlearn_cli.settings.fields import Number, Settings, setting


@dataclass(frozen=True)
class NodataSettings(Settings):
    """Invalid pixels"""

    nodata: float | None = setting(
        None,
        Number(-math.inf),
        "Pixels of this value hold no data, as do NaN and a GeoTIFF's own nodata value.",
    )
