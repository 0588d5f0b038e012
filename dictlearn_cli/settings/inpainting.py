"""Settings of inpainting."""

from dataclasses import dataclass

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
        "Fill these too, with no mask: dust is specks and hairline scratches, and nodata the "
        "pixels that hold no data, which otherwise stay as they are.",
    )
