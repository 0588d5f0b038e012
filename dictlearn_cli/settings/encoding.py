"""Settings of `encode`, and of exporting its codes."""

from dataclasses import dataclass

from dictlearn_cli.settings.coding import CodingSettings
from dictlearn_cli.settings.fields import COUNT, Choice, Settings, setting, switch
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.settings.patches import VectorSettings


@dataclass(frozen=True)
class StrideSettings(Settings):
    """Patches"""

    stride: int | None = setting(
        None, COUNT, "Pixels between neighbouring patches. Half the patch size if left out."
    )

    def strides(self, size: tuple[int, ...]) -> tuple[int, ...]:
        """The stride along each axis of a patch of this size."""
        return tuple(self.stride or max(side // 2, 1) for side in size)


@dataclass(frozen=True)
class EncodeSettings(StrideSettings):
    """Patches"""

    pack: bool = setting(
        False,
        switch,
        "Let small images share groups in the codes file, as whole ones do. For thousands, this "
        "is quicker to write and to read.",
    )


@dataclass(frozen=True)
class EncodingPlan:
    """All that decides which codes are made from given files and a dictionary."""

    encoding: EncodeSettings
    coding: CodingSettings
    whole: bool  # each image is one patch
    vectors: VectorSettings
    reading: ReadSettings
    device: str
    nodata: float | None = None


@dataclass(frozen=True)
class RebuildSettings(Settings):
    """Invalid pixels"""

    fill: bool | None = setting(
        None,
        switch,
        "Estimate the pixels that were missing from the codes. If left out: on, but off for an "
        "input that has a nodata value, which they then get again.",
    )


@dataclass(frozen=True)
class ExportSettings(Settings):
    """Codes"""

    pool: str | None = setting(
        None,
        Choice(("max", "mean")),
        "One row for each image: the largest or the mean absolute value of each atom's entries.",
    )
