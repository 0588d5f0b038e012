"""Settings of `score`."""

from dataclasses import dataclass

from dictlearn_cli.settings.encoding import StrideSettings
from dictlearn_cli.settings.fields import Number, Settings, setting, switch
from dictlearn_cli.settings.files import SUFFIX_OF_FORMAT, FormatChoice

MAX_DICTIONARIES = 255  # Labels have 8 bits, and 0 marks invalid pixels.
_MAX_SMOOTHING = 256  # A round limit, since the margin of a chunk grows with it.


@dataclass(frozen=True)
class ScoreSettings(StrideSettings):
    """Scoring"""

    smooth: float | None = setting(
        None,
        Number(0, _MAX_SMOOTHING),
        "Width in pixels of the Gaussian over which a map is smoothed. If left out, a patch's "
        "side for labels, and 0 for the objective.",
        metavar="PIXELS",
    )


@dataclass(frozen=True)
class MapSettings(Settings):
    """Maps"""

    format: str | None = setting(
        None,
        FormatChoice(tuple(SUFFIX_OF_FORMAT)),
        "Format of the maps in a folder, or on standard output. If left out, PNG for the labels "
        "of ordinary pictures, the input's for .npy, NIfTI and Zarr, and else TIFF.",
    )
    sequence: bool = setting(
        False, switch, "Take the numbered images in each folder as one stack, for 3-D patches."
    )
