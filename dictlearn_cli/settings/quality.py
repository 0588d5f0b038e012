"""The trade between time and quality, for every command that restores images."""

from typing import Any

from dictlearn_cli.settings.fields import Choice, setting

QUALITIES = ("draft", "fast", "best")


def quality_setting() -> Any:
    return setting(
        "best", Choice(QUALITIES), "Each takes several times as long as the one before it."
    )
