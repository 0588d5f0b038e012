"""Settings of inpainting."""

from dataclasses import dataclass

from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.fields import Choice, Number, Settings, setting


@dataclass(frozen=True)
class InpaintSettings(Settings):
    """What is missing"""

    grow: int = setting(
        0,
        Number(0, 32, whole=True),
        "Dilate the mask by this many pixels. A mask that is too tight leaves an outline.",
    )
    find: str | None = setting(
        None,
        Choice(("dust", "nodata")),
        "Fill these too, with no mask: dust is specks, scratches and cracks, and nodata the "
        "pixels that hold no data, which otherwise stay as they are.",
    )
    sensitivity: float = setting(
        0.5,
        Number(0, 1),
        "Of --find dust, from 0 to 1. Higher finds fainter marks, and takes more of the picture's "
        "own detail for dust.",
    )

    def check(self) -> None:
        if self.sensitivity != InpaintSettings.sensitivity and self.find != "dust":
            raise SettingsError("sensitivity applies only to finding dust; add --find dust")
