"""Settings of restoring stacks."""

from dataclasses import dataclass

from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.fields import Choice, Settings, setting, switch


@dataclass(frozen=True)
class StackSettings(Settings):
    """Stacks"""

    stack: str = setting(
        "auto",
        Choice(("auto", "planes")),
        "auto uses the neighbouring planes, across time and depth; planes takes each alone.",
    )
    sequence: bool = setting(
        False, switch, "Take the numbered images in each folder as the frames of one stack."
    )

    def check(self) -> None:
        if self.sequence and self.stack == "planes":
            raise SettingsError(
                "sequence takes frames together, but stack planes takes each alone; leave one out"
            )
