"""Settings of the commands for trying things out: `degrade` and `compare`."""

import math
import re
from dataclasses import dataclass
from typing import Any

from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.fields import POSITIVE, Number, Settings, setting


def position(value: Any) -> str:
    """`X,Y` in pixels."""
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    if not (match := re.fullmatch(r"\s*(\d{1,9})\s*,\s*(\d{1,9})\s*", text)):
        raise ValueError("a column and a row, such as 120,80")
    return f"{int(match[1])},{int(match[2])}"


@dataclass(frozen=True)
class DegradeSettings(Settings):
    """Degrading"""

    sigma: float | None = setting(
        None,
        Number(0),
        "Add white Gaussian noise of this standard deviation, in the image's own units. "
        "With a float --dtype it is not clipped.",
    )
    gain: float | None = setting(
        None,
        POSITIVE,
        "Add Poisson noise, as if one photon added this much to a pixel. --sigma is then the "
        "read noise.",
    )
    offset: float | None = setting(
        None, Number(-math.inf), "The pixel value that stands for no light; needs --gain."
    )
    missing: float | None = setting(
        None,
        Number(0, 1, open_high=True),
        "Set this fraction of the pixels to zero, and write their mask.",
        metavar="FRACTION",
    )
    seed: int = setting(0, Number(0, whole=True), "Seed of the random numbers.")

    def check(self) -> None:
        if self.offset is not None and self.gain is None:
            raise SettingsError("offset means nothing without gain; give both, or neither")


@dataclass(frozen=True)
class CompareSettings(Settings):
    """Comparing"""

    peak: float | None = setting(
        None,
        POSITIVE,
        "Peak value of PSNR and SSIM. Left out, it is 255 or 65535 for an 8 or 16-bit reference; "
        "else 1 for values in [0, 1], or their range.",
    )
    crop_at: str | None = setting(
        None,
        position,
        "Centre of the enlarged crop. Left out, it is where the images differ most.",
        metavar="X,Y",
    )

    @property
    def centre(self) -> tuple[int, int] | None:
        """The column and row of `crop_at`."""
        column, _, row = (self.crop_at or "").partition(",")
        return (int(column), int(row)) if row else None
