"""Settings of cutting images into patches for `encode`."""

from dataclasses import dataclass

from dictlearn_cli.settings.fields import COUNT, Settings, setting


@dataclass(frozen=True)
class EncodeSettings(Settings):
    """Patches"""

    stride: int | None = setting(
        None, COUNT, "Pixels between neighbouring patches. Half the patch size if left out."
    )

    def strides(self, size: tuple[int, ...]) -> tuple[int, ...]:
        """The stride along each axis of a patch of this size."""
        return tuple(self.stride or max(side // 2, 1) for side in size)
